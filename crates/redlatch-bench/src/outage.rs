//! What a client does when requests keep coming and the server is down, frozen or slow.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use redlatch::Script;
use redlatch::sale::Order;
use redlatch_testkit::{Proxy, Server};

use crate::harness::{Bench, report};

const PER_MS: u64 = 10;
const HALF: Duration = Duration::from_secs(8);
const WAIT: Duration = Duration::from_secs(1);
/// The default `timeout`.
const TIMEOUT: Duration = Duration::from_secs(3);

fn memory_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

/// Locks, orders and scripts arrive on a schedule, whatever became of the earlier ones.
fn flood(bench: &Bench, title: &str, fault: impl FnOnce(&Server, &Proxy)) {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    proxy.pass_unread();
    let (client, script) = (bench.client(&proxy.url()), Script::new("nothing", "return 1"));
    let latest_micros = Arc::new(AtomicU64::new(0));
    fault(&server, &proxy);

    let mut number = 0..;
    let mut half = || {
        let started = Instant::now();
        for ms in 0..HALF.as_millis() as u64 {
            std::thread::sleep(Duration::from_millis(ms).saturating_sub(started.elapsed()));
            for n in number.by_ref().take(PER_MS as usize) {
                let (client, script, latest) =
                    (client.clone(), script.clone(), latest_micros.clone());
                bench.runtime.spawn(async move {
                    let (name, asked) = (format!("job:{n}"), Instant::now());
                    let allowed = match n % 3u64 {
                        0 => (client.lock(name).wait(WAIT).acquire().await, WAIT).1,
                        1 => (client.sale("sale").reserve(Order::new(name)).await, TIMEOUT).1,
                        _ => (client.eval::<u8>(script.call()).await, TIMEOUT).1,
                    };
                    latest.fetch_max(
                        asked.elapsed().saturating_sub(allowed).as_micros() as u64,
                        Relaxed,
                    );
                });
            }
        }
        memory_mib()
    };
    let (early, late) = (half(), half());
    while Arc::strong_count(&latest_micros) > 1 {
        std::thread::sleep(Duration::from_millis(50));
    }
    let rows = [
        ("the latest answer, ms past its deadline", latest_micros.load(Relaxed) as f64 / 1e3),
        ("memory gained from second 8 to second 16, MiB", late - early),
    ];
    report(&format!("10,000 requests a second while the server is {title}"), &rows);
}

pub fn run(bench: &Bench) {
    flood(bench, "down", |_, proxy| proxy.refuse());
    flood(bench, "frozen", |server, _| server.freeze());
    flood(bench, "500 ms away", |_, proxy| proxy.latency(Duration::from_millis(500)));
}
