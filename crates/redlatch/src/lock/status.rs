//! What a server says of one lock.

use std::sync::Arc;
use std::time::Duration;

use redis::FromRedisValue;

use super::grant::Name;
use super::ops::Context;
use super::record::{Mode, Record};
use super::token::{Fence, Token};
use crate::backend::{Call, Lua, Member, Value, lua};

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
    fn new(record: &Record<'_>, millis: u64) -> Self {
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

/// The call of `lock/status`. Its answer has no name yet.
pub(super) struct Describe {
    pub context: Arc<Context>,
    pub name: Name,
}

impl Member for Describe {
    type Answer = Status;

    fn script() -> Arc<Lua> {
        lua!("lock/status")
    }

    fn slot(&self) -> u16 {
        self.name.slot
    }

    fn group(&self) -> &[u8] {
        &self.name.key
    }

    fn open(&self, call: &mut Call) {
        self.context.open(&self.name, call);
    }

    fn write(&self, _: &mut Call) {}

    fn read(answer: Value) -> Option<Status> {
        type Fields = (Vec<u8>, i64, u64, u64, u64, Vec<Value>);
        let (value, millis, waiters, waited, count, group) =
            Fields::from_redis_value(answer).ok()?;
        let mut status = Status {
            name: Vec::new(),
            state: if millis == -2 { State::Free } else { State::Foreign },
            remaining: u64::try_from(millis).ok().map(Duration::from_millis),
            holder_count: count,
            holders: Vec::new(),
            waiters,
            longest_wait: Duration::from_millis(waited),
            fence: Fence(0),
        };
        let Some(record) = Record::parse(&value) else { return Some(status) };
        if !record.is_marker() {
            status.holder_count = 1;
            status.holders.push(Holder::new(&record, millis.max(0).unsigned_abs()));
        }
        for holder in group {
            let (text, millis) = <(Vec<u8>, u64)>::from_redis_value(holder).ok()?;
            status.holders.extend(Record::parse(&text).map(|record| Holder::new(&record, millis)));
        }
        (status.state, status.fence) = (State::Held(record.head.mode), record.fence);
        Some(status)
    }
}
