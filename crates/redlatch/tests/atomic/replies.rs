//! Requests and replies that are lost or late.

use std::time::Duration;

use redlatch::ledger::{Outcome, Posting};
use redlatch::sale::{Order, Terms};
use redlatch::{Client, Error, Script};
use redlatch_testkit::{Match, Proxy, Rule, Server, replica};

use crate::ledgers::posted;
use crate::scripts::get;
use crate::support::{balances, config, connect, counts, fails, ledger, reserved, sale, until};

struct Stage {
    server: Server,
    proxy: Proxy,
    client: Client,
}

async fn stage() -> Stage {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    Stage { client: connect(&proxy.url()).await, server, proxy }
}

impl Stage {
    /// Holds the first request with `part` back, so that `call` is answered by a retry.
    /// The rule then lands the original.
    async fn overtaken<T>(
        &self,
        part: impl Into<Match>,
        call: impl Future<Output = T>,
    ) -> (T, Rule) {
        let original = self.proxy.hold_request(part);
        let outcome = call.await;
        assert!(original.has_fired());
        (outcome, original)
    }

    /// A client that tries again after a second.
    async fn hasty(&self) -> Client {
        Client::connect(config(&self.proxy.url()).timeout(Duration::from_secs(3))).await.unwrap()
    }
}

#[tokio::test]
async fn a_lost_reply_is_settled_by_a_retry_with_one_effect() {
    let Stage { server: _server, proxy, client } = stage().await;
    let create = proxy.cut_at_reply(
        Match::script("store/create")
            .and(Match::when(|it| it.get(12).is_some_and(|it| it != b"0"))),
    );
    let (sale, ledger) = (sale(&client, Terms::new(5).per_buyer(5)).await, ledger(&client).await);
    reserved(&sale, Order::new("first")).await;

    let reserve = proxy.cut_at_reply("ann");
    reserved(&sale, Order::new("ann")).await;
    let restock = proxy.cut_at_reply("restock 2");
    assert_eq!(sale.restock(2, None).await.unwrap(), 7);
    let post = proxy.cut_at_reply(Match::when(|words| words.last() == Some(&&b"7"[..])));
    assert_eq!(posted(&ledger, Posting::transfer("a", "b", 7)).await, 3);

    assert!([create, reserve, restock, post].iter().all(Rule::has_fired));
    assert_eq!((counts(&sale).await, balances(&ledger).await), ([5, 2, 0], [93, 7]));
}

#[tokio::test]
async fn a_refused_transfers_late_original_is_still_refused_after_a_deposit() {
    let stage = stage().await;
    let ledger = ledger(&stage.hasty().await).await;
    let amount = Match::when(|words| words.last() == Some(&&b"42"[..]));
    let (outcome, original) =
        stage.overtaken(amount, ledger.post(Posting::transfer("b", "a", 42))).await;
    assert!(matches!(outcome.unwrap(), Outcome::InsufficientFunds { .. }));
    posted(&ledger, Posting::transfer("a", "b", 50)).await;
    original.land();
    assert_eq!(balances(&ledger).await, [50, 50]);
}

#[tokio::test]
async fn a_late_order_takes_nothing_after_a_restock_or_from_a_new_sale() {
    let stage = stage().await;
    let first = sale(&stage.hasty().await, Terms::new(0)).await;
    first.restock(1, None).await.unwrap();
    let (_, won) = stage.overtaken("ann", reserved(&first, Order::new("ann"))).await;
    let (outcome, refused) = stage.overtaken("bob", first.reserve(Order::new("bob"))).await;
    assert!(matches!(outcome.unwrap(), redlatch::sale::Outcome::SoldOut { .. }));
    first.restock(1, None).await.unwrap();
    refused.land();
    assert_eq!(counts(&first).await, [1, 1, 0]);

    let strict = Match::script("store/delete").and(Match::when(|it| it.last() != Some(&&b"0"[..])));
    let (deleted, delete) = stage.overtaken(strict, first.delete()).await;
    assert!(deleted.unwrap());
    let second = sale(&stage.client, Terms::new(3)).await;
    won.land();
    delete.land();
    assert_eq!(counts(&second).await, [3, 0, 0]);
}

#[tokio::test]
async fn an_unknown_outcome_gives_the_id_that_settles_it() {
    let Stage { server: _server, proxy, client } = stage().await;
    let patient = ledger(&client).await;
    let hasty =
        Client::connect(config(&proxy.url()).timeout(Duration::from_secs(2))).await.unwrap();
    let hasty = hasty.ledger("}cash{");
    posted(&hasty, Posting::transfer("a", "b", 1)).await;

    let lost = proxy.drop_reply(Match::when(|words| words.last() == Some(&&b"9"[..])));
    let outage = async {
        until("the transfer has run", || async { lost.has_fired() }).await;
        proxy.refuse();
    };
    let error = tokio::join!(hasty.post(Posting::transfer("a", "b", 9)), outage).0.unwrap_err();
    let Error::Unknown { id: Some(id), .. } = &error else { panic!("{error:?}") };
    assert!(error.to_string().contains(str::from_utf8(id).unwrap()), "{error}");
    proxy.heal();
    assert_eq!(posted(&patient, Posting::transfer("a", "b", 9).id(id)).await, 4);
    assert_eq!(balances(&patient).await, [90, 10]);
}

#[tokio::test]
async fn a_retry_does_not_count_until_a_replica_has_the_first_attempt() {
    let primary = Server::start();
    let replica = replica::start(&primary);
    let direct = ledger(&connect(&format!("{}?replicas=0", primary.url())).await).await;
    let posting = Posting::transfer("a", "b", 1).id("1");
    replica.freeze();
    posted(&direct, posting.clone()).await;
    // A new connection has no write of its own for WAIT to cover, unless the replay makes one.
    let strict = config(&primary.url()).replicas(1).timeout(Duration::from_secs(1));
    let strict = Client::connect(strict).await.unwrap().ledger("}cash{");
    fails(strict.post(posting).await, "Unknown", "repeat it with the id \"1\"");
}

#[tokio::test]
async fn a_script_is_sent_again_after_a_lost_reply_only_if_it_is_repeatable() {
    let Stage { server: _server, proxy, client } = stage().await;
    let count = Script::new("count", "return redis.call('INCR', KEYS[1])");
    client.preload(&count).await.unwrap();
    proxy.cut_at_reply("counter");
    fails(client.eval::<u8>(count.call().key("counter")).await, "Unknown", "may or may not");
    assert_eq!(get(&client, "counter").await.unwrap(), "1");
    proxy.cut_at_reply("counter");
    assert_eq!(client.eval::<u8>(count.repeatable().call().key("counter")).await.unwrap(), 3);
}
