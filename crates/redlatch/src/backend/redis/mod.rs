//! Redis and Valkey servers.
//!
//! A `deployment` finds the `node` for each call. An `exchange` runs the calls over the node's
//! `session`, and then checks the `gate` and the replicas, so a result that leaves here stands.

mod cluster;
mod confirm;
mod connect;
mod connection;
mod deployment;
mod dial;
mod errors;
mod exchange;
mod gate;
mod info;
mod informant;
#[cfg(feature = "internal")]
mod inspect;
mod link;
mod listener;
mod node;
mod poll;
mod replicas;
mod sentinel;
mod session;
mod shared;
mod single;
mod subscriptions;
#[cfg(feature = "tls")]
mod tls;
mod upkeep;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub(super) use self::connect::connect;
use self::dial::Dialer;
use self::single::Roster;
pub(crate) use self::upkeep::kill_script;
#[cfg(feature = "internal")]
pub(crate) use self::{info::Info, inspect::Server, inspect::Servers, node::SCAN_COUNT};
use super::{Wake, Wakes};
use crate::config::Config;

/// What all the connections of one backend share.
#[derive(Clone)]
struct Common {
    config: Arc<Config>,
    dialer: Dialer,
    wakes: Wakes,
    /// The key of the server's record, where slots are not enforced.
    record: Vec<u8>,
    traits: OnceLock<Traits>,
    /// Counts the failovers that this backend and its siblings have noticed. A call that needs no
    /// confirmation, such as a release, would otherwise go on reaching the old primary.
    failovers: Arc<AtomicU64>,
    /// Set for the servers of a Redlock.
    member: Option<Roster>,
}

/// What kind of server this is, as its first connection found.
#[derive(Clone, Copy)]
struct Traits {
    cluster: bool,
    /// Also true behind a proxy that looks like one server but answers CROSSSLOT.
    slots: bool,
    info_in_scripts: bool,
}

impl Traits {
    const CLUSTER: Self = Self { cluster: true, slots: true, info_in_scripts: false };
}

impl Common {
    fn traits(&self) -> Traits {
        let plain = Traits { cluster: false, slots: false, info_in_scripts: true };
        self.traits.get().copied().unwrap_or(plain)
    }

    fn failovers(&self) -> u64 {
        self.failovers.load(Relaxed)
    }

    /// Makes every sibling look for the primary again, and tells the client.
    fn report_failover(&self) {
        self.failovers.fetch_add(1, Relaxed);
        (self.wakes)(Wake::Disconnected);
    }

    /// Whether the client, and not each script, watches for the server to forget.
    fn client_keeps_gate(&self) -> bool {
        let traits = self.traits();
        !self.config.grace.is_zero() && (traits.cluster || !traits.info_in_scripts)
    }
}
