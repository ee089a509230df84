//! What a server says of one lock.

use std::time::Duration;

use super::record::{Mode, Record};
use super::token::{Fence, Token};

/// One lock at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Status {
    /// The lock's name.
    pub name: Vec<u8>,
    /// Whether and how it is held.
    pub state: State,
    /// The time until it is free if nothing renews it. `None` if it is free, or is another
    /// program's key with no expiry.
    pub remaining: Option<Duration>,
    /// How many holders it has; 0 if it is another program's.
    pub holder_count: u64,
    /// Its holders: all of them, or the 100 that expire first.
    pub holders: Vec<Holder>,
    /// How many live waiters are in its queue.
    pub waiters: u64,
    /// How long the first of them has waited; zero if there is none.
    pub longest_wait: Duration,
    /// The greatest fence among the holders.
    pub(super) fence: Fence,
}

/// Whether and how a lock is held.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// Nobody holds it.
    Free,
    /// Redlatch clients hold it.
    Held(Mode),
    /// Another program has its key.
    Foreign,
}

/// One holder of a lock.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Holder {
    /// The machine that it acquired the lock on.
    pub host: String,
    /// The process that acquired the lock.
    pub pid: u32,
    /// Its [label](super::Lock::label); empty if it has none.
    pub label: Vec<u8>,
    /// Its fence.
    pub fence: Fence,
    /// Its permits; 1 unless the lock is a semaphore.
    pub permits: u32,
    /// The time until its lease lapses if nothing renews it.
    pub remaining: Duration,
    pub(crate) token: Token,
}

impl Holder {
    pub(super) fn new(record: &Record<'_>, millis: u64) -> Self {
        Self {
            host: String::from_utf8_lossy(record.host).into_owned(),
            pid: record.pid,
            label: record.label.into(),
            fence: record.fence,
            permits: record.permits,
            remaining: Duration::from_millis(millis),
            token: record.head.token,
        }
    }
}

impl Status {
    pub(super) fn free() -> Self {
        Self::of(b"", -2)
    }

    /// What a key's value and PTTL say by themselves. It has no name yet.
    pub(super) fn of(value: &[u8], millis: i64) -> Self {
        let record = Record::parse(value);
        let sole = record.iter().filter(|record| !record.is_marker());
        let holders: Vec<_> =
            sole.map(|it| Holder::new(it, millis.max(0).unsigned_abs())).collect();
        let not_ours = if millis == -2 { State::Free } else { State::Foreign };
        Self {
            name: Vec::new(),
            state: record.as_ref().map_or(not_ours, |record| State::Held(record.head.mode)),
            remaining: u64::try_from(millis).ok().map(Duration::from_millis),
            holder_count: holders.len() as u64,
            holders,
            waiters: 0,
            longest_wait: Duration::ZERO,
            fence: record.map_or(Fence(0), |record| record.fence),
        }
    }
}

/// Of the servers' views of one lock, the one that most of them share.
pub(super) fn commonest(mut views: Vec<Status>) -> Status {
    let likeness = |view: &Status| match view.state {
        State::Held(Mode::Exclusive) => (view.state, view.holders.first().map(|it| it.token)),
        state => (state, None),
    };
    let support =
        |&i: &usize| views.iter().filter(|view| likeness(view) == likeness(&views[i])).count();
    let commonest = (0..views.len()).rev().max_by_key(support).unwrap_or_default();
    views.swap_remove(commonest)
}
