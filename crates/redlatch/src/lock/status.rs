//! What a server says of one lock.

use std::sync::Arc;
use std::time::Duration;

use redis::FromRedisValue;

use super::grant::Name;
use super::ops::Context;
use super::record::{Mode, Record};
use super::site::Site;
use super::token::{Fence, Token};
use crate::backend::{Call, Failure, Lua, Member, Value, lua};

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

impl Status {
    pub(super) fn free() -> Self {
        Self::of(b"", -2)
    }

    /// What a key's value and PTTL say by themselves. It has no name yet.
    fn of(value: &[u8], millis: i64) -> Self {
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

pub(super) async fn describe(site: &Site, name: Name) -> Result<Status, Failure> {
    let bytes = name.bytes().to_vec();
    let status = site.send(Describe { context: site.context.clone(), name }).await?.answer;
    Ok(Status { name: bytes, ..status })
}

/// The call of `lock/status`.
struct Describe {
    context: Arc<Context>,
    name: Name,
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
        let mut status = Status::of(&value, millis);
        status.holder_count += count;
        (status.waiters, status.longest_wait) = (waiters, Duration::from_millis(waited));
        for holder in group {
            let (text, millis) = <(Vec<u8>, u64)>::from_redis_value(holder).ok()?;
            status.holders.extend(Record::parse(&text).map(|record| Holder::new(&record, millis)));
        }
        Some(status)
    }
}

/// What a lock's key shows without its side keys.
#[derive(Clone)]
pub(super) enum Sight {
    NoLock,
    /// It has one holder and no waiter, so this is its whole status but for the name.
    Alone(Box<Status>),
    Crowded,
}

/// The call of `lock/glance`.
pub(super) struct Glance {
    pub name: Name,
}

impl Member for Glance {
    type Answer = Sight;

    fn script() -> Arc<Lua> {
        lua!("lock/glance")
    }

    fn slot(&self) -> u16 {
        self.name.slot
    }

    fn write(&self, call: &mut Call) {
        call.keys.push(&self.name.key);
    }

    fn read(answer: Value) -> Option<Sight> {
        let answer = Vec::<u8>::from_redis_value(answer).ok()?;
        let mut parts = answer.splitn(2, |&byte| byte == b' ');
        let (millis, value) = (parts.next()?, parts.next().unwrap_or_default());
        Some(match Record::parse(value) {
            None => Sight::NoLock,
            Some(record) if record.is_marked || record.is_marker() => Sight::Crowded,
            Some(_) => {
                Sight::Alone(Status::of(value, str::from_utf8(millis).ok()?.parse().ok()?).into())
            }
        })
    }
}
