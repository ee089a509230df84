//! Scripts, sales and ledgers.
//!
//! The cases of `sales`, `ledgers` and `scripts` run on every backend. The other modules need a
//! server or a proxy of their own.

mod ledgers;
mod replies;
mod rollback;
mod sales;
mod scripts;
mod servers;
mod storage;
mod support;

use redlatch_testkit::Server;
use redlatch_testkit::cluster::Cluster;
use redlatch_testkit::sentinel::Sentinels;

async fn conforms(url: &str) {
    support::check(url, &[sales::CASES, ledgers::CASES, scripts::CASES].concat()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_server_conforms() {
    conforms(&Server::start().url()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sentinel_conforms() {
    conforms(&Sentinels::start().url()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_conforms() {
    conforms(&Cluster::start(3, 0).url()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_local_file_conforms() {
    let dir = tempfile::tempdir().unwrap();
    conforms(&format!("local:{}", dir.path().join("store.db").display())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_conforms() {
    conforms("memory:").await;
}

#[test]
fn threads_use_the_same_features_without_a_runtime() {
    use redlatch::ledger::{Account, Posting};
    use redlatch::sale::{Order, Outcome, Terms};

    let client = redlatch::blocking::Client::connect("memory:").unwrap();
    let (sale, ledger) = (client.sale("s"), client.ledger("l"));
    sale.create(Terms::new(3)).unwrap();
    ledger.open(Account::new("buyers").balance(100)).unwrap();
    ledger.open(Account::new("shop")).unwrap();
    std::thread::scope(|scope| {
        for buyer in 0..8u8 {
            let (sale, ledger) = (&sale, &ledger);
            scope.spawn(move || {
                if let Outcome::Reserved(it) = sale.reserve(Order::new([buyer])).unwrap() {
                    let _ = ledger.post(Posting::transfer("buyers", "shop", 5).id(it.id)).unwrap();
                }
            });
        }
    });
    assert_eq!((sale.status().unwrap().reserved, ledger.balance("shop").unwrap()), (3, 15));
    let script = redlatch::Script::new("double", "return 2 * ARGV[1]");
    assert_eq!(client.eval::<i64>(script.call().arg(21)).unwrap(), 42);
}
