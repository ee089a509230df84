//! Waits that hand the thread back now and then, so that it can attend to signals.

use std::fmt;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::time::Duration;

use super::{Client, block_on};
use crate::Result;

/// A wait that is made in steps. Dropping it cancels the wait.
///
/// Between steps the thread is free to do anything, with the same client too. A waiter keeps its
/// place in the queue, but one that stays away for over a second may miss a turn.
///
/// ```
/// use std::ops::ControlFlow;
/// use std::time::Duration;
///
/// # let client = redlatch::blocking::Client::connect("memory:")?;
/// # let is_told_to_stop = || false;
/// let mut pending = client.lock("report").begin_acquire();
/// let guard = loop {
///     match pending.step(Duration::from_millis(20)) {
///         ControlFlow::Break(acquired) => break Some(acquired?),
///         ControlFlow::Continue(_) if is_told_to_stop() => break None,
///         ControlFlow::Continue(rest) => pending = rest,
///     }
/// };
/// # assert!(guard.is_some());
/// # Ok::<(), redlatch::Error>(())
/// ```
#[must_use = "a wait does nothing until it is stepped"]
pub struct Pending<T> {
    wait: Pin<Box<dyn Future<Output = Result<T>> + Send>>,
    client: crate::Client,
}

impl<T> Pending<T> {
    pub(super) fn new(
        client: crate::Client,
        wait: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Self {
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

impl Client {
    /// [`ready`](Self::ready) as a wait that can be interrupted.
    pub fn begin_ready(&self) -> Pending<()> {
        let client = self.0.clone();
        Pending::new(self.0.clone(), async move { client.ready().await })
    }
}
