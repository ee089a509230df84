//! `doctor` on servers that are fit, unfit and gone.

use std::time::Duration;

use redlatch_testkit::cluster::Cluster;
use redlatch_testkit::sentinel::Sentinels;
use redlatch_testkit::{Proxy, Server, eventually, replica};
use serde_json::Value;

use crate::support::Site;

const DEPLOYMENT: &str = include_str!("../../../../docs/deployment.md");

/// A timeout that a loaded machine's round trips are nowhere near.
const SETTINGS: &str = "grace=100ms&timeout=9s";

struct Report(Vec<Value>);

#[track_caller]
fn examine(url: &str, options: &str) -> Report {
    let url = format!("{url}{}{SETTINGS}", if url.contains('?') { '&' } else { '?' });
    let finished = Site::new(url).redlatch(&format!("doctor --json {options}"));
    assert!(!finished.stdout.contains("PASSWORD@") && finished.stderr.is_empty(), "{finished:?}");
    let report: Value = serde_json::from_str(&finished.stdout).unwrap();
    let report = (report["fit"] == true, Report(report["findings"].as_array().unwrap().clone()));
    assert_eq!(report.0, report.1.failures().is_empty());
    finished.exits(i32::from(!report.0));
    report.1
}

impl Report {
    fn at(&self, level: &str) -> Vec<&str> {
        let found = self.0.iter().filter(|finding| finding["level"] == level);
        found.map(|finding| finding["check"].as_str().unwrap()).collect()
    }

    fn failures(&self) -> Vec<&str> {
        self.at("failure")
    }

    #[track_caller]
    fn fix(&self, check: &str) -> &str {
        let mut fixes = self.0.iter().filter(|finding| finding["check"] == check);
        let fix = fixes.find_map(|finding| finding["fix"].as_str());
        fix.unwrap_or_else(|| panic!("{check} needs no fix in {:#?}", self.0))
    }

    fn servers(&self) -> usize {
        self.0.iter().filter(|finding| finding["check"] == "reach").count()
    }
}

fn send(server: &Server, line: &str) {
    server.query::<()>(&line.split(' ').collect::<Vec<_>>());
}

#[test]
fn a_fit_server_passes_and_is_left_as_it_was() {
    let server = Server::start();
    let settings =
        || server.query::<std::collections::BTreeMap<String, String>>(&["CONFIG", "GET", "*"]);
    let before = settings();
    let report = examine(&server.url(), "");
    assert_eq!([report.failures(), report.at("unknown")], [[""; 0]; 2]);
    assert!(report.at("warning").contains(&"persistence"));
    assert_eq!(settings(), before);
    assert_eq!(replica::info(&server, "rdb_changes_since_last_save"), "0");
}

#[test]
fn each_bad_setting_is_found_and_its_fix_mends_it() {
    let server = Server::start();
    for (setting, check, is_failure) in [
        ("maxmemory-policy volatile-lru", "eviction", true),
        ("maxmemory 1", "memory", true),
        ("min-replicas-to-write 1", "replicas", true),
        ("lua-time-limit 60000", "script-limit", false),
        ("slowlog-log-slower-than -1", "slowlog", false),
        ("slowlog-max-len 0", "slowlog", false),
    ] {
        send(&server, &format!("CONFIG SET {setting}"));
        let report = examine(&server.url(), "");
        assert_eq!(report.failures(), Vec::from_iter(is_failure.then_some(check)), "{setting}");
        send(&server, report.fix(check));
        assert!(examine(&server.url(), "").at("ok").contains(&check), "{setting}");
        send(&server, "CONFIG SET maxmemory 0");
    }
}

#[test]
fn every_documented_right_is_missed_when_it_is_taken_away() {
    let server = Server::start();
    let _replica = replica::start(&server);
    let lines = || DEPLOYMENT.lines().filter(|line| line.starts_with("ACL SETUSER app "));
    lines().for_each(|line| send(&server, line));
    let url = format!("{}/1?prefix=app:", server.url().replace("://", "://app:PASSWORD@"));
    let report = examine(&url, "");
    assert_eq!(report.failures(), [""; 0]);
    assert_eq!(report.at("unknown"), ["script-limit", "slowlog"]);

    send(&server, "ACL SETUSER app -@all");
    let report = examine(&url, "");
    assert_eq!(report.failures(), ["rights", "client"]);
    let fix: Vec<_> = report.fix("rights").split(' ').collect();
    let rights = lines().filter(|line| !line.contains("cluster")).flat_map(|line| line.split(' '));
    rights.filter(|it| it.starts_with('+')).for_each(|it| assert!(fix.contains(&it), "{it}"));

    send(&server, "ACL SETUSER app +@all resetkeys resetchannels");
    let fix = examine(&url, "").fix("rights").replace("USER ~", "app ~");
    assert_eq!(fix, "ACL SETUSER app ~app:* &app:redlatch:*");
    send(&server, &fix);
    assert!(examine(&url, "").at("ok").contains(&"rights"));
}

#[test]
fn a_url_that_leads_nowhere_useful_fails() {
    let server = Server::start();
    let copy = replica::start(&server);
    assert_eq!(examine(&copy.url(), "").failures(), ["role", "client"]);
    assert_eq!(examine(&format!("{}?replicas=2", server.url()), "").failures(), ["replicas"]);
    let unchecked = Site::new(format!("{}?grace=0", server.url())).redlatch("doctor").exits(1);
    assert!(unchecked.stdout.contains("Fix: take grace=0 out of the URL"), "{unchecked:?}");
    let young = Site::new(format!("{}?grace=1h", server.url())).redlatch("doctor");
    assert!(young.stdout.contains("of a grace period are left (restart)"), "{young:?}");
    server.kill();
    assert_eq!(examine(&server.url(), "").failures(), ["reach", "client"]);
}

