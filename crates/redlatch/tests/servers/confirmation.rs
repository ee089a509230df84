//! Replica confirmation under a plain URL.

use futures_util::future::try_join_all;
use redlatch_testkit::{Counter, Match, Proxy, Server, eventually, replica};

use crate::support::*;

const HASTY: &str = "grace=100ms&timeout=1500ms";

/// A new connection sends `WAIT 0` to see whether it may; that is not counted.
fn count_waits(proxy: &Proxy) -> Counter {
    proxy.count(Match::when(|words| words[0] == b"WAIT" && words[1] != b"0"))
}

#[test]
fn a_server_without_replicas_is_never_waited_for() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let waits = count_waits(&proxy);
    take(&ready(&proxy.url(), BRIEF_GRACE), "job").release().unwrap();
    assert_eq!(waits.get(), 0);
}

#[test]
fn a_grant_waits_for_a_replica_that_joined_while_the_client_was_idle() {
    let server = Server::start();
    let client = ready(&server.url(), "grace=0&timeout=60s");
    let (replica, link) = (Server::start(), Proxy::start(server.port()));
    replica.query::<()>(&["REPLICAOF", "127.0.0.1", &link.port().to_string()]);
    eventually("the replica is in step", || replica::is_in_step(&replica, &server));
    // What a client knows of replicas is good for a second.
    std::thread::sleep(GRACE);
    link.latency(GRACE / 5);

    let _guard = take(&client, "job");
    assert!(exists(&replica, "job"));
}

#[tokio::test]
async fn one_wait_confirms_a_whole_batch() {
    let server = Server::start();
    let _replica = replica::start(&server);
    let client = redlatch::Client::connect(format!("{}?grace=0", server.url())).await.unwrap();
    let before = calls(&server, "wait");
    let names: Vec<_> = (0..256).map(|n| n.to_string()).collect();
    let locks = names.iter().map(|name| client.lock(name).ttl(LONG).acquire());
    let _guards = try_join_all(locks).await.unwrap();
    assert!((1..32).contains(&(calls(&server, "wait") - before)));
}

#[test]
fn a_frozen_replica_stops_nothing_and_is_not_waited_for_each_time() {
    let server = Server::start();
    let replica = replica::start(&server);
    let client = ready(&server.url(), BRIEF_GRACE);
    let proxy = Proxy::start(server.port());
    let waits = count_waits(&proxy);
    let watched = ready(&proxy.url(), BRIEF_GRACE);
    replica.freeze();
    (0..40).for_each(|_| take(&watched, "job").release().unwrap());
    assert!((1..10).contains(&waits.get()), "{} waits", waits.get());
    hand_over(&client, &watched, b"job");

    replica.thaw();
    let before = waits.get();
    eventually("the replica is waited for again", || {
        take(&watched, "job").release().unwrap();
        waits.get() > before
    });
}

#[test]
fn a_fixed_number_of_replicas_has_no_appeal_and_an_unconfirmed_grant_is_undone() {
    let server = Server::start();
    let replica = replica::start(&server);
    let client = ready(&server.url(), &format!("{HASTY}&replicas=1"));
    take(&client, "job").release().unwrap();
    replica.freeze();
    assert_unavailable(&client, "job", "0 of 1 replicas");
    eventually("the grant is undone", || !exists(&server, "job"));
}

#[test]
fn a_primary_that_its_address_no_longer_reaches_grants_nothing() {
    let old = Server::start();
    let new = replica::start(&old);
    let address = Proxy::start(old.port());
    let client = ready(&address.url(), HASTY);
    take(&client, "job").release().unwrap();
    replica::promote(&new);
    address.retarget(new.port());

    let _guard = take(&client, "job");
    assert!(exists(&new, "job"));
}

#[test]
fn a_client_that_wants_a_fixed_number_of_replicas_follows_the_address_too() {
    let old = Server::start();
    let new = replica::start(&old);
    let address = Proxy::start(old.port());
    let client = ready(&address.url(), &format!("{HASTY}&replicas=1"));
    replica::promote(&new);
    let _replica = replica::start(&new);
    address.retarget(new.port());

    let _guard = take(&client, "job");
    assert!(exists(&new, "job"));
}

#[test]
fn holders_keep_their_leases_when_a_lagging_replica_is_promoted() {
    let old = Server::start();
    let new = replica::start(&old);
    let address = Proxy::start(old.port());
    let client = ready(&address.url(), WITH_GRACE);
    replica::stall(&new);
    let leases = Leases::take(&client);
    assert!(!exists(&new, "{job}x"));
    replica::promote(&new);
    address.retarget(new.port());
    leases.outlast(&ready(&address.url(), WITH_GRACE));
}
