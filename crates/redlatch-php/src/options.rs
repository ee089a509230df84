//! The named arguments that the ways of taking a lock have in common.

use std::time::Duration;

use redlatch::{Error, Lock, Result};

use crate::engine::{self, Arguments, Bytes, Outcome, Param, Signature};
use crate::request;

macro_rules! group {
    ($(#[$doc:meta])* $group:ident { $($field:ident: $kind:ty = $default:tt,)* }) => {
        $(#[$doc])*
        pub struct $group { $($field: $kind),* }

        impl Param for $group {
            fn declare(signature: &mut Signature, _: &str, _: &str) {
                $(<$kind>::declare(signature, stringify!($field), stringify!($default));)*
            }

            fn take(arguments: &mut Arguments<'_>, _: &str) -> Outcome<Self> {
                Ok(Self { $($field: arguments.take(stringify!($default))?),* })
            }
        }
    };
}

group! {
    /// How long a lease lasts.
    Timing {
        ttl: Option<Duration> = null,
        renew: bool = true,
        min_hold: Option<Duration> = null,
        max_hold: Option<Duration> = null,
    }
}

group! {
    /// Who holds the lock, and with whom.
    Holding {
        shared: bool = false,
        limit: Option<u32> = null,
        permits: u32 = 1,
        label: Option<Bytes> = null,
        reentrant: bool = true,
    }
}

/// `set(builder, value)` if there is a value.
pub fn maybe<B, T>(builder: B, value: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => set(builder, value),
        None => builder,
    }
}

impl Timing {
    /// Refuses `if ($client->tryLock($name)) { … }`, whose work would run with no lock at all.
    pub fn check_lease_is_kept(&self) -> Result<()> {
        if self.min_hold.is_some() || !engine::is_result_discarded() {
            return Ok(());
        }
        Err(Error::Invalid(
            "the lock would be released at once, because nothing keeps its lease; assign the \
             lease to a variable, or use synchronized()"
                .into(),
        ))
    }

    pub fn apply<G>(self, lock: Lock<G>) -> Lock<G> {
        let lock = maybe(lock.renew(self.renew), self.ttl, Lock::ttl);
        let lock = maybe(lock, self.min_hold, Lock::min_hold);
        maybe(lock, self.max_hold, Lock::max_hold)
    }
}

impl Holding {
    pub fn apply<G>(self, lock: Lock<G>) -> Result<Lock<G>> {
        let lock = maybe(lock, self.label, Lock::label);
        let problem = match self.limit {
            // Never re-entered: a script that asks for a permit twice wants two.
            Some(limit) if !self.shared => return Ok(lock.permits(self.permits, limit)),
            Some(_) => "a lock cannot be both shared and a semaphore; give shared or limit",
            None if self.permits != 1 => "permits needs the semaphore's limit too",
            None => {
                let lock = if self.shared { lock.shared() } else { lock };
                return Ok(if self.reentrant { lock.owner(&request::owner()) } else { lock });
            }
        };
        Err(Error::Invalid(problem.into()))
    }
}
