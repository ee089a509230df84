//! The [`Backend`] over each way of finding the node for a call.

use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use tokio::time::Instant;

use super::Common;
use super::cluster::Cluster;
use super::exchange::{Exchange, Outcome, Surroundings};
use super::gate::Closure;
use super::node::Node;
use super::sentinel::Sentinel;
use super::single::Single;
use crate::backend::{Backend, Cursor, Failure, Lua, Page, Recovery, Request, Wakes};

pub(super) struct Deployment {
    pub common: Arc<Common>,
    pub name: String,
    pub topology: Topology,
}

pub(super) enum Topology {
    Single(Arc<Node>),
    Sentinel(Sentinel),
    Cluster(Cluster),
}

impl Deployment {
    fn deadline(&self) -> Instant {
        Instant::now() + self.common.config.patience()
    }

    fn around(&self) -> &dyn Surroundings {
        match &self.topology {
            Topology::Single(_) => &Single,
            Topology::Sentinel(sentinel) => sentinel,
            Topology::Cluster(cluster) => cluster,
        }
    }

    async fn locate(&self, slot: u16, deadline: Instant) -> Arc<Node> {
        match &self.topology {
            Topology::Single(node) => {
                node.follow_address();
                node.clone()
            }
            Topology::Sentinel(sentinel) => sentinel.locate(deadline).await,
            Topology::Cluster(cluster) => cluster.locate(slot, deadline).await,
        }
    }

    async fn primaries(&self, deadline: Instant) -> Vec<Arc<Node>> {
        match &self.topology {
            Topology::Cluster(cluster) => cluster.primaries(deadline).await,
            _ => vec![self.locate(0, deadline).await],
        }
    }

    async fn closure(&self, node: &Node, deadline: Instant) -> Result<Option<Closure>, Failure> {
        let read = async {
            let session = node.session(deadline).await?;
            node.read_gate(&session, self.around().anchors(node), deadline).await
        };
        match read.await.inspect_err(|failure| node.note(failure)) {
            // A prefix with a hash tag keeps every key off this node.
            Err(failure) if &*failure.code == "MOVED" && self.has_one_slot() => Ok(None),
            outcome => outcome,
        }
    }

    fn has_one_slot(&self) -> bool {
        crate::keys::hash_tag(self.common.config.keys.prefix()).is_some()
    }
}

impl Backend for Deployment {
    fn address(&self) -> &str {
        &self.name
    }

    fn has_slots(&self) -> bool {
        self.common.traits().slots
    }

    fn shard(&self, slot: u16) -> usize {
        match &self.topology {
            Topology::Cluster(cluster) => cluster.shard(slot),
            _ => 0,
        }
    }

    fn shards(&self) -> usize {
        match &self.topology {
            Topology::Cluster(cluster) => cluster.shards(),
            _ => 1,
        }
    }

    fn run<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Vec<Outcome>> {
        let deadline = Instant::now() + request.patience;
        if let Topology::Cluster(cluster) = &self.topology {
            return Box::pin(cluster.run(request, deadline));
        }
        Box::pin(async move {
            let (node, around) = (&*self.locate(0, deadline).await, self.around());
            let calls: Vec<_> = request.calls.iter().collect();
            Exchange { node, around, request, asking: false, deadline }.run(&calls).await
        })
    }

    fn reach(&self, slot: u16) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async move {
            let deadline = self.deadline();
            let node = self.locate(slot, deadline).await;
            node.session(deadline).await.map(drop).inspect_err(|failure| node.note(failure))
        })
    }

    fn subscribe<'a>(&'a self, slot: u16, channel: &'a [u8]) -> BoxFuture<'a, bool> {
        Box::pin(async move {
            let (deadline, traits) = (self.deadline(), self.common.traits());
            // A proxy may subscribe on one shard while the script publishes on another.
            (traits.cluster || !traits.slots)
                && self.locate(slot, deadline).await.subscribe(channel, deadline).await
        })
    }

    fn is_final(&self, slot: u16) -> bool {
        !self.common.client_keeps_gate() && !self.has_replicas(slot)
    }

    fn has_replicas(&self, slot: u16) -> bool {
        let has_some = |node: &Node| !node.replicas.lock().are_absent();
        match (self.common.config.replicas, &self.topology) {
            (Some(count), _) => count > 0,
            (None, Topology::Single(node)) => has_some(node),
            (None, Topology::Sentinel(_)) => true,
            (None, Topology::Cluster(cluster)) => has_some(&cluster.owner(slot)),
        }
    }

    fn recovery(&self) -> BoxFuture<'_, Result<Option<Recovery>, Failure>> {
        Box::pin(async move {
            if self.common.config.grace.is_zero() {
                return Ok(None);
            }
            let deadline = self.deadline();
            let primaries = self.primaries(deadline).await;
            let (mut reads, mut latest) = (Vec::new(), None);
            for node in &primaries {
                reads.push(self.closure(node, deadline));
            }
            for closure in join_all(reads).await {
                latest = Closure::max(latest, closure?);
            }
            Ok(latest.and_then(Closure::left))
        })
    }

    fn scan<'a>(
        &'a self,
        cursor: Cursor,
        pattern: &'a [u8],
    ) -> BoxFuture<'a, Result<Page, Failure>> {
        Box::pin(async move {
            let deadline = self.deadline();
            let primaries = self.primaries(deadline).await;
            let Some(node) = primaries.get(cursor.node) else {
                return Ok(Page { keys: Vec::new(), next: None });
            };
            let scanned = node.scan(cursor.at, pattern, deadline).await;
            let (at, keys) = scanned.inspect_err(|failure| node.note(failure))?;
            let next = Cursor { node: cursor.node + usize::from(at == 0), at };
            Ok(Page { keys, next: (next.node < primaries.len()).then_some(next) })
        })
    }

    fn preload<'a>(&'a self, script: &'a Lua) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async move {
            let deadline = self.deadline();
            let primaries = self.primaries(deadline).await;
            let loads = primaries.iter().map(|node| node.preload(script, deadline));
            join_all(loads).await.into_iter().collect()
        })
    }

    fn frailty(&self, slot: u16) -> BoxFuture<'_, Result<Option<&'static str>, Failure>> {
        Box::pin(async move {
            let deadline = self.deadline();
            self.locate(slot, deadline).await.frailty(deadline).await
        })
    }

    fn sibling(&self, wakes: Wakes) -> Arc<dyn Backend> {
        let common = Arc::new(Common { wakes, ..(*self.common).clone() });
        let topology = match &self.topology {
            Topology::Single(node) => Topology::Single(node.sibling(&common).into()),
            Topology::Sentinel(sentinel) => Topology::Sentinel(sentinel.sibling(&common)),
            Topology::Cluster(cluster) => Topology::Cluster(cluster.sibling(&common)),
        };
        Arc::new(Self { common, name: self.name.clone(), topology })
    }
}
