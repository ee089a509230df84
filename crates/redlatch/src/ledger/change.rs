//! The members of `lua/ledger/apply.lua`, and the entries that they leave.

use std::sync::Arc;

use super::types::{Account, Entry, Leg, Posting};
use crate::backend::{Lua, Words, lua};
use crate::error::{Error, Result, printable};
use crate::keys::check_name;
use crate::store::{Id, Operation, Record, Store, check_number};

const MAX_LEGS: usize = 100;

/// A request that has been checked.
pub(super) struct Change {
    id: Id,
    pub legs: Vec<Leg>,
    /// Set for an opening, whose one leg is its balance.
    overdraft: Option<i64>,
}

impl Change {
    pub fn opening(store: &Store, account: Account) -> Result<Self> {
        let Account { name, balance, overdraft } = account;
        check_name("an account's name", &name)?;
        check_number("an overdraft", overdraft, 0)?;
        check_number("an opening balance", balance, -overdraft)?;
        let legs = vec![Leg { account: name, amount: balance }];
        Ok(Self { id: store.id(None)?, legs, overdraft: Some(overdraft) })
    }

    pub fn posting(store: &Store, posting: Posting) -> Result<Self> {
        let count = posting.legs.len();
        if !(2..=MAX_LEGS).contains(&count) {
            let problem = format!("a posting has from 2 to {MAX_LEGS} legs, not {count}");
            return Err(Error::Invalid(problem));
        }
        let mut legs: Vec<Leg> = Vec::with_capacity(count);
        for (account, amount, is_debit) in posting.legs {
            check_name("an account's name", &account)?;
            check_number("an amount", amount, 1)?;
            if legs.iter().any(|leg| leg.account == account) {
                let account = printable(&account);
                return Err(Error::Invalid(format!(
                    "the same account, \"{account}\", cannot appear twice in a transfer or posting"
                )));
            }
            legs.push(Leg { account, amount: if is_debit { -amount } else { amount } });
        }
        match legs.iter().map(|leg| leg.amount).sum::<i64>() {
            0 => Ok(Self { id: store.id(posting.id)?, legs, overdraft: None }),
            sum => Err(Error::Invalid(format!(
                "a posting's debits must equal its credits, but they differ by {}",
                sum.abs()
            ))),
        }
    }

    /// A verb's letter, and 54 bits by which a reused id is told from a retry.
    fn print(&self, verb: u8) -> [u8; 10] {
        let mut hash = sha1_smol::Sha1::new();
        for leg in &self.legs {
            hash.update(&(leg.account.len() as u16).to_be_bytes());
            hash.update(&leg.account);
            hash.update(&leg.amount.to_be_bytes());
        }
        let mut print = [verb; 10];
        for (letter, byte) in print[1..].iter_mut().zip(hash.digest().bytes()) {
            *letter = b'?' + byte % 64;
        }
        print
    }
}

impl Operation for Change {
    fn script() -> Arc<Lua> {
        lua!("ledger/apply", "store")
    }

    fn call(&self) -> Option<&'static str> {
        self.overdraft.is_none().then_some("post")
    }

    fn id(&self) -> &Id {
        &self.id
    }

    fn write(&self, _unique: bool, args: &mut Words) {
        match (&self.legs[..], self.overdraft) {
            ([leg], Some(overdraft)) => {
                args.push(self.print(b'o')).push(self.id.bytes()).push(&leg.account);
                args.push_number(leg.amount).push_number(overdraft);
            }
            ([from, to], _) if to.amount > 0 => {
                args.push(self.print(b't')).push(self.id.bytes());
                args.push(&from.account).push(&to.account).push_number(to.amount);
            }
            (legs, _) => {
                args.push(self.print(b'p')).push(self.id.bytes()).push_number(legs.len());
                for leg in legs {
                    args.push(&leg.account).push_number(leg.amount);
                }
            }
        }
    }
}

pub(super) fn entry(mut record: Record) -> Option<Entry> {
    let id = record.bytes()?;
    let is_opening = record.peek()? == b"open";
    let mut legs = Vec::with_capacity(2);
    if record.peek()? == b"from" {
        let (from, to, amount) = (record.bytes()?, record.bytes()?, record.parse::<i64>()?);
        legs.push(Leg { account: from, amount: amount.checked_neg()? });
        legs.push(Leg { account: to, amount });
    }
    while record.peek().is_some_and(|field| field != b"overdraft") {
        legs.push(Leg { account: record.bytes()?, amount: record.parse()? });
    }
    Some(Entry { number: record.number, time: record.time, id, is_opening, legs })
}
