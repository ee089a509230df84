//! A small shop that serves its metrics for Prometheus, with a slow wait and a lost lease to see.
//!
//! ```text
//! cargo run -p redlatch --example metrics
//! curl http://127.0.0.1:9588/metrics
//! ```
//!
//! It uses the backend in `REDLATCH_URL`, or else the embedded engine, until it is stopped.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::try_join_all;
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};
use redlatch::Client;
use redlatch::ledger::{Account, Posting};
use redlatch::metrics::{BATCH_BUCKETS, SECONDS_BUCKETS};
use redlatch::sale::{Order, Terms};
use tokio::time::sleep;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::var("REDLATCH_URL").unwrap_or("memory:".into());
    serve(&url, "127.0.0.1:9588".parse()?).await
}

pub async fn serve(url: &str, address: SocketAddr) -> Result<(), Box<dyn Error>> {
    PrometheusBuilder::new()
        .with_http_listener(address)
        .set_buckets_for_metric(Matcher::Suffix("_seconds".into()), SECONDS_BUCKETS)?
        .set_buckets_for_metric(Matcher::Full("redlatch_batch_size".into()), BATCH_BUCKETS)?
        .install()?;

    let client = Client::connect(url).await?;
    let reports = try_join_all((0..3).map(|_| report(&client)));
    tokio::try_join!(sell(&client), reports, hang(&client))?;
    Ok(())
}

async fn sell(client: &Client) -> redlatch::Result<()> {
    let (sale, ledger) = (client.sale("example:shoes"), client.ledger("example:wallets"));
    sale.create(Terms::new(1000)).await?;
    ledger.open(Account::new("customers").balance(100_000)).await?;
    ledger.open(Account::new("shop")).await?;
    for order in 0u64.. {
        let guard = client.lock(format!("example:order:{order}")).acquire().await?;
        let _ = sale.reserve(Order::new(format!("buyer-{}", order / 2))).await?;
        let _ = ledger.post(Posting::transfer("customers", "shop", 50)).await?;
        guard.release().await?;
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

/// Three of these take turns, so each waits for longer than it should.
async fn report(client: &Client) -> redlatch::Result<()> {
    loop {
        let lock = client.lock("example:report:daily").label("reporter");
        lock.run(async |_| sleep(Duration::from_millis(700)).await).await?;
    }
}

async fn hang(client: &Client) -> redlatch::Result<()> {
    loop {
        let lock = client.lock("example:import:feed").max_hold(Duration::from_secs(4));
        if let Err(error) = lock.run(|_| std::future::pending::<()>()).await {
            eprintln!("{error}");
        }
        sleep(Duration::from_secs(1)).await;
    }
}
