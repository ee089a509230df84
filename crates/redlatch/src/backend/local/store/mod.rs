//! Keys in SQLite, one transaction at a time.
//!
//! A transaction sees one time, so no key expires inside it. The keys that it touches are kept in
//! memory and written once, at the commit.

mod clock;
pub(super) mod glob;
mod items;
mod sweep;

use std::collections::BTreeMap;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension};

pub(super) use self::items::{Item, Span};
use super::fault::{Fault, Result};
use super::wake::{Letter, Post, Subscription};
use crate::backend::Wakes;

pub(super) const APPLICATION_ID: i32 = i32::from_be_bytes(*b"RLch");
/// Small, because a commit writes whole pages and most hold one short change.
pub(super) const PAGE_SIZE: u64 = 1024;
const VERSION: i32 = 1;

pub(super) fn check_version(version: i32) -> Result<()> {
    match version {
        VERSION => Ok(()),
        ..VERSION => Err(Fault::damaged("it has no format version")),
        _ => Err(Fault::refused(format!(
            "the file has format {version}, from a newer Redlatch, and was left as it is; this one \
             reads format {VERSION}"
        ))),
    }
}

/// The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    String = 0,
    Hash = 1,
    Set = 2,
    SortedSet = 3,
    List = 4,
    Stream = 5,
}

impl rusqlite::types::FromSql for Kind {
    fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
        let number = value.as_i64()?;
        [Self::String, Self::Hash, Self::Set, Self::SortedSet, Self::List, Self::Stream]
            .into_iter()
            .find(|&kind| kind as i64 == number)
            .ok_or(rusqlite::types::FromSqlError::OutOfRange(number))
    }
}

/// A row of the `keys` table.
#[derive(Clone)]
pub(super) struct Key {
    pub kind: Kind,
    pub expires: Option<i64>,
    pub size: i64,
    pub value: Vec<u8>,
    id: i64,
}

impl Key {
    pub fn string(value: Vec<u8>, expires: Option<i64>) -> Self {
        Self { kind: Kind::String, expires, size: 0, value, id: 0 }
    }
}

struct Touched {
    key: Option<Key>,
    changed: bool,
    was_stored: bool,
    was_lasting: bool,
}

/// When a commit must reach the disk.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Flush {
    #[default]
    Never,
    Soon,
    /// Before the call returns.
    Now,
    /// Before any other call can see the commit.
    InTurn,
}

/// What a commit wrote that must survive a power cut.
pub(super) struct Commit {
    /// A key that had, or now has, no expiry.
    pub lasting_data: bool,
    pub flush: Flush,
}

pub(super) struct Store {
    db: Connection,
    time: clock::Reading,
    touched: BTreeMap<Vec<u8>, Touched>,
    /// How many keys to look at in the next sweep.
    sweep_debt: i64,
    post: Post,
    drafts: Vec<Letter>,
    mail: Vec<Letter>,
}

impl Store {
    /// Makes an empty database a store.
    pub fn format(db: &Connection) -> Result<()> {
        Ok(db.execute_batch(&format!(
            "PRAGMA page_size = {PAGE_SIZE}; BEGIN; PRAGMA application_id = {APPLICATION_ID};
             PRAGMA user_version = {VERSION}; {} COMMIT",
            include_str!("schema.sql")
        ))?)
    }

    pub fn new(db: Connection, post: Post) -> Result<Self> {
        db.set_prepared_statement_cache_capacity(64);
        check_version(db.pragma_query_value(None, "user_version", |row| row.get(0))?)?;
        clock::set(&db)?;
        Ok(Self {
            db,
            time: clock::Reading::default(),
            touched: BTreeMap::new(),
            sweep_debt: sweep::BATCH - 1,
            post,
            drafts: Vec::new(),
            mail: Vec::new(),
        })
    }

    fn execute(&self, sql: &str, params: impl rusqlite::Params) -> Result<usize> {
        Ok(self.db.prepare_cached(sql)?.execute(params)?)
    }

    pub fn begin(&mut self) -> Result<()> {
        if !self.db.is_autocommit() {
            self.roll_back();
        }
        self.execute("BEGIN IMMEDIATE", [])?;
        self.time = clock::read(&self.db)?;
        Ok(())
    }

