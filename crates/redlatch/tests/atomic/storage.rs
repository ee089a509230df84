//! What sales and ledgers keep in a server, and what they do when it is unfit or tampered with.

use std::time::Duration;

use futures_util::future::join_all;
use redlatch::Client;
use redlatch::ledger::{Account, Posting};
use redlatch::sale::{Ending, Order, Terms};
use redlatch_testkit::{Server, durable, replica};

use crate::ledgers::posted;
use crate::rollback::dump;
use crate::support::{balances, connect, counts, fails, key, ledger, reserved, sale};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn nothing_is_created_on_a_server_that_could_lose_it() {
    let server = Server::start();
    let client = Client::connect(format!("{}?timeout=30s", server.url()).as_str()).await.unwrap();
    let set = |name, value| server.query::<()>(&["CONFIG", "SET", name, value]);
    let fix = "appendonly yes, appendfsync always and aof-load-truncated no, or add accept";
    fails(client.sale("s").create(Terms::new(1)).await, "Refused", fix);
    fails(client.ledger("l").open(Account::new("a")).await, "Refused", "accept=data-loss");
    assert_eq!(server.query::<u8>(&["DBSIZE"]), 0);

    let replica = replica::start(&server);
    assert!(client.sale("replicated").create(Terms::new(1)).await.unwrap());
    drop(replica);
    set("appendonly", "yes");
    set("maxmemory", "1gb");
    set("maxmemory-policy", "allkeys-lru");
    fails(client.sale("s").create(Terms::new(1)).await, "Refused", "noeviction");
    set("maxmemory-policy", "volatile-lru");
    assert!(client.sale("s").create(Terms::new(1)).await.unwrap());
}

#[tokio::test]
async fn a_transfer_that_a_crash_tears_never_comes_back_on_a_server_set_up_as_documented() {
    let server = durable::start();
    let ledger = ledger(&connect(&server.url()).await).await;
    posted(&ledger, Posting::transfer("a", "b", 30)).await;
    server.kill();
    // The cut is within the last command before the EXEC.
    let log = std::fs::File::options().write(true).open(durable::log(&server)).unwrap();
    log.set_len(log.metadata().unwrap().len() - 20).unwrap();

    for account in ["c", "d"] {
        durable::crash(&server);
        assert_eq!(balances(&ledger).await, [100, 0]);
        assert!(ledger.open(Account::new(account)).await.unwrap());
        assert_eq!(ledger.verify().await.unwrap().problems, [""; 0]);
    }
}

#[tokio::test]
async fn no_key_has_an_expiry_and_none_outlives_deletion() {
    let server = Server::start();
    let client = connect(&server.url()).await;
    let (sale, ledger) = (sale(&client, Terms::new(2).hold(HOUR)).await, ledger(&client).await);
    let _ = sale.cancel(reserved(&sale, Order::new("ann")).await.id).await.unwrap();
    reserved(&sale, Order::new("bob")).await;
    ledger.open(Account::new("c").overdraft(1)).await.unwrap();
    ledger.trim(1).await.unwrap();
    assert!(replica::info(&server, "db0").starts_with("keys=12,expires=0"));
    assert!(sale.delete().await.unwrap() && ledger.delete().await.unwrap());
    assert_eq!(server.query::<u8>(&["DBSIZE"]), 0);
}

#[tokio::test]
async fn a_crowd_that_is_turned_away_costs_no_memory() {
    let server = Server::start();
    let sale = sale(&connect(&server.url()).await, Terms::new(0)).await;
    join_all((0..300).map(|n| sale.reserve(Order::new(n.to_string())))).await;
    assert_eq!(server.query::<u8>(&["DBSIZE"]), 2);
}

#[tokio::test]
async fn a_change_whose_last_step_would_fail_changes_nothing() {
    let server = Server::start();
    let client = connect(&server.url()).await;
    let (sale, ledger) = (sale(&client, Terms::new(5).hold(HOUR)).await, ledger(&client).await);
    reserved(&sale, Order::new("ann").id("1")).await;
    let _ = sale.cancel(reserved(&sale, Order::new("bob")).await.id).await.unwrap();
    let state = || {
        for kind in ["sale", "ledger"] {
            server.query::<()>(&["HSET", &key(&server, kind), "touched", "0"]);
        }
        dump(&mut server.connection().unwrap())
    };
    let before = state();

    let ledger_keys = ["ledger-journal", "ledger-ids0", "ledger-balances"];
    let sale_keys = ["sale-events", "sale-ids0", "sale-orders", "sale-buyers", "sale-holds"];
    for kind in [&ledger_keys[..], &sale_keys].concat() {
        let key = key(&server, kind);
        server.query::<()>(&["RENAME", &key, "aside"]);
        server.query::<()>(&["SET", &key, "text"]);
        if kind.starts_with("sale") {
            fails(sale.cancel("1").await, "Refused", "WRONGTYPE");
        } else {
            fails(ledger.post(Posting::transfer("a", "b", 1)).await, "Refused", "WRONGTYPE");
        }
        server.query::<()>(&["RENAME", "aside", &key]);
    }
    for command in ["-xadd", "-hdel", "-zrem"] {
        server.query::<()>(&["ACL", "SETUSER", "default", command]);
        fails(sale.cancel("1").await, "Refused", "ACL");
        server.query::<()>(&["ACL", "SETUSER", "default", "+@all"]);
    }
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    fails(ledger.post(Posting::transfer("a", "b", 1)).await, "Refused", "OOM");
    fails(sale.reserve(Order::new("eve")).await, "Refused", "OOM");
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_eq!(state(), before);
}

