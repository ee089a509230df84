//! One data server: its current session, and what outlives a session.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::connection::Link;
use super::gate::{Closure, Gate};
use super::info::Info;
use super::replicas::Replicas;
use super::session::Session;
use super::{Site, errors};
use crate::backend::{Failure, Fate};
use crate::config::Address;

/// How many keys one step of a scan looks at.
const SCAN_COUNT: u32 = 1000;

pub(super) struct Node {
    pub site: Arc<Site>,
    pub address: Address,
    pub replicas: Mutex<Replicas>,
    /// The authority's last word on this node, and when it was asked for.
    pub verdict: tokio::sync::Mutex<Option<(Instant, Result<(), String>)>>,
    link: Link<Session>,
    /// A call failed in a way that a failover could explain.
    suspect: AtomicBool,
}

/// Where a node's own record may be kept: in one of these slots, or else in the server's record.
#[derive(Default)]
pub(super) struct Anchors {
    pub slots: Vec<u16>,
    /// The last slot is one that the node is importing.
    pub asking: bool,
}

impl Node {
    pub fn new(site: &Arc<Site>, address: Address) -> Self {
        let (replicas, verdict, link, suspect) = Default::default();
        Self { site: site.clone(), address, replicas, verdict, link, suspect }
    }

    /// The same node with no connection yet.
    pub fn sibling(&self, site: &Arc<Site>) -> Self {
        let replicas = self.replicas.lock().clone();
        Self { replicas: replicas.into(), ..Self::new(site, self.address.clone()) }
    }

    pub fn is_suspect(&self) -> bool {
        self.suspect.load(Relaxed)
    }

    pub fn set_suspect(&self, suspect: bool) {
        self.suspect.store(suspect, Relaxed);
    }

    /// Takes note of a failed call.
    pub fn note(&self, failure: &Failure) {
        if failure.fate != Fate::Refused && !matches!(&*failure.code, "ASK" | "TRYAGAIN") {
            self.set_suspect(true);
        }
    }

    pub async fn session(&self, deadline: Instant) -> Result<Arc<Session>, Failure> {
        let open = || async {
            let session = Session::open(&self.site, &self.address, deadline).await?;
            if let Some(member) = &self.site.member {
                member.admit(&self.address, &session.info, self.site.traits())?;
            }
            self.replicas.lock().learn(&session.info);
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
            let key = self.site.config.keys.record(slots.next());
            let is_last = slots.len() == 0;
            let asking = anchors.asking && is_last;
            match Gate::read(&self.site, session, &info, &key, asking, deadline).await {
                Ok(gate) => return Ok(session.gate.lock().insert(gate).closure),
                Err(failure) if !is_last && matches!(&*failure.code, "MOVED" | "ASK") => {}
                Err(failure) => {
                    if &*failure.code == "READONLY" {
                        session.retire();
                    }
                    return Err(errors::before_sending(failure));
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
                None => Box::pin(subscriptions.add(&self.site, &self.address, channel)).await,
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
