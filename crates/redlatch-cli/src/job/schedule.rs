//! When a job must be stopped, given what is left of its lease.
//!
//! A healthy lease always has about two thirds of its length left. TERM comes well below that, and
//! KILL comes a margin before the end, so the job is gone before anyone else can have the lock.

use std::time::Duration;

use nix::time::ClockId;

#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;

/// The longest sleep between two looks at the clock. Timers stand still while a machine is
/// suspended, and leases do not.
pub const LONGEST_SLEEP: Duration = Duration::from_millis(200);

/// A monotonic time that counts suspend and is the same in every process.
pub fn now() -> Duration {
    CLOCK.now().map_or(Duration::MAX, Duration::from)
}

/// When the job gets TERM and when KILL, on the clock of [`now`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Deadline {
    pub term: Duration,
    pub kill: Duration,
}

impl Deadline {
    pub const NEVER: Self = Self { term: Duration::MAX, kill: Duration::MAX };

    /// TERM at once, and KILL after `kill_after` unless it was due sooner.
    pub fn hastened(self, kill_after: Duration) -> Self {
        let now = now();
        Self { term: now, kill: self.kill.min(now.saturating_add(kill_after)) }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Schedule {
    /// The time between TERM and KILL.
    pub kill_after: Duration,
    /// The time between KILL and the end of the lease.
    margin: Duration,
}

impl Schedule {
    /// `lease` is the shorter of the TTL and the maximum hold time.
    pub fn new(lease: Duration, kill_after: Option<Duration>) -> Self {
        let default = (lease / 5).min(Duration::from_secs(10));
        Self {
            kill_after: kill_after.unwrap_or(default).min(lease / 3),
            margin: (lease / 15).min(Duration::from_secs(1)),
        }
    }

    /// How long before the end of the lease the job gets TERM.
    pub fn notice(self) -> Duration {
        self.kill_after + self.margin
    }

    /// How often the watchdog is told of renewals.
    pub fn tick(self) -> Duration {
        (self.margin / 2).clamp(Duration::from_millis(1), LONGEST_SLEEP)
    }

    pub fn deadline(self, remaining: impl FnOnce() -> Duration) -> Deadline {
        // The clock is read first, so that a pause between the two readings errs on the early side.
        let kill = now().saturating_add(remaining()).saturating_sub(self.margin);
        Deadline { term: kill.saturating_sub(self.kill_after), kill }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_lease_leaves_room_to_renew_and_ends_after_the_kill() {
        for lease in [1, 100, 10_000, 3_600_000, 365 * 86_400_000].map(Duration::from_millis) {
            for kill_after in [None, Some(Duration::ZERO), Some(lease), Some(Duration::MAX)] {
                let Schedule { kill_after, margin } = Schedule::new(lease, kill_after);
                assert!(!margin.is_zero() && kill_after + margin <= lease * 2 / 5, "{lease:?}");
            }
        }
    }
}
