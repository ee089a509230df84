//! Taking turns with `run`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use nix::sys::signal::Signal;

use crate::support::served;

#[test]
fn jobs_take_turns_with_rising_fences() {
    let (_server, site) = served();
    let script = "mkdir inside || exit 1; echo $REDLATCH_FENCE >> fences; sleep 0.02; rmdir inside";
    let jobs: Vec<_> = (0..8).map(|_| site.job("turns", script)).collect();
    for job in jobs {
        job.wait().output();
    }
    let fences: Vec<u64> = site.read("fences").lines().map(|n| n.parse().unwrap()).collect();
    assert!(fences.len() == 8 && fences.is_sorted_by(|a, b| a < b), "{fences:?}");
    assert!(site.is_free("turns"));
}

#[test]
fn waiters_are_served_in_order() {
    let (_server, site) = served();
    let mut jobs = vec![site.hold("a")];
    for place in 1..=3 {
        jobs.push(site.job("a", &format!("echo {place} >> order")));
        site.await_waiters("a", place);
    }
    site.finish_jobs();
    for job in jobs {
        job.wait().output();
    }
    assert_eq!(site.read("order"), "1\n2\n3\n");
}

#[test]
fn a_busy_lock_exits_75_or_the_chosen_status() {
    let (_server, site) = served();
    let _holder = site.hold("a --label nightly");
    site.redlatch("run -n a -- touch ran").exits(75).says("nightly");
    site.redlatch("run -w 0 a -- touch ran").exits(75);
    site.redlatch("run -w 0.1 a -- touch ran").exits(75);
    site.redlatch("run -w 50ms -E 9 a -- touch ran").exits(9);
    assert_eq!(site.redlatch("run -n -E 0 a -- touch ran").output(), "");
    assert!(!site.has("ran"));
    site.redlatch("run -w 0 other -- true").output();
}

#[test]
fn a_signal_ends_the_wait_and_leaves_the_queue() {
    let (_server, site) = served();
    let _holder = site.hold("a");
    let waiter = site.job("a", "touch ran");
    site.await_waiters("a", 1);
    waiter.signal(Signal::SIGTERM);
    waiter.wait().exits(-15);
    assert_eq!(site.status("a")["waiters"], 0);
    assert!(!site.has("ran"));
}

#[test]
fn min_hold_runs_a_short_job_once_across_hosts() {
    let (_server, site) = served();
    site.job("-n --min-hold 1m cron", "echo ran >> runs").wait().output();
    site.job("-n --min-hold 1m cron", "echo ran >> runs").wait().exits(75);
    assert_eq!(site.read("runs"), "ran\n");
    assert!(site.status("cron")["left_ms"].as_u64().unwrap() > 20_000);
}

#[test]
fn another_programs_lock_excludes_and_is_excluded() {
    let (server, site) = served();
    server.query::<()>(&["SET", "theirs", "token", "NX", "PX", "60000"]);
    site.redlatch("run -n theirs -- true").exits(75);
    let _holder = site.hold("ours");
    assert!(!server.query::<bool>(&["SET", "ours", "token", "NX", "PX", "60000"]));
}

#[test]
fn a_name_may_hold_any_bytes() {
    let (_server, site) = served();
    let name = b"a b\n\x1b[2J\xff'\"]]{x}*";
    site.write("name", name);
    let job = ["--", "sh", "-c", "printf %s \"$REDLATCH_NAME\" | cmp - name"].map(OsStr::new);
    site.start([OsStr::new("run"), OsStr::from_bytes(name)].into_iter().chain(job)).wait().output();
}

#[test]
fn bad_input_exits_2_and_changes_nothing() {
    let (server, site) = served();
    let long = "n".repeat(1025);
    for (options, cause) in [
        ("''", "empty"),
        (&*long, "1024"),
        ("--ttl 0 a", "1 ms"),
        ("--ttl 500us a", "1 ms"),
        ("--ttl 366d a", "365"),
        ("--ttl -1 a", "not a duration"),
        ("-w soon a", "not a duration"),
        ("-n -w 1 a", "cannot be used with"),
        ("-E 256 a", "256"),
        ("--permits 0 a", "permit"),
        ("--permits 2 --shared a", "cannot be used with"),
        ("", "NAME"),
    ] {
        site.shell(&format!("redlatch run {options} -- touch ran")).exits(2).says(cause);
    }
    site.redlatch("run a touch ran").exits(2).says("put -- before the command");
    assert!(!site.has("ran"));
    assert_eq!(server.query::<u32>(&["DBSIZE"]), 0);
}

#[test]
fn a_script_saved_on_windows_is_told_from_one_that_is_missing() {
    let (_server, site) = served();
    site.write("job.sh", "#!/bin/sh\r\ntouch ran\r\n");
    assert!(site.command("chmod").args(["+x", "job.sh"]).status().unwrap().success());
    site.redlatch("run a -- ./job.sh").exits(127).says("CRLF");
    site.redlatch("run a -- ./absent.sh").exits(127).says("No such file");
}
