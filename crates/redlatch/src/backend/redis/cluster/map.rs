//! Which node serves which slot, as last heard.

use std::collections::HashMap;
use std::sync::Arc;

use redis::Value;

use crate::backend::Failure;
use crate::backend::redis::gate::Closure;
use crate::backend::redis::informant::Informant;
use crate::backend::redis::node::Node;
use crate::backend::redis::{Common, errors};
use crate::config::Address;
use crate::keys::SLOTS;

/// One entry of CLUSTER SLOTS.
#[derive(Clone)]
pub(super) struct Range {
    slots: std::ops::RangeInclusive<u16>,
    primary: Address,
    id: String,
    replicas: Vec<Address>,
}

impl Range {
    /// Its nodes, and which of them is the primary.
    #[cfg(feature = "internal")]
    pub fn members(&self) -> impl Iterator<Item = (Address, bool)> {
        let replicas = self.replicas.iter().map(|replica| (replica.clone(), false));
        replicas.chain([(self.primary.clone(), true)])
    }

    pub fn parse(entry: Vec<Value>, source: &Address) -> Result<Self, Failure> {
        let mut entry = entry.into_iter();
        let mut slot = || errors::parsed::<u16>(entry.next().unwrap_or_default());
        let slots = slot()?..=slot()?.min(SLOTS - 1);
        let mut nodes = entry.map(|node| {
            let mut node = errors::parsed::<Vec<Value>>(node)?.into_iter();
            let mut next = || node.next().unwrap_or_default();
            let host = errors::parsed::<Option<String>>(next())?.unwrap_or_default();
            let address = address(&host, errors::parsed(next())?, source);
            Ok((address, errors::parsed(next()).unwrap_or_default()))
        });
        let (primary, id) = nodes.next().unwrap_or_else(|| Err(errors::not_redis()))?;
        let replicas = nodes.map(|node| node.map(|(address, _)| address));
        Ok(Self { slots, primary, id, replicas: replicas.collect::<Result<_, _>>()? })
    }
}

/// A node that gives no host means the one that it was reached by.
pub(super) fn address(host: &str, port: u16, source: &Address) -> Address {
    match source {
        Address::Tcp { host: same, .. } if matches!(host, "" | "?") => {
            Address::Tcp { host: same.clone(), port }
        }
        Address::Unix(_) if matches!(host, "" | "?") => source.clone(),
        _ => Address::Tcp { host: host.trim_matches(['[', ']']).to_owned(), port },
    }
}

#[derive(Default)]
pub(super) struct Map {
    pub ranges: Vec<Range>,
    /// The primaries, and any other node that a redirection has named since.
    pub nodes: Vec<Arc<Node>>,
    /// For each slot, a place in `nodes`. A slot that no one serves goes to the first.
    owners: Vec<u16>,
    /// Every listed node, and the URL's.
    pub informants: Vec<Arc<Informant>>,
    /// Grace periods that slots took with them when they left a node.
    pub inherited: HashMap<u16, Closure>,
}

impl Map {
    /// The map of `ranges`, which must not be empty. It keeps the connections of this one.
    pub fn successor(&self, common: &Arc<Common>, seeds: &[Address], ranges: Vec<Range>) -> Self {
        let mut map = Self { owners: vec![0; SLOTS.into()], ..Self::default() };
        let mut all = seeds.to_vec();
        for range in &ranges {
            let old = self.nodes.iter().find(|node| node.address == range.primary);
            let place = map.place(common, &range.primary, old);
            map.nodes[place].replicas.lock().announced = range.replicas.len() as u32;
            range.slots.clone().for_each(|slot| map.owners[usize::from(slot)] = place as u16);
            all.extend(range.replicas.iter().chain([&range.primary]).cloned());
        }
        all.sort();
        all.dedup();
        map.informants = Informant::list(&all, &self.informants);
        map.inherited = self.inherited.clone();
        Self { ranges, ..map }
    }

    /// The place of the node at `address`, which is added if it is new.
    pub fn place(
        &mut self,
        common: &Arc<Common>,
        address: &Address,
        old: Option<&Arc<Node>>,
    ) -> usize {
        self.nodes.iter().position(|node| node.address == *address).unwrap_or_else(|| {
            let new = || Node::new(common, address.clone()).into();
            self.nodes.push(old.map_or_else(new, Arc::clone));
            self.nodes.len() - 1
        })
    }

    pub fn shard(&self, slot: u16) -> usize {
        self.owners[usize::from(slot % SLOTS)].into()
    }

    pub fn owner(&self, slot: u16) -> &Arc<Node> {
        &self.nodes[self.shard(slot)]
    }

    pub fn assign(&mut self, slot: u16, place: usize) {
        self.owners[usize::from(slot % SLOTS)] = place as u16;
    }

    /// The nodes that lose slots in `new`, and those slots.
    pub fn losses(&self, new: &Self) -> Vec<(Arc<Node>, Vec<u16>)> {
        let mut losses: Vec<_> = self.nodes.iter().map(|node| (node.clone(), Vec::new())).collect();
        for (slot, &place) in (0..).zip(&self.owners) {
            let (node, slots) = &mut losses[usize::from(place)];
            if !Arc::ptr_eq(node, new.owner(slot)) {
                slots.push(slot);
            }
        }
        losses.retain(|(_, slots)| !slots.is_empty());
        losses
    }

    /// The cluster's name for the primary at `address`.
    pub fn id(&self, address: &Address) -> Option<&str> {
        self.ranges.iter().find(|range| range.primary == *address).map(|range| &*range.id)
    }

    /// The first two slots of a node, in an order that scatters neighbours. Resharding moves runs
    /// of slots, so it seldom changes them, and all clients agree on them.
    pub fn anchors(&self, address: &Address) -> Vec<u16> {
        let scattered = (0..SLOTS).map(|n| n.reverse_bits() >> (16 - SLOTS.ilog2()));
        scattered.filter(|&slot| self.owner(slot).address == *address).take(2).collect()
    }
}
