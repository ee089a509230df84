//! Work that many callers want at once, such as connecting: one of them does it for all.
//!
//! The caller that does it may stop polling. So when half of another's time has passed, that one
//! starts afresh, unless a third already has; a silent server then gets no attempt from each.

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

pub(super) struct Attempt<T> {
    pub began: Instant,
    pub ended: Instant,
    pub outcome: T,
}

struct State<T> {
    last: Option<Attempt<T>>,
    /// The attempts begun so far, and whether the newest is under way.
    begun: u64,
    is_running: bool,
}

pub(super) struct SharedWork<T> {
    state: Mutex<State<T>>,
    ends: Notify,
}

impl<T> Default for SharedWork<T> {
    fn default() -> Self {
        let state = State { last: None, begun: 0, is_running: false };
        Self { state: state.into(), ends: Notify::new() }
    }
}

impl<T: Clone> SharedWork<T> {
    /// The outcome of an attempt that `serves`, or else of `work`. `None` if `deadline` passes
    /// during another's attempt.
    pub async fn run<F: Future<Output = T>>(
        &self,
        deadline: Instant,
        serves: impl Fn(&Attempt<T>) -> bool,
        work: impl FnOnce() -> F,
    ) -> Option<T> {
        let (asked, begun) = (Instant::now(), self.state.lock().begun);
        let halfway = asked + (deadline - asked) / 2;
        let (_running, began) = loop {
            let (end, now) = (self.ends.notified(), Instant::now());
            {
                let mut state = self.state.lock();
                if let Some(last) = state.last.as_ref().filter(|last| serves(last)) {
                    return Some(last.outcome.clone());
                } else if !state.is_running || (now >= halfway && state.begun == begun) {
                    (state.begun, state.is_running) = (state.begun + 1, true);
                    break (Running { work: self, number: state.begun }, now);
                } else if now >= deadline {
                    return None;
                }
            }
            let _ = timeout_at(if now < halfway { halfway } else { deadline }, end).await;
        };
        let outcome = Box::pin(work()).await;
        let ended = Instant::now();
        self.state.lock().last = Some(Attempt { began, ended, outcome: outcome.clone() });
        Some(outcome)
    }
}

/// Tells the others when an attempt ends or is dropped.
struct Running<'a, T> {
    work: &'a SharedWork<T>,
    number: u64,
}

impl<T> Drop for Running<'_, T> {
    fn drop(&mut self) {
        let mut state = self.work.state.lock();
        state.is_running &= state.begun != self.number;
        drop(state);
        self.work.ends.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::pin::pin;
    use std::time::Duration;

    use futures_util::FutureExt;
    use futures_util::future::join_all;

    use super::*;

    /// Asks with ten seconds to spare. The outcome is the number of the attempt.
    async fn ask(work: &SharedWork<u32>, attempts: &Cell<u32>, takes: u64) -> Option<u32> {
        let attempt = async || {
            let number = attempts.replace(attempts.get() + 1);
            tokio::time::sleep(Duration::from_secs(takes)).await;
            number
        };
        work.run(Instant::now() + Duration::from_secs(10), |_| true, attempt).await
    }

    #[tokio::test(start_paused = true)]
    async fn callers_get_the_outcome_of_an_attempt_that_takes_most_of_their_time() {
        let (work, attempts) = Default::default();
        let outcomes = join_all((0..5).map(|_| ask(&work, &attempts, 8))).await;
        assert_eq!(outcomes, [0, 1, 0, 0, 0].map(Some));
    }

    #[tokio::test(start_paused = true)]
    async fn one_caller_stands_in_for_one_that_is_not_polled() {
        let (work, attempts) = Default::default();
        let mut stalled = pin!(ask(&work, &attempts, 1));
        assert!((&mut stalled).now_or_never().is_none());
        let outcomes = join_all((0..5).map(|_| ask(&work, &attempts, 1))).await;
        assert_eq!(outcomes, [Some(1); 5]);
    }

    #[tokio::test(start_paused = true)]
    async fn nobody_waits_for_an_attempt_that_was_dropped() {
        let (work, attempts) = Default::default();
        assert!(ask(&work, &attempts, 1).now_or_never().is_none());
        let started = Instant::now();
        assert_eq!(ask(&work, &attempts, 1).await, Some(1));
        assert_eq!(started.elapsed(), Duration::from_secs(1));
    }
}