#[test]
fn a_server_that_is_far_away_or_short_of_connections_is_found() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    proxy.latency(Duration::from_millis(25));
    assert!(examine(&proxy.url(), "").fix("reach").contains("nearer"));

    let _idle: Vec<_> = (0..90).map(|_| server.connection().unwrap()).collect();
    send(&server, "CONFIG SET maxclients 105");
    send(&server, examine(&server.url(), "").fix("connections"));
    assert!(examine(&server.url(), "").at("ok").contains(&"connections"));
}

#[test]
fn a_failed_snapshot_is_a_failure_only_where_it_stops_writes() {
    let server = Server::start();
    std::fs::create_dir_all(server.dir().join("dump.rdb/in-the-way")).unwrap();
    send(&server, "BGSAVE");
    eventually("it fails", || replica::info(&server, "rdb_last_bgsave_status") == "err");
    let report = examine(&server.url(), "");
    assert!(report.failures().is_empty() && report.fix("persistence").ends_with("BGSAVE"));
    server.query::<()>(&["CONFIG", "SET", "save", "3600 1"]);
    assert!(examine(&server.url(), "").failures().contains(&"persistence"));
}

#[test]
fn an_append_only_file_that_a_crash_could_spoil_is_found() {
    let server = Server::builder().args(["--appendonly", "yes"]).start();
    let checks = ["persistence", "torn-write"];
    let are = |level| {
        let report = examine(&server.url(), "");
        checks.map(|check| report.at(level).contains(&check))
    };
    assert_eq!(are("warning"), [true; 2]);
    checks.iter().for_each(|check| send(&server, examine(&server.url(), "").fix(check)));
    assert_eq!(are("ok"), [true; 2]);
    send(&server, "ACL SETUSER default -config");
    assert_eq!(are("unknown"), [true; 2]);
}

#[test]
fn a_sentinel_a_replica_that_is_cut_off_and_a_cluster_that_is_down_are_found() {
    let sentinels = Sentinels::start();
    assert!(examine(&sentinels.sentinels[0].url(), "").fix("role").contains("redis+sentinel://"));
    let copy = &sentinels.servers[1 - sentinels.primary_index()];
    send(copy, "CONFIG SET masterauth wrong");
    send(copy, "CLIENT KILL TYPE master");
    assert!(examine(&sentinels.url(), "").fix("role").contains("INFO replication"));
    sentinels.sentinels.iter().for_each(|it| send(it, "ACL SETUSER default -sentinel +sentinel|get-master-addr-by-name +sentinel|master +sentinel|sentinels"));
    assert_eq!(examine(&sentinels.url(), "").at("unknown"), ["replicas"]);

    let cluster = Cluster::start(3, 0);
    send(&cluster.nodes[cluster.owner(0)], "CLUSTER DELSLOTS 0");
    let node = &cluster.nodes[0];
    eventually("it is down", || node.query::<String>(&["CLUSTER", "INFO"]).contains("state:fail"));
    assert!(examine(&cluster.url(), "").fix("role").contains("--cluster check"));
}

#[test]
fn a_lock_with_no_expiry_is_found_and_its_fix_frees_it() {
    let server = Server::start();
    let (site, name) = (Site::new(format!("{}?grace=0", server.url())), "-it's\n$(odd)\x1b");
    site.start(["acquire", "--ttl", "1h", "--", name]).wait().output();
    server.query::<()>(&["PERSIST", name]);
    send(&server, "SET legacy:1 x");
    let report = examine(&server.url(), "");
    assert_eq!(report.failures(), ["expiry"]);
    assert!(
        site.command("bash").args(["-c", report.fix("expiry")]).output().unwrap().status.success()
    );
    assert_eq!(examine(&server.url(), "").failures(), [""; 0]);
    assert_eq!(examine(&server.url(), "--foreign legacy:*").failures(), ["expiry"]);
}

#[test]
fn every_node_of_each_deployment_is_examined() {
    let cluster = Cluster::start(3, 0);
    send(&cluster.nodes[2], "CONFIG SET maxmemory-policy allkeys-lru");
    for url in [cluster.url(), cluster.nodes[0].url()] {
        let report = examine(&url, "");
        assert_eq!((report.servers(), report.failures()), (3, vec!["eviction"]));
        assert!(report.fix("replicas").contains("--cluster add-node"));
    }
    let sentinels = Sentinels::start();
    let report = examine(&sentinels.url(), "");
    assert_eq!((report.servers(), report.failures()), (2, vec![]));

    let servers = [(); 3].map(|()| Server::start());
    let url = format!("redlock://{}", servers.each_ref().map(Server::address).join(","));
    assert!(examine(&url, "").at("ok").contains(&"majority"));
    assert!(examine(url.rsplit_once(',').unwrap().0, "").at("warning").contains(&"majority"));
    servers[0].kill();
    assert_eq!(examine(&url, "").failures(), [""; 0]);
    servers[1].kill();
    assert_eq!(examine(&url, "").failures(), ["client"]);
}

#[test]
fn the_embedded_engine_is_examined_without_being_created() {
    let site = Site::new("local:locks");
    site.redlatch("doctor").exits(0);
    assert!(!site.has("locks"));
    site.redlatch("acquire --ttl 1h job").output();
    assert!(site.redlatch("doctor").output().contains("every lock has one"));
    site.write("other", "not a database, but long enough to be taken for one");
    site.redlatch("doctor --url local:other").exits(1);
    site.redlatch("doctor --url local:missing/locks").exits(1);
}
