//! The grace period, and reclaiming, on one server.

use redlatch::blocking::Client;
use redlatch::{Cause, Error};
use redlatch_testkit::{Proxy, Server, eventually, replica};

use crate::support::*;

/// With the default grace period, which no test outlasts.
fn cautious(server: &Server) -> Client {
    Client::connect(server.url()).unwrap()
}

/// Waits until the uptime alone shows that the server has run for a second.
fn age(server: &Server) {
    let uptime = || replica::info(server, "uptime_in_seconds").parse::<u32>().unwrap();
    eventually("two seconds pass", || uptime() >= 2);
}

#[test]
fn a_new_server_says_that_it_is_recovering_and_how_to_skip_that() {
    let server = Server::start();
    let error = cautious(&server).lock("job").try_acquire().unwrap_err();
    assert!(matches!(error, Error::Recovering { cause: Cause::Restart, .. }), "{error:?}");
    assert!(error.to_string().contains("grace=0"), "{error}");
    assert!(!is_busy(&ready(&server.url(), "grace=0"), "job"));
}

#[test]
fn a_server_that_has_run_for_longer_than_the_grace_period_grants_at_once() {
    let server = Server::start();
    age(&server);
    let client = Client::connect(format!("{}?grace=1s", server.url())).unwrap();
    assert_eq!(recovering(&client, "job"), None);
}

#[test]
fn holders_keep_their_leases_through_a_restart_with_no_data() {
    let server = Server::start();
    let leases = Leases::take(&ready(&server.url(), WITH_GRACE));
    server.restart();
    assert_eq!(recovering(&cautious(&server), "free"), Some(Cause::Restart));
    leases.outlast(&ready(&server.url(), WITH_GRACE));
}

#[test]
fn holders_keep_their_leases_through_a_restart_from_a_stale_snapshot() {
    let server = Server::start();
    let client = ready(&server.url(), WITH_GRACE);
    let earlier = [take(&client, "{job}x"), take(&client, "{job}r")];
    server.query::<()>(&["SAVE"]);
    earlier.into_iter().for_each(|guard| guard.release().unwrap());
    let leases = Leases::take(&client);
    server.restart();
    assert_eq!(recovering(&cautious(&server), "free"), Some(Cause::Restart));
    leases.outlast(&client);
}

#[test]
fn a_primary_that_loads_its_own_snapshot_has_restarted_and_not_failed_over() {
    let server = Server::start();
    drop(replica::start(&server));
    ready(&server.url(), BRIEF_GRACE);
    server.query::<()>(&["SAVE"]);
    server.restart();
    assert_eq!(recovering(&cautious(&server), "job"), Some(Cause::Restart));
}

#[test]
fn a_holder_that_cannot_reclaim_is_told_before_anyone_else_is_granted() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let holder = ready(&proxy.url(), "grace=1500ms&timeout=1s");
    let guard = holder.lock("job").ttl(GRACE).acquire().unwrap();
    proxy.refuse();
    server.restart();

    let rival = Client::connect(format!("{}?{WITH_GRACE}", server.url())).unwrap();
    let next = take(&rival, "job");
    assert!(!guard.is_valid());
    assert!(next.fence() > guard.fence());
}

#[test]
fn a_deleted_lock_is_not_reclaimed_and_fences_still_rise() {
    let server = Server::start();
    let client = ready(&server.url(), BRIEF_GRACE);
    let guard = take(&client, "job");
    age(&server);
    server.query::<()>(&["FLUSHALL"]);
    eventually("the holder is told", || !guard.is_valid());
    assert!(take(&client, "job").fence() > guard.fence());
}

#[test]
fn holders_keep_their_leases_through_an_eviction() {
    let server = Server::start();
    let client = ready(&server.url(), WITH_GRACE);
    let leases = Leases::take(&client);
    evict(&server, "allkeys-lru");
    assert_eq!(recovering(&cautious(&server), "free"), Some(Cause::Eviction));
    leases.outlast(&client);
}

#[test]
fn a_server_that_keeps_evicting_grants_nothing_unless_that_is_accepted() {
    let server = Server::start();
    let client = ready(&server.url(), WITH_GRACE);
    let reckless = ready(&server.url(), "grace=1500ms&accept=eviction&prefix=other:");
    evict(&server, "volatile-lru");
    assert_eq!(recovering(&reckless, "job"), None);

    server.query::<()>(&["CONFIG", "SET", "maxmemory", "8mb"]);
    let waiter = std::thread::spawn(move || client.lock("job").acquire());
    let (value, mut key) = ("x".repeat(1 << 18), 0);
    eventually("the waiter gives up", || {
        key += 1;
        server.query::<()>(&["SET", &key.to_string(), &value, "EX", "100"]);
        waiter.is_finished()
    });
    assert_refused(&waiter.join().unwrap().unwrap_err(), "noeviction");
}

#[test]
fn a_first_replica_starts_no_grace_period_but_its_promotion_does() {
    let server = Server::start();
    let client = ready(&server.url(), WITH_GRACE);
    let replica = replica::start(&server);
    assert_eq!(recovering(&client, "job"), None);
    replica::promote(&replica);
    assert_eq!(recovering(&cautious(&replica), "job"), Some(Cause::Promotion));
}
