//! Ledgers: debit, credit and journal entry happen together or not at all.
//!
//! Amounts are integers in minor units, such as cents.
//!
//! ```
//! use redlatch::ledger::{Account, Outcome, Posting};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> redlatch::Result<()> {
//! let client = redlatch::Client::connect("memory:").await?;
//! let ledger = client.ledger("wallets");
//! ledger.open(Account::new("alice").balance(1000)).await?;
//! ledger.open(Account::new("bob")).await?;
//!
//! let outcome = ledger.post(Posting::transfer("alice", "bob", 250).id("invoice-7")).await?;
//! assert!(matches!(outcome, Outcome::Posted { .. }));
//! assert_eq!(ledger.balance("bob").await?, 250);
//! # Ok(()) }
//! ```

mod audit;
mod change;
mod types;

use std::sync::Arc;
use std::time::Duration;

use self::change::Change;
pub use self::types::{Account, Audit, Entry, Leg, Outcome, Posting};
use crate::backend::lua;
use crate::error::{Error, Result, printable};
use crate::store::{Answer, Kind, Store, Word};
use crate::{Client, Page, keys};

static LEDGER: Kind = Kind {
    noun: "ledger",
    metric: "redlatch_ledger_calls_total",
    keys: [
        "ledger",
        "ledger-journal",
        "ledger-ids0",
        "ledger-ids1",
        "ledger-balances",
        "ledger-overdrafts",
        "ledger-trimmed",
    ],
};

/// A ledger, by name. Concurrent calls on one client travel in batches.
///
/// # Errors
///
/// A lack of funds is an outcome, not an error. Each method can fail with:
///
/// - [`Error::NotFound`] if there is no such ledger or account.
/// - [`Error::Invalid`] for an argument out of range, or an id first used with other arguments.
/// - [`Error::Unavailable`] or [`Error::Refused`]; nothing changed.
/// - [`Error::Unknown`] if a change may have been made. Repeat the call with the id in the error.
///
/// # Cancel safety
///
/// A posting whose future is dropped is made wholly or not at all. To find out which, give it an id
/// of your own, and repeat it.
#[derive(Debug, Clone)]
pub struct Ledger(Store);

impl Client {
    /// The ledger called `name`: from 1 to 1,024 bytes of any kind. It does no I/O.
    pub fn ledger(&self, name: impl AsRef<[u8]>) -> Ledger {
        Ledger(Store::new(self, &LEDGER, name.as_ref()))
    }
}

impl Ledger {
    /// Opens an account, and creates the ledger if it is the first. If the account exists, this
    /// says `false` and leaves it as it is.
    ///
    /// # Errors
    ///
    /// [`Error::Refused`] for a new ledger on a server that could lose it, unless the client
    /// [accepts](crate::Accept::DataLoss) that.
    pub async fn open(&self, account: Account) -> Result<bool> {
        let change = Arc::new(Change::opening(&self.0, account)?);
        let apply = || async {
            self.0.apply(&change).await.map_err(|mut error| {
                // It is safe to repeat as it is.
                if let Error::Unknown { id, .. } = &mut error {
                    *id = None;
                }
                error
            })
        };
        let mut answer = apply().await?;
        if answer.word == Word::Missing {
            self.0.create(&[], &[]).await?;
            answer = apply().await?;
        }
        match answer.word {
            Word::Done => Ok(true),
            Word::Exists => Ok(false),
            _ => Err(self.0.refusal(answer)),
        }
    }

    #[cfg(feature = "internal")]
    pub(crate) async fn overdraft(&self, account: &[u8]) -> Result<i64> {
        self.0
            .read(lua!("ledger/overdraft", "store"), &[account])
            .await
            .map(|(overdraft,)| overdraft)
    }

    /// Makes all of a posting's legs and its journal entry, or says why not.
    ///
    /// An id that was seen before gets its first answer, even if that was a refusal and the funds
    /// have since arrived.
    pub async fn post(&self, posting: Posting) -> Result<Outcome> {
        let change = Arc::new(Change::posting(&self.0, posting)?);
        let answer @ Answer { word, number, balance } = self.0.apply(&change).await?;
        if word == Word::Done {
            return Ok(Outcome::Posted { entry: number });
        }
        let leg = change.legs.get((number as usize).wrapping_sub(1));
        let account = leg.ok_or_else(|| self.0.refusal(answer))?.account.clone();
        match word {
            Word::Short => Ok(Outcome::InsufficientFunds { account, balance }),
            Word::Overflow => Ok(Outcome::Overflow { account, balance }),
            Word::Unknown => Err(self.no_account(&account, "")),
            Word::WasUnknown => Err(self.no_account(&account, " as of this id's first use")),
            Word::Damaged => Err(self.bad_balance(&account)),
            _ => Err(self.0.refusal(answer)),
        }
    }

    /// An account's balance.
    pub async fn balance(&self, account: impl AsRef<[u8]>) -> Result<i64> {
        let account = account.as_ref();
        keys::check_name("an account's name", account)?;
        let (balance,): (Option<Vec<u8>>,) =
            self.0.read(lua!("ledger/balance", "store"), &[account]).await?;
        let balance = balance.ok_or_else(|| self.no_account(account, ""))?;
        String::from_utf8_lossy(&balance).parse().map_err(|_| self.bad_balance(account))
    }

    /// Up to `count` entries, at most 1,000, after the one numbered `after`. Start from 0.
    pub async fn journal(&self, after: u64, count: usize) -> Result<Page<Entry>> {
        Ok(self.0.page(after, count, change::entry).await?.0)
    }

    /// Replays the journal and compares the result with every balance. Postings may go on
    /// meanwhile. It holds each account's name in memory.
    pub async fn verify(&self) -> Result<Audit> {
        audit::audit(&self.0).await
    }

    /// The key of the journal's stream, for a consumer group.
    pub fn stream_key(&self) -> &[u8] {
        self.0.log_key()
    }

    /// Drops the entries up to the one numbered `through`; nothing else ever drops any. Their sums
    /// are kept for [`verify`](Self::verify). It stops before an entry that a consumer group has
    /// not acknowledged, and gives the last number dropped.
    pub async fn trim(&self, through: u64) -> Result<u64> {
        self.0.trim(lua!("ledger/trim", "store", "trim"), through).await
    }

    /// Sets the least time for which an id is remembered; 24 hours by default.
    pub async fn keep_ids(&self, span: Duration) -> Result<()> {
        self.0.keep_ids(span).await
    }

    /// Deletes the ledger with its accounts, ids and journal, and says whether it existed.
    pub async fn delete(&self) -> Result<bool> {
        self.0.delete().await
    }

    fn no_account(&self, account: &[u8], when: &str) -> Error {
        Error::NotFound(format!("account \"{}\" in {}{when}", printable(account), self.0.title()))
    }

    fn bad_balance(&self, account: &[u8]) -> Error {
        let account = printable(account);
        self.0.damaged(format_args!("has a balance for \"{account}\" that Redlatch did not write"))
    }
}
