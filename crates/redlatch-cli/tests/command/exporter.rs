//! `exporter`, scraped over HTTP.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use redlatch_testkit::cluster::Cluster;
use redlatch_testkit::{Server, eventually, replica};

use crate::support::{Running, Site, served};

pub struct Exporter {
    pub address: String,
    _process: Running,
}

struct Scrape(String);

impl Exporter {
    pub fn start(site: &Site, options: &str) -> Self {
        let process =
            site.start(format!("exporter --listen 127.0.0.1:0 {options}").split_whitespace());
        eventually("it listens", || process.stderr().ends_with("/metrics\n"));
        Self { address: process.stderr().split('/').nth(2).unwrap().into(), _process: process }
    }

    fn scrape(&self) -> Scrape {
        let (mut stream, mut response) =
            (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.starts_with("HTTP/1.0 200"), "{response}");
        Scrape(response.split_once("\r\n\r\n").unwrap().1.into())
    }

    #[track_caller]
    fn shows(&self, name: &str, label: &str, value: f64) -> Scrape {
        let mut last = Scrape(String::new());
        eventually(&format!("{name} of {label:?} is {value}"), || {
            last = self.scrape();
            last.sum(name, label) == Some(value)
        });
        last
    }
}

impl Scrape {
    /// Of the samples of `redlatch_<name>` that have `label`, or of all if that is empty.
    fn sum(&self, name: &str, label: &str) -> Option<f64> {
        let samples =
            self.0.lines().filter_map(|line| line.strip_prefix("redlatch_")?.strip_prefix(name));
        let samples = samples.filter(|rest| rest.starts_with(['{', ' ']));
        let samples =
            samples.filter(|rest| label.is_empty() || rest.contains(&format!("\"{label}\"")));
        samples
            .map(|rest| rest.rsplit(' ').next().unwrap().parse().unwrap())
            .reduce(|a: f64, b| a + b)
    }
}

#[test]
fn locks_and_waiters_are_counted_by_group_and_no_name_breaks_the_text() {
    let (_server, site) = served();
    for name in
        ["order:payment:1", "order:payment:2", "a\"} x\n\\:1", "a\x1b} x\r\\:2", "x:1", "y:1"]
    {
        site.start(["acquire", "--ttl", "1h", name]).wait().output();
    }
    let _waiter = site.job("order:payment:2", "true");
    let scrape = Exporter::start(&site, "--groups 2").shows("waiters", "order:payment", 1.0);
    assert_eq!(scrape.sum("locks_held", "order:payment"), Some(2.0));
    assert_eq!(scrape.sum("locks_held", "a\u{fffd}} x\u{fffd}\u{fffd}"), Some(2.0));
    assert_eq!(scrape.sum("locks_held", "other"), Some(2.0));
    assert_eq!([scrape.sum("up", ""), scrape.sum("scan_complete", "")], [Some(1.0); 2]);
    site.write("scrape", &scrape.0);
    let mut check = Command::new("promtool");
    check.args(["check", "metrics"]).stdin(std::fs::File::open(site.path("scrape")).unwrap());
    Running::new(&mut check).wait().exits(0);
}

#[test]
fn a_scrape_scans_a_bounded_share_and_the_next_goes_on() {
    let (server, site) = served();
    server.query::<()>(&["EVAL", "for n = 1, 10000 do redis.call('SET', n, n) end", "0"]);
    let tokens =
        ["a:1", "a:2", "a:3"].map(|it| site.redlatch(&format!("acquire --ttl 1h {it}")).output());
    let exporter = Exporter::start(&site, "--scan 2000");
    let first = exporter.scrape();
    assert_eq!(first.sum("scan_complete", ""), Some(0.0));
    assert_eq!(first.sum("scan_horizon_seconds", ""), Some(f64::INFINITY));
    let stats: String = server.query(&["INFO", "commandstats"]);
    assert!(["1,", "2,"].iter().any(|n| stats.contains(&format!("cmdstat_scan:calls={n}"))));

    eventually("a pass ends", || exporter.scrape().sum("scan_horizon_seconds", "") < Some(1e9));
    assert_eq!(exporter.scrape().sum("locks_held", "a"), Some(3.0));
    site.redlatch(&format!("release a:1 --token {}", tokens[0])).output();
    assert_eq!(exporter.scrape().sum("locks_held", "a"), Some(2.0));
}

