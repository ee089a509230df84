//! What the job sees, and what its caller sees of it.

use nix::sys::signal::Signal;

use crate::support::{Running, STAY, is_alive, served};

#[test]
fn the_job_has_its_streams_and_its_lease_in_the_environment() {
    let (_server, site) = served();
    let job = r#"cat; echo "$REDLATCH_NAME ${REDLATCH_FENCE:+fence} ${REDLATCH_TOKEN:+token}" >&2"#;
    let done = site.shell(&format!("printf 'in\\0put' | redlatch run a -- sh -c '{job}'")).exits(0);
    assert_eq!((&*done.stdout, &*done.stderr), ("in\0put", "a fence token\n"));
}

#[test]
fn the_job_inherits_no_descriptor_or_signal_setting_of_ours() {
    let (_server, site) = served();
    let look = "sh -c 'ls /dev/fd; grep -s -e SigBlk -e SigIgn /proc/self/status; true'";
    let bare = site.shell(&format!("trap '' HUP; {look} 7<stay")).output();
    assert_eq!(site.shell(&format!("trap '' HUP; redlatch run a -- {look} 7<stay")).output(), bare);
}

#[test]
fn the_exit_status_is_the_jobs_own() {
    let (_server, site) = served();
    for (script, status) in [("exit 3", 3), ("kill -KILL $$", 137), ("kill -INT $$", 130)] {
        assert_eq!(site.job("a", script).wait().exits(status).stderr, "");
    }
    if cfg!(target_os = "linux") {
        site.job("a", "kill -40 $$").wait().exits(168);
    }
    site.redlatch("run -n a -- no-such-command").exits(127).says("no-such-command");
    site.redlatch("run -n a -- ./stay").exits(126).says("Permission denied");
    assert!(site.is_free("a"));
}

#[test]
fn signals_reach_the_whole_job() {
    use Signal::*;
    let (_server, site) = served();
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH] {
        let number = signal as i32;
        let child = format!("trap \"exit 7\" {number}; echo > {signal}; {STAY}");
        let job = site.job("a", &format!("ulimit -c 0; trap : {number}; sh -c '{child}'; exit $?"));
        site.line(signal.as_str());
        job.signal(signal);
        job.wait().exits(7);
    }
}

#[test]
fn the_lock_is_kept_while_a_job_cleans_up_after_term() {
    let (_server, site) = served();
    let job = site.job("a", &format!("trap 'echo > cleaning' TERM; echo > up; {STAY}"));
    site.line("up");
    job.signal(Signal::SIGTERM);
    site.line("cleaning");
    site.redlatch("run -n a -- true").exits(75);
    site.finish_jobs();
    job.wait().exits(0);
}

#[test]
fn a_job_under_nohup_survives_a_hangup() {
    let (_server, site) = served();
    let script = format!("trap 'echo > usr1' USR1; echo > up; {STAY}");
    let job = Running::new(
        site.command("nohup").args(["redlatch", "run", "a", "--", "sh", "-c", &script]),
    );
    site.line("up");
    job.signal(Signal::SIGHUP);
    job.signal(Signal::SIGUSR1);
    site.line("usr1");
    site.finish_jobs();
    job.wait().exits(0);
}

#[test]
fn processes_left_behind_are_ended_before_the_release() {
    let (_server, site) = served();
    let job = site.job("--kill-after 100ms a", &format!("trap '' TERM; {STAY} & echo $! > left"));
    job.wait().exits(0).says("left behind");
    assert!(!is_alive(&site.line("left")) && site.is_free("a"));
}

#[test]
fn a_child_that_is_about_to_finish_may_do_so() {
    let (_server, site) = served();
    site.job("a", "(sleep 0.05; echo flushed > log) &").wait().output();
    assert_eq!(site.read("log"), "flushed\n");
}
