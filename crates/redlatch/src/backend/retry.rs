//! Tries a repeatable call again until it works or its time is up.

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
    let mut last: Option<Failure> = None;
    let (mut in_doubt, mut in_flight) = (false, false);
    let attempts = async {
        let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(250));
        loop {
            in_flight = true;
            let failure = match attempt().await {
                Ok(value) => return Some(value),
                Err(failure) => last.insert(failure),
            };
            in_flight = false;
            in_doubt |= matches!(failure.fate, Fate::Unknown | Fate::Unconfirmed);
            let pause = backoff.pause();
            if failure.fate == Fate::Refused || pause >= until.left() {
                return None;
            }
            tracing::debug!(reason = %failure.reason, "trying a call again");
            tokio::time::sleep(pause).await;
        }
    };
    if let Ok(Some(value)) = tokio::time::timeout(until.left(), attempts).await {
        return Ok(value);
    }
    let mut failure = last.unwrap_or_else(|| Failure::new(Fate::Unknown, "no answer in time"));
    if in_doubt || in_flight {
        failure.fate = Fate::Unknown;
    }
    Err(failure)
}
