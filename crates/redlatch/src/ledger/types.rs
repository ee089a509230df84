//! What a ledger is asked, and what it answers.

use std::time::SystemTime;

/// What an account is opened with.
#[derive(Debug, Clone)]
pub struct Account {
    pub(super) name: Vec<u8>,
    pub(super) balance: i64,
    pub(super) overdraft: i64,
}

impl Account {
    /// An empty account with no overdraft. Its name is from 1 to 1,024 bytes of any kind.
    pub fn new(name: impl AsRef<[u8]>) -> Self {
        Self { name: name.as_ref().into(), balance: 0, overdraft: 0 }
    }

    /// Sets the opening balance.
    #[must_use]
    pub fn balance(self, balance: i64) -> Self {
        Self { balance, ..self }
    }

    /// Lets the balance go this far below zero. With [`MAX_AMOUNT`](crate::MAX_AMOUNT) the account
    /// can stand for the world outside the ledger.
    #[must_use]
    pub fn overdraft(self, overdraft: i64) -> Self {
        Self { overdraft, ..self }
    }
}

/// Debits and credits that are made together or not at all.
///
/// It has from 2 to 100 legs, each on another account and of a positive amount, and its debits
/// equal its credits.
#[derive(Debug, Clone, Default)]
pub struct Posting {
    /// Each account with its amount as given, and whether that is a debit.
    pub(super) legs: Vec<(Vec<u8>, i64, bool)>,
    pub(super) id: Option<Vec<u8>>,
}

impl Posting {
    /// A posting with no legs yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The posting that moves `amount` from one account to another.
    pub fn transfer(from: impl AsRef<[u8]>, to: impl AsRef<[u8]>, amount: i64) -> Self {
        Self::new().debit(from, amount).credit(to, amount)
    }

    /// Takes `amount` from `account`.
    #[must_use]
    pub fn debit(mut self, account: impl AsRef<[u8]>, amount: i64) -> Self {
        self.legs.push((account.as_ref().into(), amount, true));
        self
    }

    /// Gives `amount` to `account`.
    #[must_use]
    pub fn credit(mut self, account: impl AsRef<[u8]>, amount: i64) -> Self {
        self.legs.push((account.as_ref().into(), amount, false));
        self
    }

    /// Names the posting, so that asking again, from any process, gives the first answer and has no
    /// further effect. Without it the library draws an id, which covers its own retries.
    #[must_use]
    pub fn id(self, id: impl AsRef<[u8]>) -> Self {
        Self { id: Some(id.as_ref().into()), ..self }
    }
}

/// The answer to a [`Posting`]. Only [`Posted`](Self::Posted) changes balances.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use = "the posting may have been refused"]
pub enum Outcome {
    /// Every leg was made.
    Posted {
        /// The number of its [`Entry`] in the journal.
        entry: u64,
    },
    /// An account would go below zero, or past its overdraft.
    InsufficientFunds {
        /// The first such account.
        account: Vec<u8>,
        /// What it had.
        balance: i64,
    },
    /// An account would have more than [`MAX_AMOUNT`](crate::MAX_AMOUNT).
    Overflow {
        /// The first such account.
        account: Vec<u8>,
        /// What it had.
        balance: i64,
    },
}

/// One change to a ledger.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its place in the journal, from 1.
    pub number: u64,
    /// When it was made, by the server's clock.
    pub time: SystemTime,
    /// The id of the request that made it.
    pub id: Vec<u8>,
    /// Whether it opened an account. Its one leg is then the opening balance.
    pub is_opening: bool,
    /// What each account gained. Except in an opening, they add up to zero.
    pub legs: Vec<Leg>,
}

/// One account's part in an [`Entry`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Leg {
    /// The account.
    pub account: Vec<u8>,
    /// Negative for a debit.
    pub amount: i64,
}

/// What replaying a journal against the balances found.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Audit {
    /// How many balances were compared.
    pub accounts: u64,
    /// How many entries were replayed.
    pub entries: u64,
    /// What is wrong, in words that are safe to print; empty if all agrees.
    pub problems: Vec<String>,
}
