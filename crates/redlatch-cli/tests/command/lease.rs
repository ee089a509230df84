//! A job never runs without its lease.

use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use redlatch_testkit::{Proxy, Server, eventually};

use crate::support::{Running, STAY, Site, is_alive, ps, served};

/// Writes a pipeline to `stubborn`, whose first stage notes TERM and goes on.
pub fn write_stubborn_job(site: &Site) {
    let stage = format!("trap \"echo > term\" TERM; echo $$ > stage; {STAY}");
    site.write("stubborn", format!("sh -c '{stage}' 2>/dev/null | cat"));
}

fn stubborn_job(site: &Site, options: &str) -> Running {
    write_stubborn_job(site);
    let job = site.job(options, ". ./stubborn");
    site.line("stage");
    job
}

/// Takes the lock `a` as soon as it can be had, and fails if the stubborn job still runs by then.
#[track_caller]
pub fn succeed_stubborn_job(site: &Site, server: &Server) {
    let options = format!("--url {}?grace=0 a", server.url());
    let state = site.job(&options, "ps -o stat= -p $(cat stage) | grep -v Z; true").wait().output();
    assert_eq!(state, "", "the job was still running");
}

fn watchdog_of(wrapper: &Running) -> Pid {
    let table = ps(&["-A", "-o", "ppid=", "-o", "pid=", "-o", "pgid=", "-o", "args="]);
    let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let row = rows.find(|row| {
        row[0] == wrapper.pid().to_string() && row[1] == row[2] && row[3] == "redlatch"
    });
    Pid::from_raw(row.unwrap()[1].parse().unwrap())
}

#[test]
fn a_job_may_outlast_its_ttl() {
    let (_server, site) = served();
    let job = site.hold("--ttl 1500ms a");
    site.redlatch("run -w 3.5 a -- true").exits(75);
    site.finish_jobs();
    job.wait().output();
}

#[test]
fn a_whole_pipeline_is_gone_before_the_lease_ends_in_a_partition() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let site = Site::new(format!("{}?grace=0", proxy.url()));
    let job = stubborn_job(&site, "--ttl 3s a");
    proxy.blackhole();
    succeed_stubborn_job(&site, &server);
    assert!(site.has("term"));
    job.wait().exits(76).says("the job was stopped");
}

#[test]
fn a_long_kill_after_never_outlasts_the_lease() {
    let (server, site) = served();
    let job = stubborn_job(&site, "--ttl 3s --kill-after 1h a");
    job.signal(Signal::SIGKILL);
    succeed_stubborn_job(&site, &server);
    assert!(site.has("term"));
}

#[test]
fn the_job_ends_when_the_wrappers_whole_group_is_killed() {
    let (server, site) = served();
    let job = stubborn_job(&site, "--ttl 3s a");
    killpg(job.pid(), Signal::SIGKILL).unwrap();
    succeed_stubborn_job(&site, &server);
    assert!(site.has("term"));
}

#[test]
fn the_job_ends_when_the_wrapper_is_frozen() {
    let (server, site) = served();
    let job = stubborn_job(&site, "--ttl 3s a");
    job.signal(Signal::SIGSTOP);
    succeed_stubborn_job(&site, &server);
    assert!(site.has("term"));
    job.signal(Signal::SIGCONT);
    job.wait().exits(76);
}

#[test]
fn the_job_ends_when_its_watchdog_is_killed() {
    let (_server, site) = served();
    let job = stubborn_job(&site, "a");
    kill(watchdog_of(&job), Signal::SIGKILL).unwrap();
    job.wait().exits(76).says("watchdog");
    assert!(!is_alive(&site.line("stage")) && site.is_free("a"));
}

#[test]
#[cfg(target_os = "linux")]
fn the_job_ends_when_wrapper_and_watchdog_are_both_killed() {
    let (server, site) = served();
    let job = stubborn_job(&site, "--ttl 3s a");
    let watchdog = watchdog_of(&job);
    job.signal(Signal::SIGSTOP);
    kill(watchdog, Signal::SIGKILL).unwrap();
    eventually("the watchdog is dead", || !is_alive(&watchdog.to_string()));
    job.signal(Signal::SIGKILL);
    succeed_stubborn_job(&site, &server);
}

#[test]
fn max_hold_ends_a_job_that_hangs() {
    let (server, site) = served();
    let job = stubborn_job(&site, "--max-hold 3s a");
    succeed_stubborn_job(&site, &server);
    assert!(site.has("term"));
    job.wait().exits(76).says("--max-hold");
}

#[test]
fn a_deleted_lock_stops_the_job_and_its_successor_is_left_alone() {
    let (server, site) = served();
    let job = stubborn_job(&site, "--ttl 3s a");
    server.query::<()>(&["SET", "a", "successor"]);
    job.wait().exits(76).says("no longer lists");
    assert!(!is_alive(&site.line("stage")));
    assert_eq!(server.query::<String>(&["GET", "a"]), "successor");
}

#[test]
fn a_grant_that_arrives_too_late_starts_no_job() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    proxy.latency(Duration::from_millis(130));
    let site = Site::new(format!("{}?grace=0", proxy.url()));
    site.redlatch("run -n --ttl 200ms --kill-after 1s a -- touch ran").exits(76);
    assert!(!site.has("ran"));
}
