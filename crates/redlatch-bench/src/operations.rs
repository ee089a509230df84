//! What it costs to watch: a recorder in the client, and a scan on the server.

use std::process::Command;
use std::time::{Duration, Instant};

use metrics_exporter_prometheus::PrometheusBuilder;
use redlatch::internal::inspect::{Inspector, Survey};
use redlatch::metrics::SECONDS_BUCKETS;
use redlatch_testkit::Server;

use crate::harness::{Bench, report, side};
use crate::lock::sides::rate;
use crate::targets::Goal;

/// A recorder cannot be taken out again, so each turn is a process of its own.
pub fn metrics(bench: &Bench) {
    let url = bench.url(&bench.server().url());
    drop(bench.client(&bench.server().url()));
    for tasks in ["256", "1"] {
        let turn = |recorder| {
            let mut process = Command::new(std::env::current_exe().unwrap());
            process.args(["--time", &format!("{}ms", bench.time.as_millis())]);
            let output = process.args(["--metered", recorder, tasks, &url]).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            [String::from_utf8(output.stdout).unwrap().lines().last().unwrap().parse().unwrap()]
        };
        let rates = bench.compare(
            &format!("Lock and unlock with a recorder, {tasks} at once"),
            &["per second"],
            &[side("Prometheus recorder", || turn("prometheus")), side("None", || turn("none"))],
        );
        let target = format!("with a recorder ÷ without, {tasks} at once");
        bench.target(&target, rates[0][0] / rates[1][0], Goal::AtLeast(0.9));
    }
}

pub fn metered_turn(bench: &Bench, recorder: &str, tasks: usize, url: &str) {
    let recorder = (recorder == "prometheus").then(|| {
        PrometheusBuilder::new().set_buckets(SECONDS_BUCKETS).unwrap().install_recorder().unwrap()
    });
    // Sorting the samples into buckets is part of the price.
    if let Some(recorder) = recorder.clone() {
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(Duration::from_millis(250));
                recorder.run_upkeep();
            }
        });
    }
    let [rate] = rate(bench, tasks, &bench.client(url), &bench.client(url));
    assert!(recorder.is_none_or(|it| it.render().contains("redlatch_hold_seconds_count")));
    println!("{rate}");
}

/// Among a million other strings with no prefix to tell them by, which is the worst case.
pub fn scan(bench: &Bench) {
    const LOCKS: usize = 1000;
    const FILL: &str = "for n = 1, 1e6 do redis.call('SET', 'cache:' .. n, 'value') end";
    let server = Server::builder().args(["--slowlog-log-slower-than", "100"]).start();
    server.query::<()>(&["EVAL", FILL, "0"]);
    server.query::<()>(&["CONFIG", "SET", "slowlog-max-len", "100000"]);
    let config: redlatch::Config = bench.url(&server.url()).parse().unwrap();
    let client = bench.client(&server.url());
    for n in 0..LOCKS {
        let lock = client.lock(format!("order:{n}")).ttl(Duration::from_secs(600));
        bench.runtime.block_on(lock.acquire()).unwrap().detach().unwrap();
    }

    let mut rows = Vec::new();
    let list = || assert_eq!(bench.runtime.block_on(client.list("*")).unwrap().len(), LOCKS);
    let names =
        ["list: ms in all", "list: longest command, ms", "list: longest PING beside it, ms"];
    rows.extend(names.into_iter().zip(disturbance(&server, list)));

    let mut survey = Survey::new(config.clone(), b"*", 100_000).unwrap();
    let (mut inspector, mut scrapes) = (Inspector::new(config).unwrap(), 0.0);
    let pass = || loop {
        scrapes += 1.0;
        let look = async { tokio::join!(survey.look(), inspector.nodes()).0 };
        let locks = bench.runtime.block_on(look);
        if locks.horizon.is_some() {
            return assert_eq!(locks.held.len(), LOCKS);
        }
    };
    let [all, command, ping] = disturbance(&server, pass);
    rows.extend([
        ("scrapes to cover every key", scrapes),
        ("scrape: ms each", all / scrapes),
        ("scrape: longest command, ms", command),
        ("scrape: longest PING beside it, ms", ping),
    ]);
    report("Finding 1,000 locks among a million keys", &rows);
}

/// In ms: how long `work` takes, its longest command, and another client's longest round trip.
fn disturbance(server: &Server, work: impl FnOnce() + Send) -> [f64; 3] {
    server.query::<()>(&["SLOWLOG", "RESET"]);
    let (mut other, started) = (server.connection().unwrap(), Instant::now());
    let mut ping = Duration::ZERO;
    std::thread::scope(|scope| {
        let work = scope.spawn(work);
        while !work.is_finished() {
            let sent = Instant::now();
            redis::cmd("PING").exec(&mut other).unwrap();
            ping = ping.max(sent.elapsed());
            std::thread::sleep(Duration::from_millis(1));
        }
    });
    let all = started.elapsed();
    let log: Vec<Vec<redis::Value>> = server.query(&["SLOWLOG", "GET", "100000"]);
    let micros = log.iter().map(|entry| redis::from_redis_value_ref(&entry[2]).unwrap()).max();
    [all, Duration::from_micros(micros.unwrap_or(0)), ping].map(|time| time.as_secs_f64() * 1e3)
}
