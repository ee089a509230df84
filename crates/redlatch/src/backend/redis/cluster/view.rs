//! What the cluster says of itself: who serves each slot, and whether a primary is still one.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::BoxFuture;
use redis::Value;
use tokio::time::Instant;

use super::Cluster;
use super::map::Range;
use crate::backend::redis::exchange::Surroundings;
use crate::backend::redis::gate::Closure;
use crate::backend::redis::informant::Informant;
use crate::backend::redis::node::{Anchors, Node};
use crate::backend::redis::poll::{Opinion, gather, poll, summary};
use crate::backend::redis::session::Session;
use crate::backend::{Failure, Fate};

/// How many nodes one lookup asks. The first answer is taken.
const ASKED: usize = 3;

impl Cluster {
    /// Reads the map again if `node` is in doubt, from other nodes if there are any.
    pub(super) async fn review(&self, node: Arc<Node>, deadline: Instant) {
        if !node.is_suspect() {
            return;
        }
        let lookup = |deadline| async move {
            let mut others = self.map.read().informants.clone();
            if others.len() > 1 {
                others.retain(|other| other.address != node.address);
            }
            let first = self.turn.fetch_add(1, Relaxed) % others.len();
            others.rotate_left(first);
            others.truncate(ASKED);
            self.look_up(&others, deadline).await
        };
        self.lookups.run(deadline, lookup).await;
    }

    pub(super) async fn look_up(
        &self,
        informants: &[Arc<Informant>],
        deadline: Instant,
    ) -> Result<(), Failure> {
        let (failovers, mut questions) = (self.common.failovers(), Vec::new());
        for informant in informants {
            questions.push(async move { (informant, self.ranges(informant, deadline).await) });
        }
        let mut failures = Vec::new();
        for (informant, answer) in gather(questions, 1, |it| it.1.is_ok(), false).await {
            match answer {
                Ok(ranges) => {
                    self.adopt(ranges, deadline).await;
                    self.map.read().nodes.iter().for_each(|node| node.clear(failovers));
                    return Ok(());
                }
                Err(failure) => failures.push((&informant.address, failure)),
            }
        }
        Err(summary("no node lists the cluster's slots", &failures))
    }

    async fn ranges(
        &self,
        informant: &Informant,
        deadline: Instant,
    ) -> Result<Vec<Range>, Failure> {
        let (entries,): (Vec<Vec<Value>>,) = self.ask(informant, "SLOTS", deadline).await?;
        if entries.is_empty() {
            return Err(Failure::coded(Fate::NotRun, "CLUSTERDOWN", "no slot is served yet"));
        }
        entries.into_iter().map(|entry| Range::parse(entry, &informant.address)).collect()
    }

    async fn ask<T: redis::FromRedisValue>(
        &self,
        informant: &Informant,
        subcommand: &str,
        deadline: Instant,
    ) -> Result<T, Failure> {
        let mut question = redis::pipe();
        question.cmd("CLUSTER").arg(subcommand);
        informant.ask(&self.common, &self.common.config.login, &question, deadline).await
    }

    async fn adopt(&self, ranges: Vec<Range>, deadline: Instant) {
        let new = self.map.read().successor(&self.common, &self.seeds, ranges);
        let mut has_failed_over = false;
        let losses = self.map.read().losses(&new);
        for (node, slots) in losses {
            match new.id(&node.address) {
                Some(_) => self.bequeath(&node, slots, deadline).await,
                None => has_failed_over = true,
            }
        }
        let mut map = self.map.write();
        let old = std::mem::replace(&mut *map, new);
        map.inherited.extend(&old.inherited);
        map.inherited.retain(|_, closure| closure.left().is_some());
        // Dropping a node can wake the client, which may call back.
        drop(map);
        drop(old);
        if has_failed_over {
            self.common.report_failover();
        }
    }

    /// Makes slots that leave a node take its grace period along: their new node forgot nothing,
    /// and would grant what this one lost.
    pub(super) async fn bequeath(&self, node: &Node, slots: Vec<u16>, deadline: Instant) {
        if self.common.config.grace.is_zero() {
            return;
        }
        let Ok(session) = node.session(deadline).await else { return };
        let known = session.gate.lock().as_ref().map(|gate| gate.closure);
        let closure = match known {
            Some(closure) => closure,
            None => node.read_gate(&session, self.anchors(node), deadline).await.unwrap_or(None),
        };
        if let Some(closure) = closure.filter(|closure| closure.left().is_some()) {
            self.map.write().inherited.extend(slots.into_iter().map(|slot| (slot, closure)));
        }
    }
}

impl Surroundings for Cluster {
    fn vouch<'a>(
        &'a self,
        node: &'a Node,
        _: &'a Session,
        deadline: Instant,
    ) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            let (id, primaries) = {
                let map = self.map.read();
                let mut primaries = map.informants.clone();
                primaries.retain(|informant| map.id(&informant.address).is_some());
                (map.id(&node.address).map(str::to_owned), primaries)
            };
            let id = &id.ok_or("the cluster does not list it as a primary yet")?;
            let mut votes = Vec::new();
            for primary in &primaries {
                votes.push(async move {
                    let answer = self.ask::<(String,)>(primary, "NODES", deadline).await;
                    answer.map_or(Opinion::Abstain, |(nodes,)| vote(&nodes, id))
                });
            }
            poll(votes, primaries.len(), "cluster's primaries").await
        })
    }

    fn anchors(&self, node: &Node) -> Anchors {
        Anchors { slots: self.map.read().anchors(&node.address), asking: false }
    }

    fn inherited(&self, slot: u16) -> Option<Closure> {
        self.map.read().inherited.get(&slot).copied()
    }
}

/// Reads the text of CLUSTER NODES: id, address, flags, five more fields, then the slots.
fn vote(nodes: &str, id: &str) -> Opinion {
    let mut lines = nodes.lines().map(|line| line.split(' ').collect::<Vec<_>>());
    let Some(fields) = lines.find(|fields| fields.len() >= 8 && fields[0] == id) else {
        return Opinion::Abstain;
    };
    let has = |flag| fields[2].split(',').any(|it| it == flag);
    if !has("master") || has("fail") || fields.len() == 8 {
        Opinion::Veto
    } else if has("fail?") {
        Opinion::Abstain
    } else {
        Opinion::For
    }
}
