//! A majority of independent servers.

use redlatch::Error;
use redlatch::blocking::Client;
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
