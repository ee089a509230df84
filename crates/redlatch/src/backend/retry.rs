//! Tries a repeatable call again until it works or its time is up.

use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;

use super::{Backend, Failure, Fate};
use crate::host::Moment;

/// How late a timer may fire on a busy machine.
const LATENESS: Duration = Duration::from_millis(20);

/// Pauses that double up to a limit, each shortened by up to a quarter so that clients drift apart.
pub(crate) struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest }
    }

    pub fn pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause * 2).min(self.longest);
        let noise = (Moment::now() - Moment::START).subsec_nanos().wrapping_mul(0x9E37_79B9) >> 24;
        pause - pause * noise / 1024
    }
}

/// Repeats `attempt` until it succeeds, is refused, or `until` passes.
///
/// If any attempt may have taken effect, the failure is [`Fate::Unknown`], whatever came after.
pub(crate) fn persist<T, F>(
    until: Moment,
    attempt: impl FnMut() -> F,
) -> impl Future<Output = Result<T, Failure>>
where
    F: Future<Output = Result<T, Failure>>,
{
    repeat(until, None, attempt)
}

/// [`persist`] for a change at `slot` that its caller has to follow up if the outcome is unknown.
///
/// An attempt that `until` cuts short may yet run. So while none can have run, the next starts only
/// once the server is reached, and only if there is time for an answer as slow as its last ones.
pub(crate) fn persist_change<T, F>(
    backend: &dyn Backend,
    slot: u16,
    until: Moment,
    attempt: impl FnMut() -> F,
) -> impl Future<Output = Result<T, Failure>>
where
    F: Future<Output = Result<T, Failure>>,
{
    repeat(until, Some((backend, slot)), attempt)
}

async fn repeat<T, F>(
    until: Moment,
    change: Option<(&dyn Backend, u16)>,
    mut attempt: impl FnMut() -> F,
) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(250));
    let (mut last, mut in_doubt) = (None, false);
    // The time that a change needs for an answer.
    let mut needed = LATENESS;
    let mut failure = loop {
        let mut unreached = None;
        if let Some((backend, slot)) = change.filter(|_| !in_doubt)
            && let Some(last) = last.take()
        {
            match timeout(until.left().saturating_sub(needed), backend.reach(slot)).await {
                Ok(Err(failure)) => unreached = Some(failure),
                Ok(Ok(())) if until.left() > needed => {}
                _ => break last,
            }
        }
        let allowed = until.left();
        let failure = match unreached {
            Some(failure) => failure,
            // Pinned in place, since moving a future of this size costs as much as a batched call.
            None => match timeout(allowed, pin!(attempt())).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(failure)) => failure,
                Err(_) => {
                    in_doubt = true;
                    break last.unwrap_or_else(|| Failure::new(Fate::Unknown, "no answer in time"));
                }
            },
        };
        in_doubt |= matches!(failure.fate, Fate::Unknown | Fate::Unconfirmed);
        let (pause, left) = (backoff.pause(), until.left());
        if !failure.is_outage() {
            needed = needed.max(allowed.saturating_sub(left) + LATENESS);
        }
        if failure.fate == Fate::Refused || pause >= left {
            break failure;
        }
        tracing::debug!(reason = %failure.reason, "trying a call again");
        crate::metrics::retry(failure.fate);
        last = Some(failure);
        tokio::time::sleep(pause).await;
    };
    if in_doubt {
        failure.fate = Fate::Unknown;
    }
    Err(failure)
}
