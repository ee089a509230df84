//! Opens the sale and the ledger before a run, and reads them back after it.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use redlatch::blocking::Client;
use redlatch::internal::printable;
use redlatch::ledger::Account;
use redlatch::sale::{EventKind, Terms};
use redlatch::{Accept, Config, Result};
use serde::{Deserialize, Serialize};

use super::{ACCOUNTS, LEDGER, SALE};

pub const PER_BUYER: i64 = 3;
pub const MONEY: i64 = 100 * ACCOUNTS as i64;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Books {
    /// One for each event and journal entry.
    pub facts: Vec<String>,
    /// The units that the events put on sale.
    pub stock: i64,
    /// The units of each buyer, by the events.
    pub bought: BTreeMap<String, i64>,
    /// The sale's own counts of units that are available, and that are not.
    pub counts: (i64, i64),
    pub balances: Vec<i64>,
    pub audit: Vec<String>,
}

fn with<T>(url: &str, work: impl FnOnce(Client) -> Result<T>) -> io::Result<T> {
    let connect = |config: Config| {
        Client::connect(config.accept(Accept::DataLoss).timeout(Duration::from_secs(30)))
    };
    url.parse().and_then(connect).and_then(work).map_err(io::Error::other)
}

pub fn open(url: &str) -> io::Result<()> {
    with(url, |client| {
        let terms = Terms::new(40).per_buyer(PER_BUYER as u64).hold(Duration::from_millis(400));
        client.sale(SALE).create(terms)?;
        let account = |number: u32| Account::new(number.to_string()).balance(100);
        (0..ACCOUNTS).try_for_each(|it| client.ledger(LEDGER).open(account(it)).map(drop))
    })
}

pub fn read(url: &str) -> io::Result<Books> {
    with(url, |client| {
        let (sale, ledger, mut books) =
            (client.sale(SALE), client.ledger(LEDGER), Books::default());
        // It returns the holds that are due. Nothing that follows changes the sale.
        let status = sale.status()?;
        books.counts = (status.available as i64, (status.reserved + status.confirmed) as i64);
        let mut after = 0;
        while let events @ [.., last] = &sale.events(after, 1000)?.items[..] {
            after = last.number;
            for event in events {
                books.facts.push(format!("{} {}", event.kind.as_str(), printable(&event.id)));
                let (units, bought) = (
                    event.quantity as i64,
                    books.bought.entry(printable(&event.buyer)).or_default(),
                );
                match event.kind {
                    EventKind::Created | EventKind::Restocked => books.stock += units,
                    EventKind::Reserved => *bought += units,
                    EventKind::Cancelled | EventKind::Expired => *bought -= units,
                    EventKind::Confirmed => {}
                }
            }
        }
        after = 0;
        while let entries @ [.., last] = &ledger.journal(after, 1000)?.items[..] {
            after = last.number;
            books.facts.extend(entries.iter().map(|it| format!("posted {}", printable(&it.id))));
        }
        let balances = (0..ACCOUNTS).map(|number| ledger.balance(number.to_string()));
        (books.balances, books.audit) =
            (balances.collect::<Result<_>>()?, ledger.verify()?.problems);
        Ok(books)
    })
}