    /// Changes to the key `passing` never count as lasting data.
    pub fn commit(&mut self, passing: &[u8]) -> Result<Commit> {
        let mut lasting_data = false;
        for (name, touched) in std::mem::take(&mut self.touched) {
            let is_lasting = touched.key.as_ref().is_some_and(|key| key.expires.is_none());
            lasting_data |=
                touched.changed && (is_lasting || touched.was_lasting) && name != passing;
            match touched.key {
                Some(key) if touched.changed => {
                    self.sweep_debt += if touched.was_stored { 0 } else { sweep::PER_NEW_KEY };
                    let row = (name, key.kind as i64, key.expires, key.id, key.size, key.value);
                    self.execute("REPLACE INTO keys VALUES (?, ?, ?, ?, ?, ?)", row)?;
                }
                None if touched.was_stored => {
                    self.execute("DELETE FROM keys WHERE name = ?", [name])?;
                }
                _ => {}
            }
        }
        self.sweep()?;
        self.execute("COMMIT", [])?;
        self.mail.append(&mut self.drafts);
        let flush = if lasting_data { Flush::Now } else { Flush::Never };
        Ok(Commit { lasting_data, flush: flush.max(self.time.flush) })
    }

    pub fn roll_back(&mut self) {
        self.touched.clear();
        self.drafts.clear();
        // It fails where SQLite has rolled back by itself.
        let _ = self.execute("ROLLBACK", []);
    }

    /// Folds the log into the file, unless that is in use.
    pub fn checkpoint(&mut self) {
        let _ = self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    }

    pub fn micros(&self) -> i64 {
        self.time.now
    }

    pub fn millis(&self) -> i64 {
        self.time.now / 1000
    }

    /// Records that this store has taken the place of one whose leases may still be trusted.
    pub fn note_forgetting(&mut self) -> Result<()> {
        self.execute("UPDATE meta SET forgot = origin + ?", [clock::uptime()]).map(drop)
    }

    /// The milliseconds until `grace` has passed since then.
    pub fn grace_left(&self, grace: Duration) -> u64 {
        let since = Duration::from_micros(self.time.now.abs_diff(self.time.forgot));
        let left = if self.time.forgot == 0 { Duration::ZERO } else { grace.saturating_sub(since) };
        left.as_micros().div_ceil(1000) as u64
    }

    fn touch(&mut self, name: &[u8]) -> Result<&mut Touched> {
        if !self.touched.contains_key(name) {
            let query = "SELECT kind, expires, id, size, value FROM keys WHERE name = ?";
            let mut key = (self.db.prepare_cached(query)?)
                .query_row([name], |row| {
                    let (kind, expires, id, size, value) = row.try_into()?;
                    Ok(Key { kind, expires, id, size, value })
                })
                .optional()?;
            let was_stored = key.is_some();
            if let Some(expired) =
                key.take_if(|key| key.expires.is_some_and(|at| at < self.millis()))
            {
                self.clear_items(expired.id)?;
            }
            let was_lasting = key.as_ref().is_some_and(|key| key.expires.is_none());
            let touched = Touched { key, changed: false, was_stored, was_lasting };
            self.touched.insert(name.to_vec(), touched);
        }
        Ok(self.touched.get_mut(name).expect("it was just put there"))
    }

    pub fn get(&mut self, name: &[u8]) -> Result<Option<&Key>> {
        Ok(self.touch(name)?.key.as_ref())
    }

    /// Puts `key` under `name`, and gives what was there with its items intact.
    pub fn swap(&mut self, name: &[u8], key: Option<Key>) -> Result<Option<Key>> {
        let touched = self.touch(name)?;
        touched.changed = true;
        Ok(std::mem::replace(&mut touched.key, key))
    }

    /// Stores `key`, or deletes the name if it is `None` or an empty collection other than a stream.
    /// Returns whether there was a key before.
    pub fn put(&mut self, name: &[u8], key: Option<Key>) -> Result<bool> {
        let key = key.filter(|key| key.size > 0 || matches!(key.kind, Kind::String | Kind::Stream));
        let id = key.as_ref().map(|key| key.id);
        let old = self.swap(name, key)?;
        if let Some(old) = old.as_ref().filter(|old| Some(old.id) != id) {
            self.clear_items(old.id)?;
        }
        Ok(old.is_some())
    }

    pub fn subscribe(&mut self, channel: Vec<u8>, wakes: Wakes) -> Result<Subscription> {
        self.post.subscribe(&self.db, channel, wakes)
    }

    /// Returns how many will get the message.
    pub fn publish(&mut self, channel: &[u8], message: &[u8]) -> Result<usize> {
        let letters = self.post.address(&self.db, channel, message)?;
        let count = letters.len();
        self.drafts.extend(letters);
        Ok(count)
    }

    pub fn take_mail(&mut self) -> Vec<Letter> {
        std::mem::take(&mut self.mail)
    }
}
