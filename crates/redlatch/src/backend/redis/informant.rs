//! Asks sentinels and cluster nodes who is primary.
//!
//! Questions have connections of their own, so they never queue behind a WAIT.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use redis::{Pipeline, Value};
use tokio::time::{Instant, timeout_at};

use super::connection::{Connection, Link, turn};
use super::{Site, errors};
use crate::backend::{Failure, Fate};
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
        site: &Site,
        login: &Login,
        questions: &Pipeline,
        deadline: Instant,
    ) -> Result<T, Failure> {
        let open = || async {
            let opened = Connection::open(&site.dialer, &self.address, login, vec![], deadline);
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
        ask.await.map_err(errors::before_sending)
    }
}

/// Retires a connection whose question was abandoned, which would otherwise never time out.
struct Unanswered<'a>(&'a Connection);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.0.retire();
    }
}

/// Runs `questions` together, and returns their answers once `needed` of them `count`.
///
/// With `linger`, the rest get as long again, and 20 ms at least, in case one of them objects.
pub(super) async fn gather<T>(
    questions: Vec<impl Future<Output = T>>,
    needed: usize,
    counts: impl Fn(&T) -> bool,
    linger: bool,
) -> Vec<T> {
    let began = Instant::now();
    let (mut pending, mut answers) = (FuturesUnordered::from_iter(questions), Vec::new());
    while answers.iter().filter(|answer| counts(answer)).count() < needed {
        let Some(answer) = pending.next().await else { return answers };
        answers.push(answer);
    }
    if linger {
        let until = Instant::now() + began.elapsed().max(Duration::from_millis(20));
        while let Ok(Some(answer)) = timeout_at(until, pending.next()).await {
            answers.push(answer);
        }
    }
    answers
}

/// One informant's word on whether a node is still the primary.
#[derive(PartialEq, Eq)]
pub(super) enum Vote {
    For,
    /// It did not answer, or cannot reach the node itself.
    Abstain,
    /// It knows of a failover, which the others may not have heard of yet.
    Veto,
}

/// Whether a majority of `electorate` is for the node, and no one vetoes.
pub(super) async fn poll(
    votes: Vec<impl Future<Output = Vote>>,
    electorate: usize,
    voters: &str,
) -> Result<(), String> {
    let needed = electorate / 2 + 1;
    let votes = gather(votes, needed, |vote| *vote != Vote::Abstain, true).await;
    let count = votes.iter().filter(|vote| **vote == Vote::For).count();
    if votes.contains(&Vote::Veto) {
        Err(format!("the {voters} report a failover"))
    } else if count < needed {
        Err(format!("only {count} of {electorate} {voters} vouch for this primary"))
    } else {
        Ok(())
    }
}

/// The failures of several servers as one, which is a refusal if any of them is and none is busy.
pub(super) fn summary(what: &str, failures: &[(&Address, Failure)]) -> Failure {
    let each: Vec<_> = failures.iter().map(|(at, it)| format!("{at}: {}", it.reason)).collect();
    let reason = format!("{what} ({})", each.join("; "));
    let coded = |fate| failures.iter().map(|(_, it)| it).find(|it| it.fate == fate);
    match coded(Fate::NotRun).filter(|it| !it.code.is_empty()).or(coded(Fate::Refused)) {
        Some(failure) => Failure::coded(failure.fate, &failure.code, reason),
        None => Failure::new(Fate::NotRun, reason),
    }
}

/// Lets one caller at a time look the primaries up again, and not too often.
#[derive(Default)]
pub(super) struct Lookups(tokio::sync::Mutex<Option<Instant>>);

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
        let (mut turn, mut unshared) = (turn(&self.0, deadline).await, None);
        let last = turn.as_deref_mut().unwrap_or(&mut unshared);
        if last.is_none_or(|ended| ended + Self::SPACING < asked) {
            if let Err(failure) = Box::pin(lookup(deadline)).await {
                tracing::debug!(reason = %failure.reason, "cannot look the primaries up");
            }
            *last = Some(Instant::now());
        }
    }
}
