//! A workload of orders and transfers. Clients write down each answer; at the end the sale and the
//! ledger are read back, and `check` compares the two.

pub mod books;
pub mod check;

use std::io::{self, Write};
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use redlatch::ledger::{self, Posting};
use redlatch::sale::{self, Ending, Order};
use redlatch::{Client, Error};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::check::RECOVERY_LIMIT;
use crate::client::SHARED_NAMES;
use crate::history::{self, Event};

/// The names of locks, so that they are in the slots that a cluster's faults strike.
const SALE: &str = SHARED_NAMES[0];
const LEDGER: &str = SHARED_NAMES[1];
const ACCOUNTS: u32 = 6;

/// What a client was told: that `fact` is in the books once, or that it never will be.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Answer {
    pub fact: String,
    pub stands: bool,
    pub at: u64,
}

fn note(fact: String, stands: bool) -> io::Result<()> {
    let answer = Answer { fact, stands, at: history::now() };
    io::stdout().write_all(history::line(&Event::Answer(answer)).as_bytes())
}

/// Asks until there is an answer, as a program that has its own ids would.
async fn settle<T>(ask: impl AsyncFn() -> Result<T, Error>) -> io::Result<Result<T, Error>> {
    let limit = Instant::now() + RECOVERY_LIMIT * 3;
    loop {
        match ask().await {
            Err(Error::Unavailable { .. } | Error::Unknown { .. } | Error::Refused { .. })
                if Instant::now() < limit => {}
            Err(missing @ Error::NotFound(_)) => return Ok(Err(missing)),
            outcome => return outcome.map(Ok).map_err(io::Error::other),
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// One task's orders and transfers, whose ids start with `name`.
pub async fn run(
    name: String,
    client: &Client,
    mut rng: StdRng,
    stopped: watch::Receiver<()>,
) -> io::Result<()> {
    for turn in (0..).take_while(|_| stopped.has_changed().is_ok()) {
        let id = format!("{name}:{turn}");
        match rng.random() {
            true => shop(client, &id, &mut rng).await?,
            false => pay(client, &id, &mut rng).await?,
        }
        sleep(Duration::from_millis(rng.random_range(0..20))).await;
    }
    Ok(())
}

async fn shop(client: &Client, id: &str, rng: &mut StdRng) -> io::Result<()> {
    let sale = client.sale(SALE);
    let order = Order::new(rng.random_range(0..500u32).to_string());
    let order = order.quantity(rng.random_range(1..3)).id(id);
    let outcome = settle(async || sale.reserve(order.clone()).await).await?;
    let is_reserved = matches!(outcome, Ok(sale::Outcome::Reserved(_)));
    note(format!("reserved {id}"), is_reserved)?;
    let ending = match rng.random_range(0..8) {
        _ if !is_reserved => {
            // So that a long run does not stay sold out.
            if rng.random_ratio(1, 4)
                && settle(async || sale.restock(1, Some(format!("+{id}").as_bytes())).await)
                    .await?
                    .is_ok()
            {
                note(format!("restocked +{id}"), true)?;
            }
            return Ok(());
        }
        0 => settle(async || sale.confirm(id).await).await?,
        1..4 => settle(async || sale.cancel(id).await).await?,
        _ => return Ok(()),
    };
    match ending {
        Ok(Ending::Confirmed) => note(format!("confirmed {id}"), true),
        Ok(Ending::Cancelled) => note(format!("cancelled {id}"), true),
        Ok(Ending::Expired) => note(format!("expired {id}"), true),
        // The reservation is gone, which the check of its own fact shows.
        Err(_) => Ok(()),
    }
}

async fn pay(client: &Client, id: &str, rng: &mut StdRng) -> io::Result<()> {
    let from = rng.random_range(0..ACCOUNTS);
    let to = (from + rng.random_range(1..ACCOUNTS)) % ACCOUNTS;
    let posting = Posting::transfer(from.to_string(), to.to_string(), rng.random_range(1..80));
    let (ledger, posting) = (client.ledger(LEDGER), posting.id(id));
    let outcome = settle(async || ledger.post(posting.clone()).await).await?;
    note(format!("posted {id}"), matches!(outcome, Ok(ledger::Outcome::Posted { .. })))
}
