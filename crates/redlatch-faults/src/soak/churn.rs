//! A little of every feature, on names that never come back, so that whatever a call leaves behind
//! piles up. Faults make any of the calls fail, and the next round goes on regardless.

use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use redlatch::ledger::{Account, Posting};
use redlatch::sale::{Order, Terms};
use redlatch::{Client, Owner, Result, Script};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::client::TTL;

pub async fn run(
    task: String,
    url: &str,
    client: &Client,
    mut rng: StdRng,
    mut stopped: watch::Receiver<()>,
) {
    let (owner, script) =
        (Owner::new(), Script::new("touch", "redis.call('SET', KEYS[1], '', 'PX', 50)"));
    for turn in 0u64.. {
        let name = format!("churn:{task}:{turn}");
        let lock = |name: &str| client.lock(name).ttl(TTL).wait(TTL);
        let (kind, patience) = (rng.random_range(0..200), rng.random_range(0..3000));
        let round = async {
            match kind {
                0..40 => lock(&name).run(async |_| ()).await,
                40..60 => lock(&name).acquire().await.map(drop),
                60..80 => {
                    let readers = [lock(&name).shared(), lock(&name).shared()];
                    futures_util::future::try_join_all(readers.map(|it| it.acquire()))
                        .await
                        .map(drop)
                }
                80..95 => lock(&name).permits(2, 3).run(async |_| ()).await,
                95..115 => {
                    let names = (0..5).map(|part| format!("{name}:{part}"));
                    client.lock_all(names).ttl(TTL).wait(TTL).run(async |_| ()).await
                }
                115..140 => {
                    // A waiter that is cancelled at any point.
                    let _guard = lock(&name).acquire().await?;
                    let _ = timeout(Duration::from_micros(patience), lock(&name).acquire()).await;
                    Ok(())
                }
                140..155 => {
                    let outer = lock(&name).owner(&owner).acquire().await?;
                    lock(&name).owner(&owner).run(async |_| ()).await?;
                    lock(&name).resume(outer.detach()?).await?.extend(TTL).await
                }
                155..175 => client.eval(script.clone().atomic().call().key(&name)).await,
                175..185 => client.status(&name).await.map(drop),
                185..197 => trade(client, &format!("churn:{task}"), &name).await,
                197 => client.list("churn:*").await.map(drop),
                _ => {
                    Client::connect(url)
                        .await?
                        .lock(&name)
                        .ttl(TTL)
                        .wait(TTL)
                        .run(async |_| ())
                        .await
                }
            }
        };
        tokio::select! {
            _ = stopped.changed() => return,
            _ = async { (round.await, sleep(Duration::from_millis(25)).await) } => {}
        }
    }
}

/// A sale and a ledger from creation to deletion. What a fault leaves, the next round deletes.
async fn trade(client: &Client, name: &str, buyer: &str) -> Result<()> {
    let (sale, ledger) = (client.sale(name), client.ledger(name));
    let used = async {
        sale.create(Terms::new(5).hold(TTL)).await?;
        let _ = sale.reserve(Order::new(buyer).id(buyer)).await?;
        let _ = sale.confirm(buyer).await?;
        ledger.open(Account::new(buyer).balance(10)).await?;
        ledger.open(Account::new("shop")).await?;
        ledger.post(Posting::transfer(buyer, "shop", 10)).await.map(drop)
    };
    let used = used.await;
    sale.delete().await?;
    ledger.delete().await?;
    used
}
