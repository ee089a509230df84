//! For tools that watch a deployment: its servers, its locks and its fitness.
//!
//! This is what the `doctor`, `exporter`, `slowlog`, `top` and `bench` commands are built on. Only
//! [`Scratch`] writes anything. The rest works on servers that [`Client::connect`] refuses.

mod doctor;
mod scratch;
mod slowlog;
mod survey;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

pub use self::doctor::{Finding, Level, examine};
pub use self::scratch::Scratch;
pub use self::slowlog::SlowCall;
pub use self::survey::{Locks, Survey};
use crate::backend::{Info, Server, Servers};
use crate::error::{Error, Result};
use crate::{Client, Config};

/// Asks each server of a deployment about itself. The embedded engine has none.
pub struct Inspector {
    servers: Servers,
}

/// One server, as it answered.
#[non_exhaustive]
pub struct Node {
    /// Its address, which holds no secret.
    pub address: String,
    /// Whether the URL, the sentinels or the cluster send writes to it.
    pub is_primary: bool,
    /// Why it did not answer, if it is down.
    pub outage: Option<Error>,
    /// The script calls in its slow log, latest first, or why that cannot be read.
    pub slow_calls: Result<Vec<SlowCall>>,
    info: Info,
}

impl Inspector {
    /// It does no I/O, apart from reading the TLS files.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for settings that cannot be used.
    pub fn new(config: Config) -> Result<Self> {
        config.check()?;
        Ok(Self { servers: Servers::new(&Arc::new(config))? })
    }

    /// Every server, by address, and why the sentinels or the cluster could not list them, if they
    /// could not; those known before are then asked. It takes at most about twice `timeout`.
    pub async fn nodes(&mut self) -> (Vec<Node>, Option<Error>) {
        let unlisted = self.servers.discover().await.err();
        (join_all(self.servers.all.iter().map(Node::read)).await, unlisted)
    }
}

impl Node {
    async fn read(server: &Server) -> Self {
        let address = crate::error::printable(server.address().to_string().as_bytes());
        let (info, slow_calls) = tokio::join!(server.info("all"), slowlog::read(server));
        let (info, outage) = match info {
            Ok(info) => (info, None),
            Err(failure) if failure.is_forbidden() => (Info::default(), None),
            Err(failure) => (Info::default(), Some(failure.into_error(&address))),
        };
        let slow_calls = slow_calls.map_err(|failure| failure.into_error(&address));
        Self { address, is_primary: server.is_primary, outage, slow_calls, info }
    }

    /// A field of its INFO. `None` if it has no such field, is down, or forbids INFO.
    pub fn field(&self, name: &str) -> Option<&str> {
        Some(self.info.field(name)).filter(|value| !value.is_empty())
    }

    /// A [`field`](Self::field) that is a number.
    pub fn number(&self, name: &str) -> Option<f64> {
        self.field(name)?.parse().ok()
    }

    /// How many of its replicas are in step and have been heard from lately.
    pub fn replicas_in_step(&self) -> Option<u32> {
        self.field("connected_slaves").map(|_| self.info.prompt_replicas())
    }

    /// How many scripts it has run since it started, and the time that they took.
    pub fn script_totals(&self) -> Option<(u64, Duration)> {
        let total = |part: &str| -> u64 {
            let lines = ["cmdstat_eval", "cmdstat_evalsha"].map(|name| self.info.field(name));
            let parts = lines.iter().flat_map(|line| line.split(','));
            parts.filter_map(|it| it.strip_prefix(part)?.parse::<u64>().ok()).sum()
        };
        self.field("role").map(|_| (total("calls="), Duration::from_micros(total("usec="))))
    }
}

/// A client that never reads or writes the server's record, and so needs no INFO either.
async fn onlooker(config: &Config) -> Result<Client> {
    Client::connect(config.clone().grace(Duration::ZERO)).await
}