#[test]
fn a_server_that_is_down_or_frozen_is_reported_as_down_until_it_is_back() {
    let (server, site) = served();
    server.kill();
    let exporter = Exporter::start(&site, "");
    let assert_down = || {
        let scrape = exporter.scrape();
        assert_eq!([scrape.sum("up", ""), scrape.sum("node_up", "")], [Some(0.0); 2]);
        assert_eq!([scrape.sum("locks_held", ""), scrape.sum("node_clients", "")], [None; 2]);
    };
    assert_down();
    server.restart();
    exporter.shows("up", "", 1.0);
    server.freeze();
    assert_down();
    server.thaw();
    exporter.shows("node_up", &server.address(), 1.0);
}

#[test]
fn slow_scripts_evictions_and_replicas_show() {
    const SLOW: &str = "for n = 1, 2e7 do end";
    let (server, site) = served();
    let exporter = Exporter::start(&site, "");
    let slow = || exporter.scrape().sum("node_slow_scripts_total", "").unwrap();
    let before = slow();
    server.query::<()>(&["EVAL", SLOW, "0"]);
    assert!(slow() > before);
    server.query::<()>(&["CONFIG", "SET", "slowlog-log-slower-than", "-1"]);
    assert_eq!(slow(), slow());

    let copy = replica::start(&server);
    exporter.shows("node_replicas_in_step", "", 1.0);
    drop(copy);
    exporter.shows("node_replicas", "", 0.0);

    server.query::<()>(&["SET", "cached", "x"]);
    server.query::<()>(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(
        exporter.shows("node_evicted_keys_total", "", 1.0).sum("node_can_evict", ""),
        Some(1.0)
    );
}

#[test]
fn a_clusters_dead_node_hides_only_its_own_locks() {
    let cluster = Cluster::start(3, 0);
    let site = Site::new(format!("{}?grace=0", cluster.url()));
    let names = ["job:1", "job:2", "job:3", "job:4", "job:5", "job:6"];
    names.iter().for_each(|it| drop(site.redlatch(&format!("acquire --ttl 1h {it}")).output()));
    let exporter = Exporter::start(&site, "");
    exporter.shows("locks_held", "job", 6.0);
    exporter.shows("node_up", "", 3.0);
    let dead = (0..3).min_by_key(|&node| cluster.nodes[node].port()).unwrap();
    let left = names.iter().filter(|name| cluster.owner(cluster.slot(name)) != dead).count();
    cluster.nodes[dead].kill();
    exporter.shows("node_up", &cluster.nodes[dead].address(), 0.0);
    assert_eq!(exporter.shows("locks_held", "job", left as f64).sum("up", ""), Some(0.0));
    for _ in 0..3 {
        assert_eq!(exporter.scrape().sum("up", ""), Some(0.0));
    }
}

#[test]
fn a_redlock_counts_each_lock_once_and_outlives_a_server() {
    let servers = [(); 3].map(|()| Server::start());
    let addresses = servers.each_ref().map(Server::address).join(",");
    let site = Site::new(format!("redlock://{addresses}?grace=0"));
    let _holder = site.hold("job");
    servers[0].kill();
    let scrape = Exporter::start(&site, "").shows("scan_complete", "", 1.0);
    assert_eq!(
        [scrape.sum("locks_held", "job"), scrape.sum("node_up", "")],
        [Some(1.0), Some(2.0)]
    );
}
