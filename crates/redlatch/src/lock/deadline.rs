//! When a lease ends by its holder's own clock.
//!
//! It does no I/O. It counts from when a confirmed request was sent, so it always ends before the
//! server's expiry. Once it has been seen to end, nothing brings it back.

use std::time::Duration;

use crate::error::{Error, Loss, Result};
use crate::host::Moment;

/// A lease's length in whole milliseconds, from 1 ms to 365 days.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ttl(u64);

impl Ttl {
    pub const DEFAULT: Self = Self(10_000);
    const LONGEST: Duration = Duration::from_secs(365 * 86_400);

    /// `what` names the setting in the error.
    pub fn new(what: &str, ttl: Duration) -> Result<Self> {
        if (Duration::from_millis(1)..=Self::LONGEST).contains(&ttl) {
            Ok(Self(ttl.as_millis() as u64))
        } else {
            Err(Error::Invalid(format!("{what} must be between 1 ms and 365 days, not {ttl:?}")))
        }
    }

    pub fn millis(self) -> u64 {
        self.0
    }

    pub fn get(self) -> Duration {
        Duration::from_millis(self.0)
    }
}

/// Until when a holder may rely on `millis` that a server granted to a request sent at `sent`.
///
/// The margin is 1% for clocks that run at different rates, and up to 2 ms for the server's rounding.
pub(super) fn trusted_until(sent: Moment, millis: u64) -> Moment {
    let granted = Duration::from_millis(millis);
    sent + (granted - granted / 100 - (granted / 10).min(Duration::from_millis(2)))
}

#[derive(Debug)]
pub(super) struct Deadline {
    until: Moment,
    /// Set by `max_hold`; no renewal passes it.
    cap: Moment,
    ended: Option<Loss>,
}

impl Deadline {
    /// For a lease still being asked for: it ends only if told to.
    pub fn pending() -> Self {
        Self { until: Moment::NEVER, cap: Moment::NEVER, ended: None }
    }

    /// When it ends, unless it is renewed.
    pub fn end(&self) -> Moment {
        self.until.min(self.cap)
    }

    /// What a server must grant now to keep the lease to its end, with the margin added again.
    pub fn millis_to_cover(&self) -> u64 {
        let left = self.end().left();
        (left + left / 50).as_millis() as u64 + 3
    }

    pub fn is_capped(&self) -> bool {
        self.cap <= self.until
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    /// The time left, or why there is none.
    pub fn check(&mut self, now: Moment) -> Result<Duration, Loss> {
        if self.ended.is_none() && now >= self.end() {
            self.ended = Some(if self.is_capped() { Loss::MaxHold } else { Loss::Expired });
        }
        self.ended.map_or(Ok(self.end() - now), Err)
    }

    /// Takes in a confirmation that arrived at `now`.
    pub fn prolong(&mut self, now: Moment, until: Moment) {
        if self.check(now).is_ok() {
            self.until = self.until.max(until);
        }
    }

    pub fn shorten(&mut self, until: Moment) {
        self.until = self.until.min(until);
    }

    pub fn cap(&mut self, at: Moment) {
        self.cap = at;
    }

    /// Ends it for `reason`, or says what had ended it before.
    pub fn stop(&mut self, now: Moment, reason: Loss) -> Result<(), Loss> {
        self.check(now)?;
        self.ended = Some(reason);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: u64) -> Moment {
        Moment::START + Duration::from_millis(millis)
    }

    fn until(millis: u64) -> Deadline {
        let mut deadline = Deadline::pending();
        deadline.shorten(at(millis));
        deadline
    }

    #[test]
    fn a_grant_is_trusted_for_less_than_its_ttl_but_never_for_nothing() {
        assert_eq!(trusted_until(at(5), 10_000), at(9_903));
        assert!((at(0)..at(1)).contains(&trusted_until(at(0), 1)));
        assert!(trusted_until(at(0), 1) > at(0));
    }

    #[test]
    fn a_confirmation_that_arrives_after_the_end_is_ignored() {
        let mut deadline = until(100);
        deadline.prolong(at(100), at(500));
        assert_eq!(deadline.check(at(101)), Err(Loss::Expired));
    }

    #[test]
    fn an_older_confirmation_does_not_shorten() {
        let mut deadline = until(100);
        deadline.prolong(at(50), at(150));
        deadline.prolong(at(60), at(120));
        assert_eq!(deadline.check(at(140)), Ok(Duration::from_millis(10)));
    }

    #[test]
    fn no_renewal_passes_the_cap() {
        let mut deadline = until(100);
        deadline.cap(at(120));
        deadline.prolong(at(50), at(500));
        assert_eq!(deadline.check(at(120)), Err(Loss::MaxHold));
    }

    #[test]
    fn the_first_reason_stands() {
        let mut deadline = until(100);
        assert_eq!(deadline.stop(at(1), Loss::Released), Ok(()));
        assert_eq!(deadline.stop(at(2), Loss::Removed), Err(Loss::Released));
    }

    #[test]
    fn a_ttl_outside_the_range_is_refused() {
        for ttl in
            [Duration::ZERO, Duration::from_micros(999), Ttl::LONGEST + Duration::from_nanos(1)]
        {
            assert!(Ttl::new("a TTL", ttl).is_err(), "{ttl:?}");
        }
        assert_eq!(Ttl::new("a TTL", Ttl::LONGEST).unwrap().get(), Ttl::LONGEST);
    }
}
