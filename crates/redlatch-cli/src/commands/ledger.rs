//! `redlatch ledger`: accounts and transfers.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use redlatch::MAX_AMOUNT;
use redlatch::internal::{self, printable};
use redlatch::ledger::{self, Account, Entry, Leg, Posting};
use serde_json::{Value, json};

use crate::backend::Backend;
use crate::books::{Format, Range, bytes, count, integer, timestamp};
use crate::exit::{Exit, Outcome};
use crate::view::with_bytes;

#[derive(clap::Args)]
pub struct Ledger {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Open an account; one that exists is left as it is
    #[command(allow_negative_numbers = true)]
    Open {
        ledger: OsString,
        account: OsString,
        /// The opening balance, in minor units such as cents [default: 0]
        #[arg(long, value_name = "N", value_parser = integer)]
        balance: Option<i64>,
        /// How far below zero it may go: a number, or "unlimited" [default: 0]
        #[arg(long, value_name = "N", value_parser = overdraft)]
        overdraft: Option<i64>,
    },
    /// Move an amount, and print the number of its journal entry
    #[command(allow_negative_numbers = true)]
    Transfer {
        ledger: OsString,
        from: OsString,
        to: OsString,
        /// In minor units, such as cents
        #[arg(value_parser = integer)]
        amount: i64,
        /// Makes a repeat give the first answer and have no further effect
        #[arg(long)]
        id: Option<OsString>,
    },
    /// Make several debits and credits together, and print the number of their journal entry
    #[command(allow_negative_numbers = true)]
    Post {
        ledger: OsString,
        /// Each account, then what it gains: negative for a debit
        #[arg(value_name = "ACCOUNT AMOUNT", required = true)]
        legs: Vec<OsString>,
        /// Makes a repeat give the first answer and have no further effect
        #[arg(long)]
        id: Option<OsString>,
    },
    /// Print an account's balance
    Balance { ledger: OsString, account: OsString },
    /// List the entries: number, time, kind, id, and each account with what it gained
    Journal {
        ledger: OsString,
        #[command(flatten)]
        range: Range,
    },
    /// Replay the journal against the balances
    Verify { ledger: OsString },
    /// Drop the oldest entries, unless a consumer group still needs them
    Trim {
        ledger: OsString,
        /// The number of the last entry to drop
        #[arg(long, value_name = "N", value_parser = count)]
        through: u64,
    },
    /// Delete a ledger with its accounts and journal
    Delete { ledger: OsString },
}

fn overdraft(text: &str) -> Result<i64, String> {
    if text.trim() == "unlimited" { Ok(MAX_AMOUNT) } else { integer(text) }
}

impl Ledger {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        let (client, format) = (backend.connect().await?, self.format);
        let named = |name: OsString| client.ledger(name.as_bytes());
        match self.action {
            Action::Open { ledger, account, balance, overdraft } => {
                open(&named(ledger), account.as_bytes(), balance, overdraft, format).await
            }
            Action::Transfer { ledger, from, to, amount, id } => {
                let posting = Posting::transfer(from.as_bytes(), to.as_bytes(), amount);
                post(&named(ledger), posting, bytes(&id), format).await
            }
            Action::Post { ledger, legs, id } => {
                post(&named(ledger), posting(&legs)?, bytes(&id), format).await
            }
            Action::Balance { ledger, account } => {
                let balance = named(ledger).balance(account.as_bytes()).await?;
                let value =
                    with_bytes(json!({ "balance": balance }), "account", account.as_bytes());
                format.show(balance, value)
            }
            Action::Journal { ledger, range } => {
                let ledger = named(ledger);
                let fetch = async |after, count| ledger.journal(after, count).await;
                range.list(fetch, |it| entry(it, format)).await
            }
            Action::Verify { ledger } => verify(&named(ledger), format).await,
            Action::Trim { ledger, through } => {
                format.trimmed(through, named(ledger).trim(through).await?)
            }
            Action::Delete { ledger } => format.deleted(named(ledger).delete().await?, "ledger"),
        }
    }
}

