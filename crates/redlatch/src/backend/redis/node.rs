//! One data server: its current session, and what outlives a session.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::Common;
use super::gate::{Closure, Gate};
use super::info::Info;
use super::link::Link;
use super::replicas::Replicas;
use super::session::Session;
use super::shared::SharedWork;
use crate::backend::{Failure, Fate};
use crate::config::Address;

/// How many keys one step of a scan looks at.
pub(crate) const SCAN_COUNT: u32 = 1000;

pub(super) struct Node {
    pub common: Arc<Common>,
    pub address: Address,
    pub replicas: Mutex<Replicas>,
    /// The authority's last word on this node.
    pub verdict: SharedWork<Result<(), String>>,
    link: Link<Session>,
    /// The run id of the process that this node or a sibling last reached at the address.
    process: Arc<Mutex<Option<String>>>,
    /// A call failed in a way that a failover could explain.
    suspect: AtomicBool,
    /// The common's count of failovers when this node was last found to be in place.
    failovers: AtomicU64,
}

/// Where a node's own record may be kept: in one of these slots, or else in the server's record.
#[derive(Default)]
pub(super) struct Anchors {
    pub slots: Vec<u16>,
    /// The last slot is one that the node is importing.
    pub asking: bool,
}

impl Node {
    pub fn new(common: &Arc<Common>, address: Address) -> Self {
        let (replicas, verdict, link, process, suspect) = Default::default();
        Self {
            common: common.clone(),
            address,
            replicas,
            verdict,
            link,
            process,
            suspect,
            failovers: common.failovers().into(),
        }
    }

    /// The same node with no connection yet.
    pub fn sibling(&self, common: &Arc<Common>) -> Self {
        let replicas = self.replicas.lock().clone();
        Self {
            replicas: replicas.into(),
            process: self.process.clone(),
            ..Self::new(common, self.address.clone())
        }
    }

    pub fn is_suspect(&self) -> bool {
        self.suspect.load(Relaxed) || self.failovers.load(Relaxed) != self.common.failovers()
    }

    /// Records a lookup that began when the common had seen this many failovers.
    pub fn clear(&self, failovers: u64) {
        self.suspect.store(false, Relaxed);
        self.failovers.store(failovers, Relaxed);
    }

    /// Reconnects after a failover behind the node's address.
    pub fn follow_address(&self) {
        let failovers = self.common.failovers();
        if self.failovers.load(Relaxed) != failovers
            && self.failovers.swap(failovers, Relaxed) != failovers
        {
            self.link.retire();
        }
    }

    /// Takes note of a failed call.
    pub fn note(&self, failure: &Failure) {
        if failure.fate != Fate::Refused && !matches!(&*failure.code, "ASK" | "TRYAGAIN") {
            self.suspect.store(true, Relaxed);
        }
    }

    pub async fn session(&self, deadline: Instant) -> Result<Arc<Session>, Failure> {
        let open = || async {
            let session = Session::open(&self.common, &self.address, deadline).await?;
            if let Some(member) = &self.common.member {
                member.admit(&self.address, &session.info, self.common.traits())?;
            }
            self.replicas.lock().learn(&session.info);
            let run = session.info.field("run_id");
            let before = self.process.lock().replace(run.to_owned());
            // A proxy over several shards may show any of them.
            if before.is_some_and(|before| before != run) && !self.common.traits().slots {
                self.failovers.fetch_add(1, Relaxed);
                self.common.report_failover();
            }
            Ok(session)
        };
        self.link.get(deadline, open).await
    }

    /// Asks the server whether it may have forgotten, and keeps the answer in the session.
    pub async fn read_gate(
        &self,
        session: &Session,
        anchors: Anchors,
        deadline: Instant,
    ) -> Result<Option<Closure>, Failure> {
        let info = Info::new([session.ask(redis::cmd("INFO"), deadline).await?])?;
        let mut slots = anchors.slots.iter().copied();
        loop {
            let key = self.common.config.keys.record(slots.next());
            let is_last = slots.len() == 0;
            let asking = anchors.asking && is_last;
            match Gate::read(&self.common, session, &info, &key, asking, deadline).await {
                Ok(gate) => return Ok(session.gate.lock().insert(gate).closure),
                Err(failure) if !is_last && matches!(&*failure.code, "MOVED" | "ASK") => {}
                Err(failure) => {
                    if &*failure.code == "READONLY" {
                        session.retire();
                    }
                    return Err(failure.without_effect());
                }
            }
        }
    }

    pub async fn subscribe(&self, channel: &[u8], deadline: Instant) -> bool {
        let Ok(session) = self.session(deadline).await else { return false };
        let subscribe = async {
            let mut subscriptions = session.subscriptions.lock().await;
            match subscriptions.known(channel) {
                Some(known) => known,
                None => Box::pin(subscriptions.add(&self.common, &self.address, channel)).await,
            }
        };
        timeout_at(deadline, subscribe).await.unwrap_or(false)
    }

    /// The next cursor, zero at the end, and some keys.
    pub async fn scan(
        &self,
        cursor: u64,
        pattern: &[u8],
        deadline: Instant,
    ) -> Result<(u64, Vec<Vec<u8>>), Failure> {
        let mut scan = redis::cmd("SCAN");
        scan.arg(cursor).arg(("MATCH", pattern, "COUNT", SCAN_COUNT, "TYPE", "string"));
        self.session(deadline).await?.ask(scan, deadline).await
    }
}
