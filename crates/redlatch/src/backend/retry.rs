//! Tries a repeatable call again until it works or its time is up.

use std::pin::pin;
use std::time::Duration;

use super::{Failure, Fate};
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
    repeat(until, false, attempt)
}

/// [`persist`] for a change that its caller has to follow up if the outcome is unknown.
///
/// An attempt that `until` cuts short may yet run. So while none has reached the server, it starts
/// no attempt that would not have time to fail as the others did.
pub(crate) fn persist_change<T, F>(
    until: Moment,
    attempt: impl FnMut() -> F,
) -> impl Future<Output = Result<T, Failure>>
where
    F: Future<Output = Result<T, Failure>>,
{
    repeat(until, true, attempt)
}

async fn repeat<T, F>(
    until: Moment,
    avoids_doubt: bool,
    mut attempt: impl FnMut() -> F,
) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(250));
    let (mut last, mut in_doubt) = (None, false);
    let mut slowest = Duration::ZERO;
    let mut failure = loop {
        let allowed = until.left();
        // Pinned in place, since moving a future of this size costs as much as a batched call.
        let failure = match tokio::time::timeout(allowed, pin!(attempt())).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(failure)) => failure,
            Err(_) => {
                in_doubt = true;
                break last.unwrap_or_else(|| Failure::new(Fate::Unknown, "no answer in time"));
            }
        };
        in_doubt |= matches!(failure.fate, Fate::Unknown | Fate::Unconfirmed);
        let (pause, left) = (backoff.pause(), until.left());
        slowest = slowest.max(allowed.saturating_sub(left));
        let needed = if avoids_doubt && !in_doubt { slowest + LATENESS } else { Duration::ZERO };
        if failure.fate == Fate::Refused || pause + needed >= left {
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
