//! `status`, `list` and `break`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use crate::support::served;

#[test]
fn status_shows_the_holder_and_counts_the_waiters() {
    let (_server, site) = served();
    assert!(site.redlatch("status a").output().contains("free"));
    let holder = site.job("--label nightly a", "echo $REDLATCH_TOKEN > token; exec sleep 60");
    let token = site.line("token");
    let _waiter = site.job("a", "true");
    site.await_waiters("a", 1);

    let status = site.status("a");
    let shown = &status["holders"][0];
    assert_eq!(shown["pid"], holder.pid().as_raw());
    assert_eq!(shown["label"], "nightly");
    assert!((1..=10_000).contains(&status["left_ms"].as_u64().unwrap()));
    let text = site.redlatch("status a").output();
    for part in [shown["host"].as_str().unwrap(), &holder.pid().to_string(), "nightly"] {
        assert!(text.contains(part), "{text}");
    }
    assert!(!text.contains(&token) && !status.to_string().contains(&token));
}

#[test]
fn list_shows_matching_locks_in_order_without_keys() {
    let (server, site) = served();
    server.query::<()>(&["SET", "order:data", "not a lock"]);
    server.query::<()>(&["ACL", "SETUSER", "default", "-keys"]);
    for name in ["order:2", "report", "order:1"] {
        site.redlatch(&format!("acquire {name} --ttl 1m")).output();
    }
    let names = |pattern: &str| -> Vec<_> {
        let list = site.redlatch(&format!("list {pattern} --json")).json();
        list.as_array().unwrap().iter().map(|lock| lock["name"].clone()).collect()
    };
    assert_eq!(names(""), ["order:1", "order:2", "report"]);
    assert_eq!(names("order:*"), ["order:1", "order:2"]);
    assert!(names("absent").is_empty());
    assert_eq!(site.redlatch("list").output().lines().count(), 4);
}

#[test]
fn names_and_labels_break_neither_json_nor_a_terminal() {
    let (_server, site) = served();
    let name = OsStr::from_bytes(b"\"\n\x1b[2J\xc2\x9b\xff");
    let words = ["acquire", "--ttl=1m", "--label", "\x1b]0;x\x07\u{9b}\n", "-n"].map(OsStr::new);
    let acquire = || site.start(words.into_iter().chain([name])).wait();
    acquire().output();
    let status = site.start([OsStr::new("status"), name]).wait().output();
    let [list, json] = ["list", "list --json"].map(|line| site.redlatch(line).output());
    assert_eq!(list.lines().count(), 2);
    for text in [&status, &list, &json, &acquire().exits(75).stderr] {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json[0]["name_hex"], "220a1b5b324ac29bff");
    assert_eq!(json[0]["holders"][0]["label"], "\x1b]0;x\x07\u{9b}\n");
}

#[test]
fn output_to_a_closed_pipe_ends_quietly() {
    let (_server, site) = served();
    for line in ["status a", "list --json", "--help"] {
        let (_, writer) = std::io::pipe().unwrap();
        let mut command = site.command("redlatch");
        let done = command.args(line.split(' ')).stdout(writer).stderr(Stdio::piped()).output();
        assert_eq!(done.unwrap().stderr, b"", "{line}");
    }
}

#[test]
fn break_stops_the_holder_and_serves_the_next_waiter() {
    let (_server, site) = served();
    // Its next renewal is far off, so only being told can stop it.
    let holder = site.hold("--ttl 1h a");
    let waiter = site.job("a", "true");
    site.await_waiters("a", 1);
    assert!(site.redlatch("break a").output().contains(&holder.pid().to_string()));
    holder.wait().exits(76);
    waiter.wait().output();
    assert!(site.redlatch("break a").output().contains("free"));
}

#[test]
fn break_deletes_another_programs_key_only_given_its_value() {
    let (server, site) = served();
    server.query::<()>(&["SET", "a", "theirs"]);
    assert!(site.redlatch("status a").output().contains("another program"));
    site.redlatch("break a").exits(2).says("exact value");
    site.redlatch("break a --value wrong").exits(2);
    assert_eq!(server.query::<String>(&["GET", "a"]), "theirs");
    site.redlatch("break a --value theirs").output();
    assert!(site.is_free("a"));
}
