//! Waiting out a grace period.

use std::time::Duration;

use super::waiter::HEARTBEAT;
use crate::backend::Recovery;
use crate::client::Core;
use crate::error::{Cause, Error, Result};
use crate::host::Moment;

/// Tells a grace period that will end from a server that never stops evicting.
#[derive(Default)]
pub(crate) struct Vigil {
    since: Option<Moment>,
}

impl Vigil {
    /// How long to wait before asking again.
    pub fn watch(&mut self, core: &Core, recovery: Recovery) -> Result<Duration> {
        let (now, grace) = (Moment::now(), core.config.grace);
        let since = *self.since.get_or_insert(now);
        if recovery.cause == Cause::Eviction && now + recovery.left > since + grace * 2 {
            return Err(Error::Refused {
                server: core.lane.address(),
                reason:
                    "it keeps evicting keys, and an evicted lock could get a second holder; set \
                         maxmemory-policy to noeviction, give it more memory, or add \
                         accept=eviction to the URL"
                        .into(),
            });
        }
        Ok(HEARTBEAT.min(recovery.left + Duration::from_millis(1)))
    }
}