#[tokio::test]
async fn a_full_server_can_be_read_trimmed_and_emptied() {
    let server = Server::start();
    let client = connect(&server.url()).await;
    let (sale, ledger) = (sale(&client, Terms::new(5)).await, ledger(&client).await);
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(ledger.trim(2).await.unwrap(), 2);
    assert_eq!((balances(&ledger).await, counts(&sale).await), ([100, 0], [5, 0, 0]));
    assert!(sale.delete().await.unwrap());
}

#[tokio::test]
async fn an_audit_finds_changed_balances_and_missing_entries() {
    let server = Server::start();
    let ledger = ledger(&connect(&server.url()).await).await;
    ledger.open(Account::new("c")).await.unwrap();
    for _ in 0..3 {
        posted(&ledger, Posting::transfer("a", "b", 10)).await;
    }
    ledger.trim(4).await.unwrap();
    let (balances, journal) = (key(&server, "ledger-balances"), key(&server, "ledger-journal"));
    server.query::<()>(&["HSET", &balances, "b", "3.5", "thief", "1"]);
    server.query::<()>(&["HDEL", &balances, "c"]);
    server.query::<()>(&["XTRIM", &journal, "MAXLEN", "1"]);
    assert_eq!(
        ledger.verify().await.unwrap().problems,
        [
            "entries 5 to 5 are missing",
            "account \"a\": its balance is 70, but the journal gives 80",
            "account \"b\": its balance is 3.5, but the journal gives 20",
            "account \"c\": it has no balance, but the journal gives 0",
            "account \"thief\": it has a balance, but the journal never opens it",
        ]
    );
    let (damaged, _) = tokio::join!(
        ledger.post(Posting::transfer("a", "b", 1)),
        posted(&ledger, Posting::transfer("a", "thief", 1))
    );
    fails(damaged, "Refused", "a balance for \"b\" that Redlatch did not write");
}

#[tokio::test]
async fn a_trim_never_passes_a_consumer_group() {
    let server = Server::start();
    let sale = sale(&connect(&server.url()).await, Terms::new(9)).await;
    let stream = str::from_utf8(sale.stream_key()).unwrap();
    server.query::<()>(&["XGROUP", "CREATE", stream, "db", "0"]);
    assert_eq!(
        sale.confirm(reserved(&sale, Order::new("a")).await.id).await.unwrap(),
        Ending::Confirmed
    );
    assert_eq!(sale.trim(9).await.unwrap(), 0);

    let read = ["XREADGROUP", "GROUP", "db", "me", "COUNT", "2", "STREAMS", stream, ">"];
    type Entry = (String, Vec<String>);
    let [(_, [first, second])]: [(String, [Entry; 2]); 1] = server.query(&read);
    assert_eq!(first.1, ["event", "created", "id", "", "buyer", "", "quantity", "9"]);
    for (id, trimmed) in [(first.0, 1), (second.0, 2)] {
        server.query::<()>(&["XACK", stream, "db", &id]);
        assert_eq!(sale.trim(9).await.unwrap(), trimmed);
    }
}

#[tokio::test]
async fn data_of_another_format_or_without_its_head_is_left_alone() {
    let server = Server::start();
    let sale = sale(&connect(&server.url()).await, Terms::new(2)).await;
    let head = key(&server, "sale");
    server.query::<()>(&["HSET", &head, "format", "2"]);
    fails(sale.reserve(Order::new("ann")).await, "Refused", "format");
    fails(sale.delete().await, "Refused", "format");
    server.query::<()>(&["DEL", &head]);
    fails(sale.create(Terms::new(2)).await, "Refused", "delete it first");
    assert!(sale.delete().await.unwrap() && sale.create(Terms::new(2)).await.unwrap());
}

#[tokio::test]
async fn the_documented_acl_is_enough() {
    let server = Server::start();
    let docs =
        [include_str!("../../../../docs/deployment.md"), include_str!("../../../../docs/sales.md")];
    let rules = docs.iter().flat_map(|doc| doc.lines());
    for rule in rules.filter(|it| it.starts_with("ACL SETUSER app") && !it.contains("+asking")) {
        server.query::<()>(&rule.split(' ').collect::<Vec<_>>());
    }
    let url = format!("redis://app:PASSWORD@{}?prefix=app:", server.address());
    let client = connect(&url).await;
    let (sale, ledger) = (sale(&client, Terms::new(2).hold(HOUR)).await, ledger(&client).await);
    let stream = str::from_utf8(sale.stream_key()).unwrap();
    let _ = sale.cancel(reserved(&sale, Order::new("ann")).await.id).await.unwrap();
    server.query::<()>(&["XGROUP", "CREATE", stream, "db", "0"]);
    server.query::<()>(&["XREADGROUP", "GROUP", "db", "me", "STREAMS", stream, ">"]);
    assert_eq!((counts(&sale).await, sale.trim(9).await.unwrap()), ([2, 0, 0], 0));
    assert_eq!((ledger.trim(1).await.unwrap(), balances(&ledger).await), (1, [100, 0]));
    assert_eq!(ledger.verify().await.unwrap().problems, [""; 0]);
    assert!(sale.delete().await.unwrap());
}
