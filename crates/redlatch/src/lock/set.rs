//! Several locks, all or none.
//!
//! A caller waits for a lock only while it holds none that sorts after it, so no two callers can
//! wait for each other. Each lock has its own calls, so they may be in any slots.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::acquire::{self, Patience};
use super::grant::Name;
use super::guard::{self, Guard};
use super::lease::{self, Lease};
use super::options::Options;
use super::release::Hold;
use super::request::{self, Lock};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::host::Moment;

/// The most locks in one set.
const LARGEST: usize = 10_000;

/// Holds several locks until it is released or dropped.
#[derive(Debug)]
#[must_use = "the locks are released when their guard is dropped"]
pub struct GuardSet {
    leases: Vec<Lease>,
    guards: Vec<Guard>,
}

impl GuardSet {
    /// A lease for each name, in the order given; a name given twice counts once.
    pub fn leases(&self) -> &[Lease] {
        &self.leases
    }

    /// Whether every lease still stands.
    pub fn is_valid(&self) -> bool {
        self.leases.iter().all(Lease::is_valid)
    }

    /// Resolves when any lease is lost, like [`Lease::lost`].
    ///
    /// # Cancel safety
    ///
    /// It only watches.
    pub async fn lost(&self) -> Error {
        lease::any_lost(&self.leases).await
    }

    /// [`Guard::extend`] for every lock.
    ///
    /// # Errors
    ///
    /// A lost lease if there is one, else the first error.
    ///
    /// # Cancel safety
    ///
    /// If dropped, each lease has the shorter of its old and new times.
    pub async fn extend(&self, ttl: Duration) -> Result<()> {
        worst(join_all(self.guards.iter().map(|guard| guard.extend(ttl))).await)
    }

    /// [`Guard::release`] for every lock, whatever becomes of the others.
    ///
    /// # Errors
    ///
    /// A lost lease if there is one, else the first error.
    ///
    /// # Cancel safety
    ///
    /// If dropped, the releases finish in the background.
    pub async fn release(self) -> Result<()> {
        let client = self.guards[0].hold.client.clone();
        worst(together(&client, self.guards.into_iter().map(Guard::release)).await)
    }

    /// A guard for each lock, in the order of [`leases`](Self::leases), to release or detach apart.
    pub fn into_guards(self) -> Vec<Guard> {
        self.guards
    }
}

/// Runs a step on each of several locks. The embedded engine never makes a caller wait, so without
/// notice each step would be over before the next began, in a transaction of its own.
async fn together<F: Future>(
    client: &Client,
    steps: impl ExactSizeIterator<Item = F>,
) -> Vec<F::Output> {
    if let Some(batcher) = client.core().lane.batcher().filter(|_| steps.len() > 1) {
        batcher.expect_company();
    }
    join_all(steps).await
}

fn worst(results: Vec<Result<()>>) -> Result<()> {
    let errors = results.into_iter().filter_map(Result::err);
    errors.min_by_key(|error| !matches!(error, Error::Lost { .. })).map_or(Ok(()), Err)
}

impl Lock<GuardSet> {
    /// Waits for all the locks. The [`wait`](Self::wait) covers them together.
    ///
    /// # Errors
    ///
    /// As for one lock; none is then held. [`Error::Invalid`] for no names or more than 10,000.
    ///
    /// # Cancel safety
    ///
    /// If dropped, it gives back the locks that it has so far.
    pub async fn acquire(self) -> Result<GuardSet> {
        let (client, names, options) = self.into_parts()?;
        if names.is_empty() || names.len() > LARGEST {
            let count = names.len();
            return Err(Error::Invalid(format!(
                "a set needs from 1 to {LARGEST} locks, not {count}"
            )));
        }
        let mut sorted: Vec<(usize, Name)> = names.into_iter().enumerate().collect();
        sorted.sort_by(|(_, a), (_, b)| a.key.cmp(&b.key));
        sorted.dedup_by(|(_, a), (_, b)| a.key == b.key);

        let patience = options.patience();
        let mut tries = 0;
        let held = loop {
            tries += 1;
            match take_in_order(&client, &sorted, &options, patience).await {
                // One was lost during the wait for a later one.
                Err(Error::Lost { .. }) if tries < 4 && options.wait != Some(Duration::ZERO) => {}
                result => break result?,
            }
        };
        let mut guards = Vec::with_capacity(held.len());
        for ((position, _), (hold, is_new)) in sorted.iter().zip(held) {
            if is_new {
                acquire::commence(&hold, &options);
            }
            guards.push((position, Guard::new(hold)));
        }
        guards.sort_by_key(|(position, _)| **position);
        let guards: Vec<Guard> = guards.into_iter().map(|(_, guard)| guard).collect();
        Ok(GuardSet { leases: guards.iter().map(|guard| Lease::clone(guard)).collect(), guards })
    }

