//! A server at a fixed address. The address itself is the authority on who is primary.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Traits;
use super::exchange::Surroundings;
use super::info::Info;
use super::node::Node;
use super::session::Session;
use crate::backend::{Failure, Fate};
use crate::config::Address;

pub(super) struct Single;

impl Surroundings for Single {
    /// A failover behind DNS or a proxy leaves old connections where they were, so ask a new one.
    fn vouch<'a>(
        &'a self,
        node: &'a Node,
        session: &'a Session,
        deadline: Instant,
    ) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            let new = Session::open(&node.common, &node.address, deadline).await;
            let new = new.map_err(|it| format!("a new connection failed: {}", it.reason))?;
            if new.info.field("run_id") == session.info.field("run_id") {
                return Ok(());
            }
            session.retire();
            Err("its address now leads to another server".to_owned())
        })
    }
}

/// The servers of a Redlock that have been reached, by their run ids.
#[derive(Clone, Default)]
pub(super) struct Roster(Arc<Mutex<HashMap<Address, String>>>);

impl Roster {
    /// Refuses a server that would vote twice, or that is not a server of its own.
    pub fn admit(&self, address: &Address, info: &Info, traits: Traits) -> Result<(), Failure> {
        if traits.slots {
            let reason = "it is part of a cluster, and redlock:// needs independent servers";
            return Err(Failure::coded(Fate::Refused, MISLISTED, reason));
        }
        let (run, mut roster) = (info.field("run_id"), self.0.lock());
        let twin = roster.iter().find(|(other, id)| *other != address && *id == run);
        if let Some((twin, _)) = twin.filter(|_| !run.is_empty()) {
            let reason = format!("the same server is listed twice, as {twin} and as {address}");
            return Err(Failure::coded(Fate::Refused, MISLISTED, reason));
        }
        roster.insert(address.clone(), run.to_owned());
        Ok(())
    }
}

/// The code of a failure that shows the URL's list of servers to be wrong.
pub(super) const MISLISTED: &str = "MISLISTED";
