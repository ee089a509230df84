//! Follows one request for a lock, and one lease. Each is reported once, however it ends.
//!
//! The warnings are `tracing` events, and need no recorder.

use std::pin::pin;
use std::time::Duration;

use metrics::{Counter, Histogram, counter, histogram};

use super::chain::Chain;
use super::group::Group;
use super::{meter, outcome};
use crate::error::{Error, Loss, printable};
use crate::host::Moment;

/// The counters that alerts watch are registered at zero, so that their first rise shows.
pub(super) struct Handles {
    acquired: Counter,
    failed: Chain<&'static str, Counter>,
    waits: Histogram,
    slow_waits: Counter,
    holds: Histogram,
    lost: [Counter; 3],
}

impl Handles {
    pub fn new(label: &str) -> Self {
        let group = || label.to_owned();
        let lost =
            |why| counter!("redlatch_leases_lost_total", "group" => group(), "reason" => why);
        Self {
            acquired: acquires(label, "acquired"),
            failed: Chain::default(),
            waits: histogram!("redlatch_wait_seconds", "group" => group()),
            slow_waits: counter!("redlatch_slow_waits_total", "group" => group()),
            holds: histogram!("redlatch_hold_seconds", "group" => group()),
            lost: ["expired", "max_hold", "removed"].map(lost),
        }
    }
}

fn acquires(group: &str, outcome: &'static str) -> Counter {
    counter!("redlatch_acquires_total", "group" => group.to_owned(), "outcome" => outcome)
}

fn group(name: &[u8]) -> Option<&'static Group> {
    meter().map(|meter| meter.groups.of(name))
}

/// A request for a lock. If it is dropped before it ends, it counts as cancelled.
pub(crate) struct Wait {
    group: Option<&'static Group>,
    started: Moment,
    slow_after: Duration,
    is_slow: bool,
}

impl Wait {
    pub fn begin(name: &[u8], started: Moment, slow_after: Duration) -> Self {
        Self { group: group(name), started, slow_after, is_slow: false }
    }

    /// Awaits `pause`. If the wait turns slow meanwhile, it warns of the `obstacle`.
    pub async fn during<T>(
        &mut self,
        pause: impl Future<Output = T>,
        obstacle: impl FnOnce() -> Option<Error>,
    ) -> T {
        let mut pause = pin!(pause);
        if !self.is_slow && !self.slow_after.is_zero() {
            let left = (self.started + self.slow_after).left();
            if let Ok(value) = tokio::time::timeout(left, &mut pause).await {
                return value;
            }
            if let Some(obstacle) = obstacle() {
                self.turn_slow();
                tracing::warn!("still waiting after {:?}: {obstacle}", self.slow_after);
            }
        }
        pause.await
    }

    fn turn_slow(&mut self) {
        if let (Some(group), false) = (self.group, std::mem::replace(&mut self.is_slow, true)) {
            group.locks().slow_waits.increment(1);
        }
    }

    /// Gives the lease's [`Tenure`].
    pub fn granted(mut self) -> Tenure {
        let group = self.group;
        let since = self.end(None);
        Tenure { group, since, stage: Stage::Held }
    }

    pub fn failed(mut self, error: &Error) {
        self.end(Some(outcome(error)));
    }

    pub fn forget(mut self) {
        self.group = None;
    }

    /// Gives the time, if there is a recorder to want it.
    fn end(&mut self, failure: Option<&'static str>) -> Moment {
        let Some(group) = self.group else { return Moment::START };
        let (handles, now) = (group.locks(), Moment::now());
        if !self.slow_after.is_zero() && now - self.started >= self.slow_after {
            self.turn_slow();
        }
        self.group = None;
        handles.waits.record((now - self.started).as_secs_f64());
        let counter = failure.map_or(&handles.acquired, |outcome| {
            let new = || (outcome, acquires(&group.label, outcome));
            handles.failed.find_or_add(|&known| known == outcome, new)
        });
        counter.increment(1);
        now
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        self.end(Some("cancelled"));
    }
}

/// A lease, from its grant to its end.
#[derive(Clone, Copy)]
pub(crate) struct Tenure {
    group: Option<&'static Group>,
    since: Moment,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Held,
    /// The server may yet answer that it was lost.
    Released,
    Over,
}

impl Tenure {
    /// For a token that holds nothing.
    pub const NONE: Self = Self { group: None, since: Moment::START, stage: Stage::Over };

    /// For a lease that was granted elsewhere.
    pub fn resumed(name: &[u8]) -> Self {
        Self { group: group(name), since: Moment::now(), stage: Stage::Held }
    }

    /// Takes note of an end. What it gives reports that, and is to be called with no lock held.
    pub fn end(&mut self, now: Moment, reason: Loss) -> impl FnOnce(&[u8]) + use<> {
        let was = *self;
        if was.stage == Stage::Held {
            self.stage = if reason == Loss::Released { Stage::Released } else { Stage::Over };
        }
        move |name| {
            if was.stage == Stage::Held {
                if let Some(group) = was.group {
                    group.locks().holds.record((now - was.since).as_secs_f64());
                }
                was.lost(name, reason);
            }
        }
    }

    /// Like [`end`](Self::end), for a release that found the lease gone.
    pub fn was_gone(&mut self) -> impl FnOnce(&[u8]) + use<> {
        let was = std::mem::replace(self, Self::NONE);
        move |name| {
            if was.stage == Stage::Released {
                was.lost(name, Loss::Removed);
            }
        }
    }

    fn lost(&self, name: &[u8], reason: Loss) {
        let place = match reason {
            Loss::Expired => 0,
            Loss::MaxHold => 1,
            Loss::Removed => 2,
            Loss::Released => return,
        };
        if let Some(group) = self.group {
            group.locks().lost[place].increment(1);
        }
        tracing::warn!(name = printable(name), %reason, "a lease was lost");
    }
}
