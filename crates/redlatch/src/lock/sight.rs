//! The calls that read a lock without changing it.

use std::sync::Arc;
use std::time::Duration;

use redis::FromRedisValue;

use super::grant::Name;
use super::ops::Context;
use super::record::Record;
use super::site::Site;
use super::status::{Holder, Status};
use crate::backend::{Call, Failure, Lua, Member, Value, lua};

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
