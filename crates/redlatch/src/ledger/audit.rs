//! Replays a journal against the balances, while postings go on.
//!
//! The balances are read a page at a time, each with the number of the journal's last entry at that
//! moment. Each account is then replayed up to its own number, so no snapshot of the whole is needed.

use std::collections::BTreeMap;

use super::change::entry;
use super::types::{Audit, Entry};
use crate::backend::lua;
use crate::error::{Error, Result, printable};
use crate::store::{Position, Store};

/// How often a trim may pull the journal from under an audit before it gives up.
const TRIES: usize = 10;

#[derive(Default)]
struct Tally {
    /// The stored balance, and the last entry that it includes.
    stored: Option<(Vec<u8>, u64)>,
    /// `None` until the account is opened.
    replayed: Option<i128>,
}

struct Replay<'a> {
    store: &'a Store,
    accounts: BTreeMap<Vec<u8>, Tally>,
    /// Where the journal stood at the first read.
    start: Option<Position>,
    problems: Vec<String>,
}

pub(super) async fn audit(store: &Store) -> Result<Audit> {
    for _ in 0..TRIES {
        let replay = Replay { store, accounts: BTreeMap::new(), start: None, problems: Vec::new() };
        if let Some(audit) = replay.run().await? {
            return Ok(audit);
        }
    }
    let reason = format!("{} is being trimmed; audit it afterwards", store.title());
    Err(Error::Unavailable { server: store.client.core().lane.address(), reason })
}

impl Replay<'_> {
    /// `None` if entries that it needs were trimmed meanwhile, or the ledger was replaced.
    async fn run(mut self) -> Result<Option<Audit>> {
        let based = self.scan("trimmed", |tally, balance, _| tally.replayed = number(&balance));
        let base = based.await?;
        let end = self.scan("current", |tally, balance, last| tally.stored = Some((balance, last)));
        let end = end.await?;
        let start = self.start.unwrap_or(base);
        if base.trimmed != start.trimmed || end.life != start.life {
            return Ok(None);
        }
        let (mut at, mut entries) = (start.trimmed, 0);
        while at < end.last {
            let count = (end.last - at).min(1000) as usize;
            let (page, life) = self.store.page(at, count, entry).await?;
            if page.trimmed > at || life != start.life {
                return Ok(None);
            }
            let before = at;
            for entry in page.items.into_iter().take_while(|entry| entry.number <= end.last) {
                self.note_gap(at, entry.number - 1);
                (at, entries) = (entry.number, entries + 1);
                self.apply(entry, start.last);
            }
            if at == before {
                self.note_gap(at, end.last);
                break;
            }
        }
        let accounts = self.compare();
        Ok(Some(Audit { accounts, entries, problems: self.problems }))
    }

    /// Reads one hash of balances, and gives the position at its last page.
    async fn scan(&mut self, which: &str, take: fn(&mut Tally, Vec<u8>, u64)) -> Result<Position> {
        let mut cursor = b"0".to_vec();
        loop {
            type Balances = BTreeMap<Vec<u8>, Vec<u8>>;
            let (script, args) = (lua!("ledger/scan", "store"), [which.as_bytes(), &cursor]);
            let (life, last, trimmed, (next, balances)): (_, _, _, (Vec<u8>, Balances)) =
                self.store.read(script, &args).await?;
            let position = Position { life, last, trimmed };
            self.start.get_or_insert(position);
            for (account, balance) in balances {
                take(self.accounts.entry(account).or_default(), balance, last);
            }
            if next == b"0" {
                return Ok(position);
            }
            cursor = next;
        }
    }

    fn note_gap(&mut self, after: u64, through: u64) {
        if through > after {
            self.problems.push(format!("entries {} to {through} are missing", after + 1));
        }
    }

    /// An account that the scan did not meet may have been opened after `began`.
    fn apply(&mut self, entry: Entry, began: u64) {
        let Entry { number, is_opening, legs, .. } = entry;
        if !is_opening && legs.iter().map(|leg| i128::from(leg.amount)).sum::<i128>() != 0 {
            self.problems.push(format!("the debits and credits of entry {number} differ"));
        }
        for leg in legs {
            let name = || printable(&leg.account);
            let tally = self.accounts.entry(leg.account.clone()).or_default();
            if number > tally.stored.as_ref().map_or(began, |(_, last)| *last) {
                continue;
            }
            if is_opening == tally.replayed.is_some() {
                let fault = if is_opening { "opens it again" } else { "comes before its opening" };
                self.problems.push(format!("account \"{}\": entry {number} {fault}", name()));
            }
            *tally.replayed.get_or_insert(0) += i128::from(leg.amount);
        }
    }

    /// Gives the number of balances.
    fn compare(&mut self) -> u64 {
        for (account, Tally { stored, replayed }) in &self.accounts {
            let problem = match (stored, replayed) {
                (Some((text, _)), Some(sum)) if number(text) != Some(*sum) => {
                    format!("its balance is {}, but the journal gives {sum}", printable(text))
                }
                (Some(_), None) => "it has a balance, but the journal never opens it".into(),
                (None, Some(sum)) => format!("it has no balance, but the journal gives {sum}"),
                _ => continue,
            };
            self.problems.push(format!("account \"{}\": {problem}", printable(account)));
        }
        self.accounts.values().filter(|tally| tally.stored.is_some()).count() as u64
    }
}

fn number(text: &[u8]) -> Option<i128> {
    str::from_utf8(text).ok()?.parse::<i64>().ok().map(i128::from)
}
