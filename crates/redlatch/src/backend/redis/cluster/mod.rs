//! Routes calls in a cluster.
//!
//! A call is sent again only after MOVED or ASK, which say that it did not run. The map is read
//! again before a node that failed or redirected is next used, so the other nodes' calls never wait.

mod map;
mod view;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use futures_util::future::join_all;
use parking_lot::RwLock;
use tokio::time::Instant;

use self::map::Map;
use super::Common;
use super::exchange::{Exchange, Outcome};
use super::informant::{Informant, Lookups};
use super::node::Node;
use crate::backend::{Call, Failure, Fate, Request};
use crate::config::Address;

const MAX_REDIRECTIONS: usize = 4;

pub(super) struct Cluster {
    common: Arc<Common>,
    seeds: Vec<Address>,
    map: RwLock<Map>,
    lookups: Lookups,
    /// Spreads the lookups over the nodes.
    turn: AtomicUsize,
}

/// The calls, by their places in the request, that go to one node.
struct Leg {
    node: Arc<Node>,
    asking: bool,
    places: Vec<usize>,
}

fn add(legs: &mut Vec<Leg>, node: &Arc<Node>, asking: bool, place: usize) {
    match legs.iter_mut().find(|leg| Arc::ptr_eq(&leg.node, node) && leg.asking == asking) {
        Some(leg) => leg.places.push(place),
        None => legs.push(Leg { node: node.clone(), asking, places: vec![place] }),
    }
}

impl Cluster {
    pub async fn connect(
        common: &Arc<Common>,
        seeds: &[Address],
        deadline: Instant,
    ) -> Result<Self, Failure> {
        if common.config.db != 0 {
            return Err(Failure::new(Fate::Refused, "a cluster has only database 0"));
        }
        let informants = Informant::list(seeds, &[]);
        let cluster = Self::new(common, seeds, Map::default());
        cluster.map.write().informants = informants.clone();
        cluster.look_up(&informants, deadline).await?;
        Ok(cluster)
    }

    fn new(common: &Arc<Common>, seeds: &[Address], map: Map) -> Self {
        let (lookups, turn) = Default::default();
        Self { common: common.clone(), seeds: seeds.to_vec(), map: map.into(), lookups, turn }
    }

    pub fn sibling(&self, common: &Arc<Common>) -> Self {
        let (map, mut base) = (self.map.read(), Map::default());
        base.nodes = map.nodes.iter().map(|node| node.sibling(common).into()).collect();
        base.inherited = map.inherited.clone();
        Self::new(common, &self.seeds, base.successor(common, &self.seeds, map.ranges.clone()))
    }

    /// The listed nodes, some perhaps twice, and which of them are primaries.
    #[cfg(feature = "internal")]
    pub fn members(&self) -> Vec<(Address, bool)> {
        self.map.read().ranges.iter().flat_map(map::Range::members).collect()
    }

    pub fn shard(&self, slot: u16) -> usize {
        self.map.read().shard(slot)
    }

    pub fn shards(&self) -> usize {
        self.map.read().nodes.len()
    }

    pub fn owner(&self, slot: u16) -> Arc<Node> {
        self.map.read().owner(slot).clone()
    }

    /// The node for `slot`, looked up again if there is reason to doubt it.
    pub async fn locate(&self, slot: u16, deadline: Instant) -> Arc<Node> {
        self.review(self.owner(slot), deadline).await;
        self.owner(slot)
    }

    /// The primaries, in a steady order.
    pub async fn primaries(&self, deadline: Instant) -> Vec<Arc<Node>> {
        let suspect = self.map.read().nodes.iter().find(|node| node.is_suspect()).cloned();
        if let Some(suspect) = suspect {
            self.review(suspect, deadline).await;
        }
        let mut nodes = self.map.read().nodes.clone();
        nodes.sort_by(|one, other| one.address.cmp(&other.address));
        nodes
    }

    pub async fn run(&self, request: &Request, deadline: Instant) -> Vec<Outcome> {
        let mut legs = self.route(&request.calls);
        if let Some(leg) = legs.iter().find(|leg| leg.node.is_suspect()) {
            self.review(leg.node.clone(), deadline).await;
            legs = self.route(&request.calls);
        }
        let mut outcomes: Vec<_> = request.calls.iter().map(|_| None).collect();
        for redirections in 0..=MAX_REDIRECTIONS {
            let mut runs = Vec::with_capacity(legs.len());
            for Leg { node, asking, places } in &legs {
                runs.push(async move {
                    let calls: Vec<_> = places.iter().map(|&n| &request.calls[n]).collect();
                    let exchange =
                        Exchange { node, around: self, request, asking: *asking, deadline };
                    exchange.run(&calls).await
                });
            }
            let (results, mut next) = (join_all(runs).await, Vec::new());
            for (leg, results) in legs.iter().zip(results) {
                let mut left = Vec::new();
                for (&place, outcome) in leg.places.iter().zip(results) {
                    let slot = request.calls[place].slot;
                    if let Some((node, asking)) = self.redirection(&leg.node, slot, &outcome) {
                        add(&mut next, &node, asking, place);
                        left.push(slot);
                    }
                    outcomes[place] = Some(outcome);
                }
                if !left.is_empty() {
                    Box::pin(self.bequeath(&leg.node, left, deadline)).await;
                }
            }
            if next.is_empty() || redirections == MAX_REDIRECTIONS {
                break;
            }
            legs = next;
        }
        outcomes.into_iter().flatten().collect()
    }

    fn route(&self, calls: &[Call]) -> Vec<Leg> {
        let (map, mut legs) = (self.map.read(), Vec::new());
        for (place, call) in calls.iter().enumerate() {
            add(&mut legs, map.owner(call.slot), false, place);
        }
        legs
    }

    /// Where `from` has sent a call, and whether only this once.
    fn redirection(&self, from: &Node, slot: u16, outcome: &Outcome) -> Option<(Arc<Node>, bool)> {
        let failure = outcome.as_ref().err().filter(|it| matches!(&*it.code, "MOVED" | "ASK"))?;
        let (host, port) = failure.reason.split(' ').nth(2)?.rsplit_once(':')?;
        let address = map::address(host, port.parse().ok()?, &from.address);
        let (mut map, asking) = (self.map.write(), &*failure.code == "ASK");
        let place = map.place(&self.common, &address, None);
        if !asking {
            map.assign(slot, place);
        }
        Some((map.nodes[place].clone(), asking))
    }
}
