//! Sells two tickets among four buyers, and takes each payment from a wallet.
//!
//! Every step carries the cart's id, so a crashed checkout can simply be run again.
//!
//! `cargo run -p redlatch --example checkout [URL]`

use std::time::Duration;

use redlatch::ledger::{self, Account, Ledger, Posting};
use redlatch::sale::{self, Ending, Order, Sale, Terms};
use redlatch::{Client, Result};

const PRICE: i64 = 2500;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).unwrap_or_else(|| "memory:".into());
    let client = Client::connect(url).await?;
    let (tickets, wallets) = (client.sale("tickets"), client.ledger("wallets"));
    tickets.create(Terms::new(2).hold(Duration::from_secs(600))).await?;
    wallets.open(Account::new("shop")).await?;

    for (buyer, funds) in [("alice", 9000), ("bob", 100), ("carol", 2500), ("dave", 9000)] {
        wallets.open(Account::new(buyer).balance(funds)).await?;
        let cart = format!("cart-of-{buyer}");
        println!("{buyer}: {}", checkout(&tickets, &wallets, buyer, &cart).await?);
    }
    println!("the shop has {}", wallets.balance("shop").await?);
    Ok(())
}

async fn checkout(tickets: &Sale, wallets: &Ledger, buyer: &str, cart: &str) -> Result<String> {
    match tickets.reserve(Order::new(buyer).id(cart)).await? {
        sale::Outcome::Reserved(_) => {}
        refusal => return Ok(format!("{refusal:?}")),
    }
    let payment = wallets.post(Posting::transfer(buyer, "shop", PRICE).id(cart)).await?;
    if !matches!(payment, ledger::Outcome::Posted { .. }) {
        return Ok(format!("cannot pay; {:?}", tickets.cancel(cart).await?));
    }
    let ending = tickets.confirm(cart).await?;
    if ending != Ending::Confirmed {
        // The hold ran out during the payment.
        let refund = Posting::transfer("shop", buyer, PRICE).id(format!("refund-{cart}"));
        return Ok(format!("{ending:?}; refund {:?}", wallets.post(refund).await?));
    }
    Ok("has a ticket".into())
}
