//! `Redlatch\Ledger`. A refused posting is an exception, as a refused order is.

use std::rc::Rc;
use std::time::Duration;

use ext_php_rs::flags::ConstantFlags;
use ext_php_rs::php_class;
use redlatch::blocking;
use redlatch::internal::printable;
use redlatch::ledger::{self, Account, Posting};

use crate::engine::{self, Amounts, Bytes, Outcome, Record, methods, raise, records, unix_time};
use crate::options::maybe;
use crate::pool::Link;

#[php_class]
#[php(name = "Redlatch\\Ledger")]
pub struct Ledger {
    pub link: Rc<Link>,
    pub name: Bytes,
}

records! {
    JournalPage { entries: Vec<Entry>, last: u64, trimmed: u64 }
    Entry { number: u64, time: f64, id: Bytes, is_opening: bool, legs: Vec<Leg> }
    Leg { account: Bytes, amount: i64 }
    Audit { accounts: u64, entries: u64, problems: Vec<String> }

    InsufficientFundsException extends "Redlatch\\RedlatchException" { account: Bytes, balance: i64 }
    BalanceOverflowException extends "Redlatch\\RedlatchException" { account: Bytes, balance: i64 }
}

pub fn declare() -> ext_php_rs::error::Result<()> {
    JournalPage::declare()?;
    Entry::declare()?;
    Leg::declare()?;
    Audit::declare()?;
    InsufficientFundsException::declare()?;
    BalanceOverflowException::declare()?;
    engine::declare::<Ledger>(|class| {
        let most = class.constant("MAX_AMOUNT", redlatch::MAX_AMOUNT, &[], ConstantFlags::Public);
        methods! { most.expect("it fits an integer"), Ledger;
            open(self, account, balance = 0, overdraft = 0);
            transfer(self, from, to, amount, id = null);
            post(self, debits, credits, id = null);
            balance(self, account);
            journal(self, after = 0, count = 1000);
            verify(self);
            trim(self, through);
            keep_ids(self, seconds);
            stream_key(self);
            delete(self);
        }
    })
}

impl Ledger {
    fn ledger(&self) -> Outcome<blocking::Ledger> {
        Ok(self.link.client()?.ledger(&self.name))
    }

    fn open(&self, account: Bytes, balance: i64, overdraft: i64) -> Outcome<bool> {
        Ok(self.ledger()?.open(Account::new(account).balance(balance).overdraft(overdraft))?)
    }

    fn transfer(&self, from: Bytes, to: Bytes, amount: i64, id: Option<Bytes>) -> Outcome<u64> {
        self.post(Amounts(vec![(from, amount)]), Amounts(vec![(to, amount)]), id)
    }

    fn post(&self, debits: Amounts, credits: Amounts, id: Option<Bytes>) -> Outcome<u64> {
        let mut posting = maybe(Posting::new(), id, Posting::id);
        for (account, amount) in debits.0 {
            posting = posting.debit(account, amount);
        }
        for (account, amount) in credits.0 {
            posting = posting.credit(account, amount);
        }
        let about = |account: &[u8], what| format!("account \"{}\" {what}", printable(account));
        Err(match self.ledger()?.post(posting)? {
            ledger::Outcome::Posted { entry } => return Ok(entry),
            ledger::Outcome::InsufficientFunds { account, balance } => {
                let message = about(&account, "has too little for this posting");
                raise(InsufficientFundsException { account: Bytes(account), balance }, message)
            }
            ledger::Outcome::Overflow { account, balance } => {
                let message = about(&account, "would have more than the largest balance");
                raise(BalanceOverflowException { account: Bytes(account), balance }, message)
            }
        })
    }

    fn balance(&self, account: Bytes) -> Outcome<i64> {
        Ok(self.ledger()?.balance(account)?)
    }

    fn journal(&self, after: u64, count: usize) -> Outcome<JournalPage> {
        let redlatch::Page { items, last, trimmed, .. } = self.ledger()?.journal(after, count)?;
        let leg = |leg: ledger::Leg| Leg { account: Bytes(leg.account), amount: leg.amount };
        let entry = |entry: ledger::Entry| Entry {
            number: entry.number,
            time: unix_time(entry.time),
            id: Bytes(entry.id),
            is_opening: entry.is_opening,
            legs: entry.legs.into_iter().map(leg).collect(),
        };
        Ok(JournalPage { entries: items.into_iter().map(entry).collect(), last, trimmed })
    }

    fn verify(&self) -> Outcome<Audit> {
        let ledger::Audit { accounts, entries, problems, .. } = self.ledger()?.verify()?;
        Ok(Audit { accounts, entries, problems })
    }

    fn trim(&self, through: u64) -> Outcome<u64> {
        Ok(self.ledger()?.trim(through)?)
    }

    fn keep_ids(&self, seconds: Duration) -> Outcome<()> {
        Ok(self.ledger()?.keep_ids(seconds)?)
    }

    fn stream_key(&self) -> Outcome<Bytes> {
        Ok(self.ledger()?.stream_key().into())
    }

    fn delete(&self) -> Outcome<bool> {
        Ok(self.ledger()?.delete()?)
    }
}
