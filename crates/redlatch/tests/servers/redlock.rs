//! A majority of independent servers.

use std::time::Duration;

use redlatch::blocking::{Client, Guard};
use redlatch::{Error, Lock, Mode, Result};
use redlatch_testkit::{Proxy, Server, eventually};

use crate::support::*;

fn url(addresses: impl IntoIterator<Item = String>) -> String {
    format!("redlock://{}", addresses.into_iter().collect::<Vec<_>>().join(","))
}

fn three() -> ([Server; 3], String) {
    let servers = [(); 3].map(|()| Server::start());
    let url = url(servers.iter().map(Server::address));
    (servers, url)
}

#[test]
fn a_silent_minority_is_not_waited_for() {
    let (servers, url) = three();
    servers[0].freeze();
    // Any wait for the frozen server would outlast the test.
    let client = ready(&url, "grace=100ms&timeout=1h");
    let guard = take(&client, "job");
    assert!(is_busy(&client, "job"));
    guard.release().unwrap();
    servers[0].thaw();
}

#[test]
fn fences_rise_whichever_majority_grants_and_whatever_their_records_say() {
    let (servers, url) = three();
    let client = ready(&url, "grace=0&timeout=1s");
    // As if this server's clock had been far ahead.
    servers[0].query::<()>(&["SET", "redlatch:{main}:server", "1 9000000000000000 "]);
    let mut last = 9_000_000_000_000_000;
    for absent in [2, 0, 1] {
        servers[absent].kill();
        let guard = take(&client, "job");
        assert!(guard.fence().get() > last);
        last = guard.fence().get();
        guard.release().unwrap();
        servers[absent].restart();
    }
}

#[test]
fn a_holder_keeps_its_lease_when_a_majority_restarts() {
    let (servers, url) = three();
    let guard = take(&ready(&url, WITH_GRACE), "job");
    servers[..2].iter().for_each(Server::restart);
    assert!(is_busy(&ready(&url, WITH_GRACE), "job"));
    guard.release().unwrap();
}

#[test]
fn a_minority_grants_nothing_and_keeps_nothing() {
    let (servers, url) = three();
    let client = ready(&url, "grace=100ms&timeout=1s");
    servers[..2].iter().for_each(Server::kill);
    assert_unavailable(&client, "job", "majority");
    eventually("the lone grant is undone", || !exists(&servers[2], "job"));
    assert!(connect_error(&url).to_string().contains("only 1 of 3"));
}

#[test]
fn a_server_listed_twice_under_two_names_is_an_error() {
    let (twice, other) = (Server::start(), Server::start());
    let alias = Proxy::start(twice.port());
    other.kill();
    let error = connect_error(url([twice.address(), alias.address(), other.address()]));
    assert!(matches!(&error, Error::Invalid(text) if text.contains("listed twice")), "{error:?}");
}

#[test]
fn a_second_name_that_answers_only_later_gets_no_vote() {
    let (twice, other) = (Server::start(), Server::start());
    let alias = Proxy::start(twice.port());
    alias.refuse();
    let url = url([twice.address(), alias.address(), other.address()]);
    let client = Client::connect(format!("{url}?grace=0&timeout=1s")).unwrap();
    alias.heal();
    other.kill();
    assert_unavailable(&client, "job", "majority");
}

/// A lease on all three servers, after an `edit` that the last of them has missed.
fn edited_on_two(
    servers: &[Server; 3],
    lock: Lock<Guard>,
    edit: fn(&Guard) -> Result<()>,
) -> Guard {
    let guard = lock.renew(false).acquire().unwrap();
    let value =
        |server: &Server| server.query::<Option<String>>(&["GET", "job"]).unwrap_or_default();
    let all_have = |text: &str| servers.iter().all(|server| value(server).contains(text));
    eventually("all have the grant", || all_have(&guard.token().to_string()));
    let before = value(&servers[2]);
    edit(&guard).unwrap();
    eventually("all have the edit", || all_have("1:1/"));
    // With its count of edits, as if only the change of mode had been undone.
    servers[2].query::<()>(&["SET", "job", &before.replace("-0:", "-1:"), "KEEPTTL"]);
    guard
}

#[test]
fn a_server_that_missed_an_upgrade_does_not_vouch_for_the_writer() {
    let hour = Duration::from_secs(3600);
    for is_by_hand in [true, false] {
        let (servers, url) = three();
        let client = ready(&url, "grace=100ms");
        let guard = edited_on_two(&servers, client.lock("job").shared().ttl(hour), Guard::upgrade);
        let guard = client.lock("job").renew(!is_by_hand).resume(guard.detach().unwrap()).unwrap();
        assert_eq!(guard.mode(), Mode::Exclusive);
        // A reader could now get this server and the last.
        servers[0].query::<()>(&["DEL", "job"]);
        if is_by_hand {
            assert!(matches!(guard.extend(hour), Err(Error::Lost { .. })));
        }
        eventually("the lease is lost", || !guard.is_valid());
    }
}

#[test]
fn a_server_that_missed_a_downgrade_does_not_make_a_resumed_reader_a_writer() {
    let (servers, url) = three();
    let client = ready(&url, "grace=100ms&timeout=1s");
    let lock = client.lock("job").ttl(Duration::from_secs(3600));
    let token = edited_on_two(&servers, lock, Guard::downgrade).detach().unwrap();
    servers[0].freeze();
    let split = client.lock("job").resume(token);
    servers[0].thaw();
    assert!(matches!(split, Err(Error::Unavailable { .. })), "{split:?}");
    assert_eq!(client.lock("job").resume(token).unwrap().mode(), Mode::Shared);
}

#[test]
fn an_upgrade_makes_each_server_keep_the_lease_to_its_end() {
    let (servers, url) = three();
    let lock = ready(&url, "grace=0").lock("job").shared().renew(false);
    let guard = lock.ttl(Duration::from_secs(3600)).acquire().unwrap();
    eventually("the first has missed renewals", || servers[0].query(&["EXPIRE", "job", "60"]));
    servers[2].kill();
    guard.upgrade().unwrap();
    let kept = Duration::from_millis(servers[0].query(&["PTTL", "job"]));
    assert!((Duration::from_secs(3000)..kept).contains(&guard.remaining()));
}
