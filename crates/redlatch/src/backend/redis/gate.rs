//! The gate of `lua/include/server.lua`, for servers where scripts do not check INFO themselves.
//!
//! In a cluster most calls have one member, so the check would cost more than the work; and some
//! services forbid INFO in scripts. There the client remembers the gate, and ends each pipeline with
//! INFO. A result that was run with an open gate counts only if the gate is still open after it.

use std::time::Duration;

use redis::{Pipeline, Value};
use tokio::time::Instant;

use super::connection::Connection;
use super::info::Info;
use super::{Common, errors};
use crate::backend::{Failure, Recovery, lua};
use crate::config::Config;
use crate::error::Cause;

/// What a script gets as its first two arguments.
pub(super) type Words = (&'static str, u64);

pub(super) const OPEN: Words = ("open", 0);

/// The words that make a script check for itself.
pub(super) fn check(config: &Config) -> Words {
    let word = if config.accept_eviction { "check-failover" } else { "check" };
    (word, config.grace.as_millis() as u64)
}

/// A grace period, by this machine's clock.
#[derive(Clone, Copy)]
pub(super) struct Closure {
    until: Instant,
    cause: Cause,
}

impl Closure {
    pub fn left(self) -> Option<Recovery> {
        let left = self.until - Instant::now();
        (!left.is_zero()).then_some(Recovery { left, cause: self.cause })
    }

    /// The later of two.
    pub fn max(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        one.into_iter().chain(other).max_by_key(|closure| closure.until)
    }

    pub fn words(closure: Option<Self>) -> Words {
        let Some(Recovery { left, cause }) = closure.and_then(Self::left) else { return OPEN };
        let cause = match cause {
            Cause::Restart => "restart",
            Cause::Promotion => "promotion",
            Cause::Eviction => "eviction",
        };
        (cause, left.as_millis() as u64 + 1)
    }
}

/// A node's gate, which holds for as long as INFO shows the same epoch.
pub(super) struct Gate {
    replication_id: String,
    evicted: u64,
    pub closure: Option<Closure>,
}

impl Gate {
    pub fn holds(&self, config: &Config, info: &Info) -> bool {
        self.replication_id == info.field("master_replid")
            && (config.accept_eviction || self.evicted == info.number::<u64>("evicted_keys"))
    }

    /// Compares `info`, which must be whole and fresh, with the record at `key`.
    pub async fn read(
        common: &Common,
        connection: &Connection,
        info: &Info,
        key: &[u8],
        asking: bool,
        deadline: Instant,
    ) -> Result<Self, Failure> {
        let mut pipeline = Pipeline::new();
        if asking {
            pipeline.cmd("ASKING");
        }
        let script = lua!("server/recovery", "server");
        pipeline.cmd("EVAL").arg(&*script.source).arg(1).arg(key);
        pipeline.arg(check(&common.config)).arg(info.text());
        let reply = connection.send(&pipeline, deadline).await?.pop().unwrap_or(Value::Nil);
        let closure = errors::parsed::<Option<(u64, Vec<u8>)>>(reply)?.map(|(left, cause)| {
            let Recovery { left, cause } = Recovery::new(left, &cause);
            Closure { until: Instant::now() + left.min(Duration::from_secs(1 << 20)), cause }
        });
        let replication_id = info.field("master_replid").to_owned();
        Ok(Self { replication_id, evicted: info.number("evicted_keys"), closure })
    }
}
