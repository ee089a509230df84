//! Waits that hand the thread back now and then, so that it can attend to signals.

use std::fmt;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::time::Duration;

use super::lock::Held;
use super::{Client, Guard, GuardSet, block_on};
use crate::{Lock, Result};

/// A wait that is made in steps. Dropping it cancels the wait.
///
/// Between steps the thread is free to do anything, with the same client too. A waiter keeps its
/// place in the queue, but one that stays away for over a second may miss a turn.
#[must_use = "a wait does nothing until it is stepped"]
pub struct Pending<T> {
    wait: Pin<Box<dyn Future<Output = Result<T>> + Send>>,
    client: crate::Client,
}

impl<T> Pending<T> {
    fn new(client: crate::Client, wait: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self { wait: Box::pin(wait), client }
    }

    /// Waits for at most `time`, and gives the outcome or the rest of the wait.
    pub fn step(mut self, time: Duration) -> ControlFlow<Result<T>, Self> {
        let step = async { tokio::time::timeout(time, &mut self.wait).await };
        match block_on(&self.client, step) {
            Ok(outcome) => ControlFlow::Break(outcome),
            Err(_) => ControlFlow::Continue(self),
        }
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}

/// [`Lock::acquire`] as a wait that can be interrupted.
pub fn begin_acquire(lock: Lock<Guard>) -> Pending<Guard> {
    let (client, acquire) = (lock.client.clone(), lock.cast::<crate::Guard>().acquire());
    Pending::new(client.clone(), async { Ok(Guard(Held { guard: Some(acquire.await?), client })) })
}

/// The same for several locks.
pub fn begin_acquire_all(locks: Lock<GuardSet>) -> Pending<GuardSet> {
    let (client, acquire) = (locks.client.clone(), locks.cast::<crate::GuardSet>().acquire());
    Pending::new(client.clone(), async {
        Ok(GuardSet(Held { guard: Some(acquire.await?), client }))
    })
}

/// [`Client::ready`] as a wait that can be interrupted.
pub fn begin_ready(client: &Client) -> Pending<()> {
    let client = client.0.clone();
    Pending::new(client.clone(), async move { client.ready().await })
}
