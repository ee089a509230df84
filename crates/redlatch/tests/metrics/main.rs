//! What the library reports to a recorder and a `tracing` subscriber.

mod support;

use std::time::{Duration, Instant};

use redlatch::ledger::{Account, Posting};
use redlatch::sale::{Order, Terms};
use redlatch_testkit::{Server, eventually};

use self::support::{RECORDER, connect, value, warnings};

#[test]
fn a_client_older_than_the_recorder_reports_to_it() {
    RECORDER.1.lock("early:2").acquire().unwrap().release().unwrap();
    assert_eq!(value("acquires_total", &["early", "acquired"]), 1.0);
    assert!(value("batch_size_count", &["lock/release"]) >= 1.0);
}

#[test]
fn each_request_and_each_lease_is_counted_once() {
    let server = Server::start();
    let (client, started) = (connect(&server.url(), "slow_wait=0"), Instant::now());
    let guard = client.lock("order:payment:1").acquire().unwrap();
    let granted = Instant::now();
    assert!(client.lock("order:payment:1").try_acquire().unwrap().is_none());
    client.lock("order:payment:1").wait(Duration::from_millis(50)).acquire().unwrap_err();
    let least = granted.elapsed().as_secs_f64();
    guard.release().unwrap();
    drop(client.lock("order:payment:2").acquire().unwrap());

    let of = |name| value(name, &["order:payment"]);
    assert_eq!(value("acquires_total", &["order:payment", "acquired"]), 2.0);
    assert_eq!(value("acquires_total", &["order:payment", "busy"]), 2.0);
    assert_eq!([of("wait_seconds_count"), of("hold_seconds_count")], [4.0, 2.0]);
    assert!(of("wait_seconds_sum") >= 0.05);
    assert!((least..started.elapsed().as_secs_f64()).contains(&of("hold_seconds_sum")));
    assert_eq!([of("leases_lost_total"), of("slow_waits_total")], [0.0, 0.0]);
}

#[test]
fn a_set_counts_as_busy_only_when_it_gives_up() {
    let server = Server::start();
    let client = connect(&server.url(), "slow_wait=0");
    let guard = client.lock("set:2").acquire().unwrap();
    let set = || client.lock_all(["set:1", "set:2"]);
    std::thread::scope(|scope| {
        scope.spawn(|| set().acquire().unwrap().release().unwrap());
        eventually("it waits", || client.status("set:2").unwrap().waiters == 1);
        guard.release().unwrap();
    });
    let acquires = |outcome| value("acquires_total", &["set", outcome]);
    assert_eq!(["acquired", "busy", "cancelled"].map(acquires), [3.0, 0.0, 0.0]);

    let _guard = client.lock("set:2").acquire().unwrap();
    assert!(set().try_acquire().unwrap().is_none());
    set().wait(Duration::from_millis(50)).acquire().unwrap_err();
    assert_eq!(acquires("busy"), 2.0);
}

#[tokio::test]
async fn a_slow_wait_names_the_holder_while_it_lasts_and_a_dropped_one_is_cancelled() {
    let url = format!("{}?grace=0", RECORDER.2.url());
    let client = redlatch::Client::connect(url).await.unwrap();
    let guard = client.lock("slow:\n1").label("nightly").acquire().await.unwrap();
    let started = Instant::now();
    let warned = tokio::task::spawn_blocking(|| {
        eventually("it warns", || !warnings(r"slow:\n1").is_empty());
    });
    tokio::select! {
        granted = client.lock("slow:\n1").acquire() => panic!("{granted:?}"),
        warned = warned => warned.unwrap(),
    }
    assert!(started.elapsed() >= Duration::from_millis(500));
    let [warning] = &warnings(r"slow:\n1")[..] else { panic!("it warned again") };
    assert!(warning.contains(&format!("pid {}", std::process::id())), "{warning}");
    assert!(warning.contains("(nightly)") && !warning.contains(&guard.token().to_string()));
    assert_eq!(value("acquires_total", &["slow", "cancelled"]), 1.0);
    assert!(value("slow_waits_total", &["slow"]) >= 1.0);
}

#[test]
fn a_lost_lease_is_counted_once_by_its_reason() {
    let server = Server::start();
    let client = connect(&server.url(), "");
    let second = Duration::from_secs(1);
    let guards = [
        client.lock("lost:1").ttl(second).renew(false).acquire().unwrap(),
        client.lock("lost:2").max_hold(second).acquire().unwrap(),
        client.lock("lost:3").acquire().unwrap(),
    ];
    client.break_lock("lost:3", None).unwrap();
    eventually("all are lost", || value("leases_lost_total", &["lost"]) == 3.0);
    guards.into_iter().for_each(|guard| drop(guard.release().unwrap_err()));

    let unaware = client.lock("lost:4").acquire().unwrap();
    server.query::<()>(&["DEL", "lost:4"]);
    unaware.release().unwrap_err();
    let lost = |reason| value("leases_lost_total", &["lost", reason]);
    eventually("all are logged", || warnings("\"lost:").len() == 4);
    assert_eq!(["expired", "max_hold", "removed"].map(lost), [1.0, 1.0, 2.0]);
    assert_eq!(value("hold_seconds_count", &["lost"]), 4.0);
}

#[test]
fn renewals_retries_and_outages_are_counted() {
    let server = Server::start();
    let client = connect(&server.url(), "");
    let _guard = client.lock("outage:1").ttl(Duration::from_secs(3)).acquire().unwrap();
    eventually("it is renewed", || value("renewals_total", &["renewed"]) > 0.0);
    server.kill();
    client.lock("outage:2").wait(Duration::from_millis(500)).acquire().unwrap_err();
    assert_eq!(value("acquires_total", &["outage", "unavailable"]), 1.0);
    assert!(value("retries_total", &["not_run"]) > 0.0);
    eventually("a renewal fails", || value("renewals_total", &["failed"]) > 0.0);
}

#[test]
fn sales_and_ledgers_count_their_answers() {
    let client = connect(&RECORDER.2.url(), "accept=data-loss");
    let sale = client.sale("shoes:42");
    sale.create(Terms::new(1)).unwrap();
    for buyer in ["a", "b", "c"] {
        let _ = sale.reserve(Order::new(buyer)).unwrap();
    }
    let reserves = |outcome| value("sale_calls_total", &["shoes", "reserve", outcome]);
    assert_eq!(["reserved", "sold_out"].map(reserves), [1.0, 2.0]);

    let ledger = client.ledger("wallets");
    ledger.open(Account::new("a").balance(5)).unwrap();
    ledger.open(Account::new("b")).unwrap();
    for amount in [5, 1] {
        let _ = ledger.post(Posting::transfer("a", "b", amount)).unwrap();
    }
    let posts = |outcome| value("ledger_calls_total", &["wallets", "post", outcome]);
    assert_eq!(["done", "insufficient_funds"].map(posts), [1.0, 1.0]);
    assert_eq!(value("ledger_calls_total", &["wallets"]), 2.0);
}
