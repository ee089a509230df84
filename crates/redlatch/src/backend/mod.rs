//! The seam between what Redlatch does and where it runs.
//!
//! A backend is one logical server: it runs scripts, delivers wake-ups and knows whether the server
//! may have forgotten data. It knows nothing of locks, sales or ledgers.

mod batch;
mod call;
mod failure;
#[cfg(feature = "local")]
pub(crate) mod local;
mod redis;
mod retry;
mod script;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use ::redis::Value;
use futures_util::future::BoxFuture;

pub(crate) use self::batch::{Answered, Batcher, Member, Outcome};
pub(crate) use self::call::{Call, Reply, Request, Words};
pub(crate) use self::failure::{Failure, Fate};
pub(crate) use self::redis::kill_script;
#[cfg(feature = "internal")]
pub(crate) use self::redis::{Info, SCAN_COUNT, Server, Servers};
pub(crate) use self::retry::{Backoff, persist, persist_change};
#[cfg(feature = "internal")]
pub(crate) use self::script::Listed;
pub(crate) use self::script::{Lua, lua};
use crate::config::{Config, Target};
use crate::error::{Cause, Result};

/// One logical server, with connections that live on the runtime that first uses them.
///
/// Connections are opened when needed and replaced when they break or stop answering.
pub(crate) trait Backend: Send + Sync {
    /// Names the server in errors. It holds no secret.
    fn address(&self) -> &str;

    /// Whether all the keys of one call must be in one slot.
    fn has_slots(&self) -> bool;

    /// A small number for the node that serves `slot`, so that each node gets batches of its own.
    /// It may be stale: [`run`](Self::run) routes every call itself.
    fn shard(&self, slot: u16) -> usize;

    /// How many nodes there are, as last heard.
    fn shards(&self) -> usize {
        1
    }

    /// Runs each call of the request once, pipelined, and gives their results in order.
    ///
    /// It ends within about `request.patience`. It sends a call again only when the server says
    /// that it did not run (NOSCRIPT, MOVED, ASK); every other retry is the caller's.
    fn run<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Vec<Result<Reply, Failure>>>;

    /// Waits until a call for `slot` could go out at once, which costs no I/O if it already could.
    /// It has no effect, so its failure is never [`Fate::Unknown`].
    fn reach(&self, _slot: u16) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async { Ok(()) })
    }

    /// Makes sure that `channel` is subscribed on the node that serves `slot`, which costs no I/O
    /// if it already is. `false` means that it cannot be, and the caller must poll.
    fn subscribe<'a>(&'a self, slot: u16, channel: &'a [u8]) -> BoxFuture<'a, bool>;

    /// Whether a gated script's work stands as soon as it has run, with no check to follow, so that
    /// a message that it published can be taken at its word.
    fn is_final(&self, slot: u16) -> bool;

    /// Whether a confirmed call may wait for replicas, which holds up the calls behind it.
    fn has_replicas(&self, _slot: u16) -> bool {
        false
    }

    /// The longest grace period that any node has left.
    fn recovery(&self) -> BoxFuture<'_, Result<Option<Recovery>, Failure>>;

    /// One step of a scan for string keys that match the glob `pattern`, on all nodes in turn. It
    /// starts from the default cursor, and returns the next one unless the scan is over.
    fn scan<'a>(
        &'a self,
        cursor: Cursor,
        pattern: &'a [u8],
    ) -> BoxFuture<'a, Result<Page, Failure>>;

    /// Compiles `script` on every primary, and runs it nowhere.
    fn preload<'a>(&'a self, _script: &'a Lua) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async { Ok(()) })
    }

    /// How the node that serves `slot` could lose keys that have no expiry, with the cure.
    fn frailty(&self, _slot: u16) -> BoxFuture<'_, Result<Option<&'static str>, Failure>> {
        Box::pin(async { Ok(None) })
    }

    /// The same server over connections of its own, for another runtime. It does no I/O.
    fn sibling(&self, wakes: Wakes) -> Arc<dyn Backend>;
}

impl dyn Backend + '_ {
    /// [`run`](Backend::run) for a request with one call.
    pub async fn run_one(&self, request: &Request) -> Result<Value, Failure> {
        let reply = self.run(request).await.pop();
        Ok(reply.unwrap_or_else(|| Err(Failure::new(Fate::Unknown, "it gave no reply")))?.value)
    }
}

/// Receives a backend's wake-ups. It must not block.
pub(crate) type Wakes = Arc<dyn Fn(Wake<'_>) + Send + Sync>;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Wake<'a> {
    /// Something was published on a subscribed channel.
    Message(&'a [u8]),
    /// A subscription ended or the primary changed, so messages may have been missed.
    Disconnected,
}

/// A grace period under way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Recovery {
    pub left: Duration,
    pub cause: Cause,
}

impl Recovery {
    /// From the two values that `lua/include/server.lua` reports.
    pub fn new(left_ms: u64, cause: &[u8]) -> Self {
        let cause = match cause {
            b"eviction" => Cause::Eviction,
            b"promotion" => Cause::Promotion,
            _ => Cause::Restart,
        };
        Self { left: Duration::from_millis(left_ms), cause }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub node: usize,
    pub at: u64,
}

#[derive(Debug)]
pub(crate) struct Page {
    pub keys: Vec<Vec<u8>>,
    pub next: Option<Cursor>,
}

/// Opens the configured backends: one, or one for each server of a Redlock.
pub(crate) async fn connect(config: &Arc<Config>, wakes: Wakes) -> Result<Vec<Arc<dyn Backend>>> {
    match &config.target {
        #[cfg(feature = "local")]
        Target::Local(_) | Target::Memory => Ok(vec![local::open(config, wakes)?]),
        #[cfg(not(feature = "local"))]
        Target::Local(_) | Target::Memory => Err(crate::Error::Invalid(
            "local: and memory: need the redlatch crate's \"local\" feature".into(),
        )),
        _ => redis::connect(config, wakes).await,
    }
}