    /// Takes all the locks if all are free. `None` means that one was busy, and none is held.
    ///
    /// # Errors
    ///
    /// As for one lock.
    ///
    /// # Cancel safety
    ///
    /// As for [`acquire`](Self::acquire).
    pub async fn try_acquire(self) -> Result<Option<GuardSet>> {
        request::unless_busy(self.wait(Duration::ZERO).acquire().await)
    }

    /// Runs `work` under all the locks, and drops it at its next await if any lease is lost.
    ///
    /// # Errors
    ///
    /// As for one lock.
    ///
    /// # Cancel safety
    ///
    /// If dropped, the work is dropped first and then the locks are released.
    pub async fn run<F: Future>(self, work: impl FnOnce(Vec<Lease>) -> F) -> Result<F::Output> {
        let set = self.acquire().await?;
        let value = lease::while_valid(&set.leases, work(set.leases.clone())).await?;
        guard::conclude(value, set.release().await)
    }
}

/// Tries the missing locks together, keeps them up to the first that is busy, and waits for that
/// one. Free locks so take one round trip however many they are, or two if the caller does not wait.
async fn take_in_order(
    client: &Client,
    names: &[(usize, Name)],
    options: &Options,
    patience: Patience,
) -> Result<Vec<(Arc<Hold>, bool)>> {
    let enter = |name: &Name, patience| {
        let name = name.clone();
        async move {
            let (hold, is_new) = request::enter(client, name, options, patience).await?;
            if is_new {
                acquire::keep_meanwhile(&hold);
            }
            Ok::<_, Error>((hold, is_new))
        }
    };
    let mut held = Vec::with_capacity(names.len());
    let mut reach = names.len();
    // Behind a lock that is known to be busy, the rest would be taken for nothing. And callers that
    // do not wait must let the first lock choose among them, or each could lose to another.
    let (look, mut must_wait) = match patience {
        Patience::Until(end) if names.len() > 1 => {
            (Patience::Probe(end), client.core().waiters.is_crowded(names[0].1.slot))
        }
        _ => (patience, true),
    };
    while let Some((_, next)) = names.get(held.len()) {
        if std::mem::replace(&mut must_wait, true) {
            held.push(enter(next, patience).await?);
        }
        let before = held.len();
        let later = names[before..].iter().take(reach);
        for result in together(client, later.map(|(_, name)| enter(name, look))).await {
            match (result, patience) {
                (Ok(entered), _) => held.push(entered),
                (Err(error @ (Error::Invalid(_) | Error::Refused { .. })), _)
                | (Err(error @ Error::Unavailable { .. }), Patience::Until(Moment::NEVER))
                | (Err(error), Patience::Once | Patience::Probe(_)) => return Err(error),
                (Err(error), Patience::Until(end)) if end.left().is_zero() => return Err(error),
                (Err(_), Patience::Until(_)) => break,
            }
        }
        // What lies past a busy lock is taken for nothing, so reach only as far as seems to work.
        reach = 2 * (held.len() - before) + 1;
    }
    if !options.renews {
        // The early ones have used up part of their time.
        let is_worn = |(hold, is_new): &&(Arc<Hold>, bool)| {
            *is_new && hold.grant.check().is_ok_and(|left| left < options.ttl.get() * 9 / 10)
        };
        let guards: Vec<_> =
            held.iter().filter(is_worn).map(|(hold, _)| Guard::new(hold.clone())).collect();
        worst(join_all(guards.iter().map(|guard| guard.extend(options.ttl.get()))).await)?;
    }
    for (hold, _) in &held {
        hold.grant.check().map_err(|reason| hold.grant.lost(reason))?;
    }
    Ok(held)
}
