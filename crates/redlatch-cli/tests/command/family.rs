//! Shared locks, semaphores, several locks at once, and portable leases.

use crate::support::served;

#[test]
fn readers_run_together_and_a_writer_runs_alone() {
    let (_server, site) = served();
    let readers = [site.hold("--shared a"), site.hold("--shared a")];
    assert_eq!(site.status("a")["holders"].as_array().unwrap().len(), 2);
    let writer = site.job("a", "test ! -e stay");
    site.await_waiters("a", 1);
    site.redlatch("run -n --shared a -- true").exits(75);
    site.finish_jobs();
    for job in readers.into_iter().chain([writer]) {
        job.wait().output();
    }
}

#[test]
fn permits_limit_the_jobs_that_run_at_once() {
    let (_server, site) = served();
    let _holders = [site.hold("--permits 2 a"), site.hold("--permits 2 a")];
    site.redlatch("run -n --permits 2 a -- true").exits(75);
    site.redlatch("run -n --permits 3 a -- true").exits(2).says("2").says("3");
    site.finish_jobs();
    site.redlatch("run --permits 2 a -- true").output();
}

#[test]
fn several_locks_are_taken_all_or_none() {
    let (_server, site) = served();
    let holder = site.hold("b c");
    site.redlatch("run -n a b -- true").exits(75);
    assert!(site.is_free("a") && !site.is_free("b") && !site.is_free("c"));
    site.finish_jobs();
    holder.wait().output();
    assert!(site.is_free("b") && site.is_free("c"));
}

#[test]
fn opposite_orders_do_not_deadlock() {
    let (_server, site) = served();
    let script = "mkdir inside && sleep 0.02 && rmdir inside";
    let jobs = ["a b", "b a", "a b", "b a", "a b a"].map(|names| site.job(names, script));
    for job in jobs {
        job.wait().output();
    }
}

#[test]
fn a_token_carries_a_lease_between_processes() {
    let (_server, site) = served();
    let printed = site.redlatch("acquire a --ttl 1m").output();
    let token = printed.strip_suffix('\n').unwrap();
    assert!(!token.contains(char::is_whitespace));
    site.redlatch("acquire -n a --ttl 1m").exits(75);

    let left = || site.status("a")["left_ms"].as_u64().unwrap();
    assert!((20_000..=60_000).contains(&left()));
    assert_eq!(site.redlatch(&format!("extend a --token {token} --ttl 1h")).output(), "");
    assert!(left() > 3_000_000);
    assert_eq!(site.redlatch(&format!("release a --token {token}")).output(), "");
    assert!(site.is_free("a"));

    site.redlatch("acquire -n a --ttl 1m").output();
    site.redlatch(&format!("extend a --token {token} --ttl 1h")).exits(76);
    site.redlatch(&format!("release a --token {token}")).exits(76);
    assert!((1..=60_000).contains(&left()));
}

#[test]
fn a_shared_lease_and_a_permit_are_portable_too() {
    let (_server, site) = served();
    for mode in ["--shared", "--permits 2"] {
        let tokens =
            [(); 2].map(|()| site.redlatch(&format!("acquire {mode} a --ttl 1m")).output());
        for token in tokens {
            assert!(!site.is_free("a"));
            site.redlatch(&format!("extend a --ttl 2m --token {token}")).output();
            site.redlatch(&format!("release a --token {token}")).output();
        }
        assert!(site.is_free("a"));
    }
}

#[test]
fn an_acquired_lease_is_not_renewed() {
    let (_server, site) = served();
    let token = site.redlatch("acquire a --ttl 1s").output();
    site.redlatch("run a -- true").output();
    site.redlatch(&format!("release a --token {token}")).exits(76);
}

#[test]
#[cfg(target_os = "linux")]
fn a_lease_whose_token_cannot_be_printed_is_given_back() {
    let (_server, site) = served();
    site.shell("redlatch acquire a --ttl 1h > /dev/full").exits(71).says("No space");
    assert!(site.is_free("a"));
}
