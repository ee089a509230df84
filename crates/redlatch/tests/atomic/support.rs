//! What the cases share.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use redlatch::ledger::{Account, Ledger};
use redlatch::sale::{Order, Outcome, Reservation, Sale, Terms};
use redlatch::{Accept, Client, Config, Result};
use redlatch_testkit::{PATIENCE, Server};

pub type Case = (&'static str, fn(Client) -> BoxFuture<'static, ()>);

/// Defines async functions of a client, and lists them in `CASES`.
macro_rules! cases {
    ($(async fn $name:ident($client:ident: Client) $body:block)*) => {
        $(async fn $name($client: Client) $body)*
        pub const CASES: &[crate::support::Case] =
            &[$((stringify!($name), |client| Box::pin($name(client)))),*];
    };
}
pub(crate) use cases;

/// For a server that has just started and keeps nothing, on a machine that may be loaded.
pub fn config(url: &str) -> Config {
    let config: Config = url.parse().unwrap();
    config.grace(Duration::ZERO).accept(Accept::DataLoss).timeout(PATIENCE * 2)
}

pub async fn connect(url: &str) -> Client {
    Client::connect(config(url)).await.unwrap()
}

/// Runs the cases side by side, each under a prefix of its own.
pub async fn check(url: &str, cases: &[Case]) {
    let mut tasks = Vec::new();
    for (number, (name, case)) in cases.iter().enumerate() {
        let client = Client::connect(config(url).prefix(format!("{number}:"))).await.unwrap();
        tasks.push((*name, tokio::spawn(case(client))));
    }
    let mut failed = Vec::<&str>::new();
    for (name, task) in tasks {
        failed.extend(task.await.err().map(|_| name));
    }
    assert!(failed.is_empty(), "these failed: {failed:#?}");
}

pub async fn sale(client: &Client, terms: Terms) -> Sale {
    let sale = client.sale("}shoes{");
    assert!(sale.create(terms).await.unwrap());
    sale
}

pub async fn reserved(sale: &Sale, order: Order) -> Reservation {
    match sale.reserve(order).await.unwrap() {
        Outcome::Reserved(reservation) => reservation,
        refusal => panic!("{refusal:?}"),
    }
}

/// Available, reserved and confirmed.
pub async fn counts(sale: &Sale) -> [u64; 3] {
    let status = sale.status().await.unwrap();
    [status.available, status.reserved, status.confirmed]
}

/// A ledger in which `a` has 100 and `b` nothing.
pub async fn ledger(client: &Client) -> Ledger {
    let ledger = client.ledger("}cash{");
    assert!(ledger.open(Account::new("a").balance(100)).await.unwrap());
    assert!(ledger.open(Account::new("b")).await.unwrap());
    ledger
}

pub async fn balances(ledger: &Ledger) -> [i64; 2] {
    [ledger.balance("a").await.unwrap(), ledger.balance("b").await.unwrap()]
}

/// Asserts that the error is this variant, and that its message has `words`.
#[track_caller]
pub fn fails<T: Debug>(result: Result<T>, variant: &str, words: &str) {
    let error = result.unwrap_err();
    assert!(format!("{error:?}").starts_with(variant), "{error:?}");
    assert!(error.to_string().contains(words), "{error}");
}

pub async fn until<F: Future<Output = bool>>(what: &str, condition: impl Fn() -> F) {
    let start = Instant::now();
    while !condition().await {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// The key of this kind, such as `ledger-balances`, of the server's only sale or ledger.
pub fn key(server: &Server, kind: &str) -> String {
    let keys: Vec<String> = server.query(&["KEYS", &format!("*}}:{kind}:*")]);
    keys.into_iter().next().unwrap()
}
