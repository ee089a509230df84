//! Asks sentinels and cluster nodes who is primary.
//!
//! Questions have connections of their own, so they never queue behind a WAIT.

use std::sync::Arc;
use std::time::Duration;

use redis::{Pipeline, Value};
use tokio::time::Instant;

use super::connection::Connection;
use super::link::Link;
use super::shared::{Attempt, SharedWork};
use super::{Common, errors};
use crate::backend::Failure;
use crate::config::{Address, Login};

pub(super) struct Informant {
    pub address: Address,
    link: Link<Box<Connection>>,
}

impl Informant {
    /// One for each address, reusing those of `old`.
    pub fn list(addresses: &[Address], old: &[Arc<Self>]) -> Vec<Arc<Self>> {
        let one = |address: &Address| {
            let new = || Arc::new(Self { address: address.clone(), link: Link::default() });
            old.iter().find(|old| old.address == *address).map_or_else(new, Arc::clone)
        };
        addresses.iter().map(one).collect()
    }

    pub async fn ask<T: redis::FromRedisValue>(
        &self,
        common: &Common,
        login: &Login,
        questions: &Pipeline,
        deadline: Instant,
    ) -> Result<T, Failure> {
        let open = || async {
            let opened = Connection::open(&common.dialer, &self.address, login, vec![], deadline);
            Ok(Box::new(opened.await?.0))
        };
        let ask = async {
            let connection = self.link.get(deadline, open).await?;
            let unanswered = Unanswered(&connection);
            let replies = connection.send(questions, deadline).await?;
            std::mem::forget(unanswered);
            let replies = replies.into_iter().map(errors::checked).collect::<Result<_, _>>()?;
            errors::parsed(Value::Array(replies))
        };
        ask.await.map_err(Failure::without_effect)
    }
}

/// Retires a connection whose question was abandoned, which would otherwise never time out.
struct Unanswered<'a>(&'a Connection);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.0.retire();
    }
}

/// Lets one caller at a time look the primaries up again, and not too often.
#[derive(Default)]
pub(super) struct Lookups(SharedWork<()>);

impl Lookups {
    const SPACING: Duration = Duration::from_millis(20);

    /// Runs `lookup` with part of the time that is left. If it fails, the old view stays in use.
    pub async fn run<F: Future<Output = Result<(), Failure>>>(
        &self,
        deadline: Instant,
        lookup: impl FnOnce(Instant) -> F,
    ) {
        let asked = Instant::now();
        let deadline = asked + (deadline - asked) / 2;
        let is_recent = |attempt: &Attempt<()>| attempt.ended + Self::SPACING >= asked;
        let lookup = || async {
            if let Err(failure) = lookup(deadline).await {
                tracing::debug!(reason = %failure.reason, "cannot look the primaries up");
            }
        };
        self.0.run(deadline, is_recent, lookup).await;
    }
}
