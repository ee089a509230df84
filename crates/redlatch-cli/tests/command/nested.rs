//! A `run` inside a `run`.

use redlatch_testkit::{Proxy, Server};

use crate::lease::{succeed_stubborn_job, write_stubborn_job};
use crate::support::{STAY, Site, served};

#[test]
fn a_nested_run_re_enters_and_does_not_release() {
    let (_server, site) = served();
    site.write("lease", "echo $REDLATCH_NAME $REDLATCH_FENCE $REDLATCH_TOKEN");
    let script = format!(
        "sh lease > outer; redlatch run -n a -- sh lease > inner
        redlatch run -n b -- redlatch run -n a -- sh lease > through
        redlatch run -n a -- sh -c 'exit 5'; echo $? > status; {STAY}"
    );
    let job = site.job("a", &script);
    assert_eq!(site.line("status"), "5");
    assert_eq!(
        [site.line("inner"), site.line("through")],
        [site.line("outer"), site.line("outer")]
    );
    assert!(!site.is_free("a") && site.is_free("b"));
    site.finish_jobs();
    job.wait().output();
}

#[test]
fn a_nested_run_takes_only_the_locks_that_it_lacks() {
    let (_server, site) = served();
    let script = "redlatch run -n a b -- redlatch run -n b a -- redlatch list --json";
    assert_eq!(site.job("a", script).wait().json().as_array().unwrap().len(), 2);
}

#[test]
fn a_token_that_no_longer_holds_does_not_re_enter() {
    let (_server, site) = served();
    site.job("a", "export -p > environment").wait().output();
    let _holder = site.hold("a");
    site.shell(". ./environment; redlatch run -n a -- touch ran").exits(75);
    assert!(!site.has("ran"));
}

#[test]
fn the_same_name_on_another_backend_is_another_lock() {
    let (_server, site) = served();
    let other = format!("--url '{}&prefix=other:'", site.url);
    let script = format!("redlatch {other} run -n a -- redlatch {other} status a --json");
    assert_eq!(site.job("a", &script).wait().json()["held"], true);
}

#[test]
fn a_shared_hold_does_not_stand_in_for_an_exclusive_one() {
    let (_server, site) = served();
    site.job("--shared a", "redlatch run a -- touch ran").wait().exits(2).says("shared");
    assert!(!site.has("ran"));
    site.job("a", "redlatch run -n --shared a -- true").wait().output();
    site.job("--permits 1 a", "redlatch run -n --permits 1 a -- true").wait().output();
}

#[test]
fn a_nested_job_is_gone_before_the_outer_lease_ends() {
    for inner in ["a", "--ttl 1m b", "--ttl 1m b -- redlatch run a"] {
        let server = Server::start();
        let proxy = Proxy::start(server.port());
        let site = Site::new(format!("{}?grace=0", server.url()));
        write_stubborn_job(&site);
        let options = format!("--url {}?grace=0 --ttl 3s a", proxy.url());
        let inner_run = format!("redlatch run {inner} -- sh -c 'trap : TERM; . ./stubborn'");
        let job = site.job(&options, &inner_run);
        site.line("stage");
        proxy.refuse();
        succeed_stubborn_job(&site, &server);
        assert!(site.has("term"), "{inner}");
        job.wait().exits(76);
    }
}
