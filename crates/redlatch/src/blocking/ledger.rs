//! Ledgers for threads.

use std::time::Duration;

use super::{Client, block_on};
use crate::ledger::{self, Account, Audit, Entry, Outcome, Posting};
use crate::{Page, Result};

/// A ledger, by name. Each method is described on [`ledger::Ledger`].
#[derive(Debug, Clone)]
pub struct Ledger {
    ledger: ledger::Ledger,
    client: crate::Client,
}

impl Client {
    /// See [`crate::Client::ledger`].
    pub fn ledger(&self, name: impl AsRef<[u8]>) -> Ledger {
        Ledger { ledger: self.0.ledger(name), client: self.0.clone() }
    }
}

impl Ledger {
    blocking! { ledger: ledger::Ledger;
        fn open(account: Account) -> bool;
        fn post(posting: Posting) -> Outcome;
        fn balance(account: impl AsRef<[u8]>) -> i64;
        fn journal(after: u64, count: usize) -> Page<Entry>;
        fn verify() -> Audit;
        fn trim(through: u64) -> u64;
        fn keep_ids(span: Duration) -> ();
        fn delete() -> bool;
    }

    /// See [`ledger::Ledger::stream_key`].
    pub fn stream_key(&self) -> &[u8] {
        self.ledger.stream_key()
    }
}
