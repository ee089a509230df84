//! Reads and trims a store's log, whose entries are numbered from 1 with no gaps.

use std::str::FromStr;
use std::sync::Arc;
use std::time::SystemTime;

use super::{MAX_AMOUNT, Store, Word};
use crate::backend::{Lua, lua};
use crate::error::{Error, Result};

/// The most entries in a page.
const PAGE: usize = 1000;

/// Consecutive events of a sale, or entries of a ledger.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page<T> {
    /// Oldest first; empty at the end. Pass the last one's number to get the next page.
    pub items: Vec<T>,
    /// The number of the newest one that there is.
    pub last: u64,
    /// Those up to this number have been trimmed, and no page has them.
    pub trimmed: u64,
}

/// How far a store's log reached when something was read.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub life: u64,
    pub last: u64,
    pub trimmed: u64,
}

/// An entry as it is stored.
pub(crate) struct Record {
    pub number: u64,
    pub time: SystemTime,
    words: std::vec::IntoIter<Vec<u8>>,
}

impl Record {
    fn new((id, words): (String, Vec<Vec<u8>>)) -> Option<Self> {
        let (number, millis) = id.split_once('-')?;
        let time = super::time(millis.parse().ok()?)?;
        Some(Self { number: number.parse().ok()?, time, words: words.into_iter() })
    }

    /// The name of the next field.
    pub fn peek(&self) -> Option<&[u8]> {
        self.words.as_slice().first().map(Vec::as_slice)
    }

    /// The next field's value.
    pub fn bytes(&mut self) -> Option<Vec<u8>> {
        self.words.nth(1)
    }

    pub fn parse<N: FromStr>(&mut self) -> Option<N> {
        str::from_utf8(&self.bytes()?).ok()?.parse().ok()
    }
}

impl Store {
    /// Up to `count` entries after the one numbered `after`, with the store's life.
    pub async fn page<T>(
        &self,
        after: u64,
        count: usize,
        read: impl Fn(Record) -> Option<T>,
    ) -> Result<(Page<T>, u64)> {
        if !(1..=PAGE).contains(&count) {
            return Err(Error::Invalid(format!("a page has from 1 to {PAGE} items, not {count}")));
        }
        let (first, count) = (after.saturating_add(1).to_string(), count.to_string());
        let args = [first.as_bytes(), count.as_bytes()];
        let (life, last, trimmed, entries): (u64, u64, u64, Vec<redis::Value>) =
            self.read(lua!("store/page", "store"), &args).await?;
        let item = |entry| read(Record::new(redis::from_redis_value(entry).ok()?)?);
        let items = entries.into_iter().map(item).collect::<Option<_>>();
        Ok((Page { items: items.ok_or_else(|| self.unreadable())?, last, trimmed }, life))
    }

    /// Runs a script of `lua/include/trim.lua` to its end, and gives the last number dropped.
    pub async fn trim(&self, script: Arc<Lua>, through: u64) -> Result<u64> {
        // Entries that are made meanwhile stay, or a busy store would never let this end.
        let last = self.page(u64::MAX - 1, 1, Some).await?;
        let goal = through.min(last.0.last).min(MAX_AMOUNT.unsigned_abs()).to_string();
        loop {
            let answer = self.write(&script, last.1, &[goal.as_bytes()]).await?;
            match answer.word {
                Word::Again => {}
                Word::Done => return Ok(answer.number),
                Word::Stale => return Err(Error::NotFound(self.title())),
                _ => return Err(self.refusal(answer)),
            }
        }
    }
}
