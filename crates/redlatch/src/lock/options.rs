//! The settings of one request for a lock.

use std::sync::Arc;
use std::time::Duration;

use super::acquire::Patience;
use super::deadline::Ttl;
use super::owner::Owner;
use super::record::Mode;
use crate::error::Error;
use crate::host::Moment;

type OnWait = Arc<dyn Fn(&Error) + Send + Sync>;

#[derive(Clone)]
pub(super) struct Options {
    pub mode: Mode,
    pub ttl: Ttl,
    pub renews: bool,
    pub min_hold: Option<Ttl>,
    pub max_hold: Option<Ttl>,
    pub label: Box<[u8]>,
    pub on_wait: Option<OnWait>,
    pub owner: Option<Owner>,
    pub wait: Option<Duration>,
    pub has_own_ttl: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            mode: Mode::Exclusive,
            ttl: Ttl::DEFAULT,
            renews: true,
            min_hold: None,
            max_hold: None,
            label: Box::default(),
            on_wait: None,
            owner: None,
            wait: None,
            has_own_ttl: false,
        }
    }
}

impl Options {
    /// Whether the lease may start with less than its TTL, for the keeper to make up.
    pub fn takes_short_start(&self) -> bool {
        self.renews && !self.has_own_ttl && self.min_hold.is_none()
    }

    /// The lock's first TTL, which covers `min_hold` in case the holder dies.
    pub fn first_millis(&self) -> u64 {
        self.min_hold.map_or(self.ttl, |min_hold| min_hold.max(self.ttl)).millis()
    }

    pub fn patience(&self) -> Patience {
        match self.wait {
            Some(Duration::ZERO) => Patience::Once,
            Some(wait) => Patience::Until(Moment::now() + wait),
            None => Patience::Until(Moment::NEVER),
        }
    }
}
