//! Tries a repeatable call again until it works or its time is up.

use std::pin::pin;
use std::time::Duration;

use super::{Failure, Fate};
use crate::host::Moment;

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
pub(crate) async fn persist<T, F>(
    until: Moment,
    mut attempt: impl FnMut() -> F,
) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(250));
    let (mut last, mut in_doubt) = (None, false);
    let mut failure = loop {
        // Pinned in place, since moving a future of this size costs as much as a batched call.
        let failure = match tokio::time::timeout(until.left(), pin!(attempt())).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(failure)) => failure,
            Err(_) => {
                in_doubt = true;
                break last.unwrap_or_else(|| Failure::new(Fate::Unknown, "no answer in time"));
            }
        };
        in_doubt |= matches!(failure.fate, Fate::Unknown | Fate::Unconfirmed);
        let pause = backoff.pause();
        if failure.fate == Fate::Refused || pause >= until.left() {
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
