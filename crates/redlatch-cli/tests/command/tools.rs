//! `slowlog`, `bench`, `completions` and `man`.

use nix::sys::signal::Signal;
use redlatch_testkit::cluster::Cluster;
use redlatch_testkit::{Server, eventually};

use crate::support::{Site, served};

#[test]
fn slowlog_names_our_scripts_and_shows_no_token() {
    let (server, site) = served();
    server.query::<()>(&["CONFIG", "SET", "slowlog-log-slower-than", "0"]);
    let tokens = ["one", "t\x1b[2Jwo"]
        .map(|name| site.start(["acquire", "--ttl", "1h", name]).wait().output());
    server.query::<()>(&["EVAL", "return 'hunter2'", "1", "theirs", "hunter2"]);
    let log = site.redlatch("slowlog --json -n 100").json();
    let has = |script: &str, key: &str| {
        let mut calls = log.as_array().unwrap().iter();
        calls.any(|it| {
            it["script"] == script && it["keys"].as_array().unwrap().contains(&key.into())
        })
    };
    // The first was sent with its source, and the second by its hash alone.
    assert!(has("lock/acquire", "one") && has("lock/acquire", "t\x1b[2Jwo"), "{log}");
    assert!(has("(source)", "theirs"), "{log}");
    let text = site.redlatch("slowlog -n 100").output();
    assert!(text.contains(r"t\u{1b}[2Jwo"), "{text}");
    for secret in [tokens[0].trim(), tokens[1].trim(), "hunter2", "\x1b"] {
        assert!(!text.contains(secret) && !log.to_string().contains(secret), "{text}");
    }
    server.query::<()>(&["ACL", "SETUSER", "default", "-slowlog"]);
    site.redlatch("slowlog").exits(69).says("NOPERM");
    site.redlatch("slowlog --url memory:").exits(2).says("no slow log");
}

fn keys(server: &Server) -> Vec<String> {
    server.query(&["KEYS", "*"])
}

#[test]
fn bench_measures_and_leaves_nothing_behind() {
    let (server, cluster) = (Server::start(), Cluster::start(3, 0));
    server.query::<()>(&["SET", "app:theirs", "x"]);
    for url in [server.url(), cluster.url(), "memory:".into()] {
        let site = Site::new(format!("{url}?grace=100ms&timeout=20s&prefix=app:"));
        let finished = site.redlatch("bench --time 300ms --tasks 16 --json").exits(0);
        let runs: Vec<serde_json::Value> = serde_json::from_str(&finished.stdout).unwrap();
        assert_eq!(Vec::from_iter(runs.iter().map(|run| run["tasks"].clone())), [1, 16, 8]);
        for run in runs {
            assert!(run["locks"].as_u64() >= run["tasks"].as_u64(), "{run}");
            assert!(run["median_us"].as_u64() <= run["worst_us"].as_u64(), "{run}");
        }
    }
    assert_eq!(keys(&server), ["app:theirs"]);
    cluster.nodes.iter().for_each(|node| assert_eq!(keys(node), [""; 0]));
}

#[test]
fn an_interrupted_bench_cleans_up_too() {
    let (server, site) = served();
    let bench = site.start(["bench", "--time", "10m"]);
    eventually("it has begun", || !keys(&server).is_empty());
    bench.signal(Signal::SIGINT);
    bench.wait().exits(-(Signal::SIGINT as i32));
    assert_eq!(keys(&server), [""; 0]);
    site.redlatch("bench --time 1h").exits(2).says("10m");
}

#[test]
fn bash_completes_with_the_script_and_each_subcommand_has_a_page() {
    let site = Site::new("");
    site.write("complete", site.redlatch("completions bash").output());
    let script = "source complete; COMP_WORDS=(redlatch doc) COMP_CWORD=1
        _redlatch redlatch doc redlatch; echo ${COMPREPLY[@]}";
    assert_eq!(site.command("bash").args(["-c", script]).output().unwrap().stdout, b"doctor\n");
    assert!(site.redlatch("man").output().contains(".TH redlatch 1"));
    site.redlatch("man --dir pages").output();
    assert!(site.read("pages/redlatch-run.1").contains(r"\-\-min\-hold"));
    // The script is longer than a pipe holds.
    site.shell("redlatch completions bash | true").output();
}
