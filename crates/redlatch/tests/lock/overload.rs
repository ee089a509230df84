//! A server that is down, frozen or slow, under more callers than it can take.
//!
//! Where `timeout` is set, it is far longer than a test may take, so only a caller's own deadline
//! can end its call.

use std::time::Duration;

use futures_util::future::join_all;
use redlatch::sale::Order;
use redlatch::{Client, Error, Script};
use redlatch_testkit::{Match, PATIENCE, Proxy, Server};
use tokio::task::JoinSet;

use crate::stage::{SECOND, config};

async fn patient_client(url: &str) -> Client {
    let client = Client::connect(config(url).timeout(3600 * SECOND)).await.unwrap();
    client.lock("warm-up").run(async |_| ()).await.unwrap();
    client
}

/// The errors of `count` callers that each want a lock of their own within a second.
async fn errors(client: &Client, count: usize) -> Vec<Error> {
    let acquire = |n| client.lock(format!("job:{n}")).wait(SECOND).acquire();
    let callers: JoinSet<_> = (0..count).map(acquire).collect();
    let outcomes = tokio::time::timeout(PATIENCE, callers.join_all()).await.unwrap();
    outcomes.into_iter().filter_map(Result::err).collect()
}

fn is_unavailable(error: &Error) -> bool {
    matches!(error, Error::Unavailable { .. })
}

#[tokio::test]
async fn callers_of_a_server_that_is_down_are_told_by_their_deadlines() {
    let server = Server::start();
    let client = patient_client(&server.url()).await;
    server.kill();
    let errors = errors(&client, 1000).await;
    assert_eq!(errors.iter().filter(|error| is_unavailable(error)).count(), 1000);
    // Its drop would wait for releases that cannot arrive.
    std::mem::forget(client);
}

#[tokio::test]
async fn a_frozen_server_is_sent_little_and_callers_beyond_the_queue_are_turned_away() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = patient_client(&proxy.url()).await;
    let calls = proxy.count(Match::when(|words| words.iter().any(|it| it == b"open")));
    server.freeze();
    let errors = errors(&client, 70_000).await;
    let sent = calls.get();
    server.thaw();

    assert_eq!(errors.iter().filter(|error| is_unavailable(error)).count(), 70_000);
    assert!(errors.iter().any(|error| error.to_string().contains("too many calls are waiting")));
    assert!((1..=9).contains(&sent), "{sent} calls");
    client.lock("afterwards").wait(PATIENCE).run(async |_| ()).await.unwrap();
}

#[tokio::test]
async fn callers_that_a_slow_server_cannot_reach_in_time_are_told() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = patient_client(&proxy.url()).await;
    proxy.latency(Duration::from_millis(400));
    let errors = errors(&client, 10_000).await;
    proxy.latency(Duration::ZERO);
    assert!(!errors.is_empty() && errors.iter().all(is_unavailable), "{:?}", errors.first());
    client.lock("afterwards").wait(PATIENCE).run(async |_| ()).await.unwrap();
}

#[tokio::test]
async fn a_set_keeps_its_deadline_when_the_server_falls_silent_over_a_later_lock() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = patient_client(&proxy.url()).await;
    let held = proxy.hold_reply(Match::when(|words| words.iter().any(|word| word == b"later")));
    let set = client.lock_all(["first", "later"]).wait(SECOND).acquire();
    let error = tokio::time::timeout(PATIENCE, set).await.unwrap().unwrap_err();
    held.release();
    assert!(is_unavailable(&error), "{error}");
    client.lock_all(["first", "later"]).wait(PATIENCE).run(async |_| ()).await.unwrap();
}

#[tokio::test]
async fn callers_that_find_a_server_frozen_do_not_each_connect() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = Client::connect(config(&proxy.url())).await.unwrap();
    let greetings = proxy.count(Match::when(|words| words[0] == b"WAIT"));
    server.freeze();
    proxy.cut();
    let script = Script::new("nothing", "return 1").repeatable();
    let outcomes = join_all((0..200).map(|_| client.eval::<u8>(script.call()))).await;
    let connections = greetings.get();
    server.thaw();
    assert!(outcomes.iter().all(Result::is_err));
    assert!((1..=30).contains(&connections), "{connections} connections");
}

/// Asks for changes, with a `timeout` of 3 s, of a frozen server whose port is closed at first.
async fn changes_are_unavailable_when_the_port_is_closed_for(closed: Duration) {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = Client::connect(config(&proxy.url()).timeout(3 * SECOND)).await.unwrap();
    server.freeze();
    proxy.refuse();
    // This one may still be written to the old connection.
    client.status("x").await.unwrap_err();
    let (sale, script) = (client.sale("shoes"), Script::new("nothing", "return 1"));
    let ((), order, deletion, run) = tokio::join!(
        async {
            tokio::time::sleep(closed).await;
            proxy.heal();
        },
        sale.reserve(Order::new("a")),
        sale.delete(),
        client.eval::<u8>(script.call())
    );
    server.thaw();
    for error in [order.unwrap_err(), deletion.unwrap_err(), run.unwrap_err()] {
        assert!(is_unavailable(&error), "{error:?}");
    }
}

#[tokio::test]
async fn changes_that_never_reached_a_silent_server_are_not_in_doubt() {
    changes_are_unavailable_when_the_port_is_closed_for(Duration::ZERO).await;
}

#[tokio::test]
async fn changes_that_are_still_connecting_when_their_time_is_up_are_not_in_doubt() {
    changes_are_unavailable_when_the_port_is_closed_for(Duration::from_millis(2200)).await;
}