async fn open(
    ledger: &ledger::Ledger,
    name: &[u8],
    balance: Option<i64>,
    overdraft: Option<i64>,
    format: Format,
) -> Outcome {
    let account =
        Account::new(name).balance(balance.unwrap_or(0)).overdraft(overdraft.unwrap_or(0));
    if ledger.open(account).await? {
        return format.show("opened", json!({ "opened": true, "balance": balance.unwrap_or(0) }));
    }
    let (has, may_owe) = (ledger.balance(name).await?, internal::overdraft(ledger, name).await?);
    let text = format!(
        "the account exists already, with {has} and an overdraft of {may_owe}, and is left as it is"
    );
    let value = json!({ "opened": false, "balance": has, "overdraft": may_owe });
    match balance.is_none_or(|it| it == has) && overdraft.is_none_or(|it| it == may_owe) {
        true => format.show(text, value),
        false => format.refuse(text, value),
    }
}

fn posting(words: &[OsString]) -> Outcome<Posting> {
    let (legs, []) = words.as_chunks() else {
        return Err(Exit::usage("give an amount after each account"));
    };
    legs.iter().try_fold(Posting::new(), |posting, [account, amount]| {
        let invalid = |why| format!("invalid amount \"{}\": {why}", printable(amount.as_bytes()));
        Ok(match integer(&amount.to_string_lossy()).map_err(invalid).map_err(Exit::usage)? {
            amount @ ..0 => posting.debit(account.as_bytes(), -amount),
            amount => posting.credit(account.as_bytes(), amount),
        })
    })
}

async fn post(
    ledger: &ledger::Ledger,
    posting: Posting,
    id: Option<&[u8]>,
    format: Format,
) -> Outcome {
    let posting = id.into_iter().fold(posting, Posting::id);
    let (outcome, account, balance) = match ledger.post(posting).await? {
        ledger::Outcome::Posted { entry } => {
            return format.show(entry, json!({ "outcome": "posted", "entry": entry }));
        }
        ledger::Outcome::InsufficientFunds { account, balance } => {
            ("insufficient_funds", account, balance)
        }
        ledger::Outcome::Overflow { account, balance } => ("overflow", account, balance),
    };
    format.refuse(
        format!("{}: \"{}\" has {balance}", outcome.replace('_', " "), printable(&account)),
        with_bytes(json!({ "outcome": outcome, "balance": balance }), "account", &account),
    )
}

async fn verify(ledger: &ledger::Ledger, format: Format) -> Outcome {
    let ledger::Audit { accounts, entries, problems, .. } = ledger.verify().await?;
    let ok = problems.is_empty();
    let value = json!({ "ok": ok, "accounts": accounts, "entries": entries, "problems": problems });
    match ok {
        true => {
            format.show(format_args!("ok: {accounts} balances agree with {entries} entries"), value)
        }
        false => format.refuse(format!("the audit failed:\n  {}", problems.join("\n  ")), value),
    }
}

fn entry(entry: Entry, format: Format) -> Outcome<u64> {
    let (number, time) = (entry.number, timestamp(entry.time));
    let kind = if entry.is_opening { "opening" } else { "posting" };
    let text = |leg: &Leg| format!("\t{}\t{:+}", printable(&leg.account), leg.amount);
    let object = |leg: &Leg| with_bytes(json!({ "amount": leg.amount }), "account", &leg.account);
    let legs: Value = entry.legs.iter().map(object).collect();
    let value = json!({ "number": number, "time": time, "kind": kind, "legs": legs });
    let legs: String = entry.legs.iter().map(text).collect();
    format.show(
        format_args!("{number}\t{time}\t{kind}\t{}{legs}", printable(&entry.id)),
        with_bytes(value, "id", &entry.id),
    )?;
    Ok(number)
}
