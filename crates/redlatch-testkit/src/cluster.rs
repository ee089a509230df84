//! A cluster of real servers.

use std::time::{Duration, Instant};

use crate::replica::{self, member, member_addresses, member_port};
use crate::{Server, Tls, eventually};

const SLOTS: usize = 16384;

const CONFIG: &str = "cluster-enabled yes
cluster-node-timeout 6000
cluster-replica-validity-factor 0
cluster-allow-replica-migration no
repl-ping-replica-period 1";

pub struct Cluster {
    /// The first primaries, then their replicas in the same order.
    pub nodes: Vec<Server>,
    ids: Vec<String>,
    tls: Option<Tls>,
}

impl Cluster {
    /// Starts a cluster with its slots spread evenly. A loaded machine does not make it fail over;
    /// see [`fail_over_after`](Self::fail_over_after).
    pub fn start(primaries: usize, replicas_each: usize) -> Self {
        Self::with(primaries, replicas_each, None)
    }

    /// With `tls`, the nodes use it among themselves and name their TLS ports.
    pub fn with(primaries: usize, replicas_each: usize, tls: Option<&Tls>) -> Self {
        let node = member(tls).config(CONFIG).config(tls.map_or("", |_| "tls-cluster yes"));
        let nodes: Vec<_> =
            (0..primaries * (1 + replicas_each)).map(|_| node.clone().start()).collect();
        for (n, node) in nodes.iter().enumerate() {
            node.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(n + 1).to_string()]);
            if n < primaries {
                let slots: Vec<_> = (n * SLOTS / primaries..(n + 1) * SLOTS / primaries).collect();
                let mut connection = node.connection().expect("a connection");
                let added = redis::cmd("CLUSTER").arg("ADDSLOTS").arg(slots).exec(&mut connection);
                added.expect("the node takes its slots");
            }
        }
        for (n, node) in nodes.iter().enumerate() {
            for other in &nodes[..n] {
                let port = member_port(other, tls).to_string();
                node.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port]);
            }
        }
        let ids: Vec<String> = nodes.iter().map(|node| node.query(&["CLUSTER", "MYID"])).collect();
        for (n, node) in nodes.iter().enumerate().skip(primaries) {
            eventually("a replica has met its primary", || {
                node.try_query::<()>(&["CLUSTER", "REPLICATE", &ids[n % primaries]]).is_ok()
            });
        }
        let cluster = Self { nodes, ids, tls: tls.cloned() };
        cluster.settle();
        cluster
    }

    /// `redis+cluster://…` or its TLS form, with no settings.
    pub fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "rediss" } else { "redis" };
        format!("{scheme}+cluster://{}", member_addresses(&self.nodes, self.tls.as_ref()))
    }

    /// Sets how long a primary may be silent before it is replaced.
    pub fn fail_over_after(&self, milliseconds: u32) {
        for node in &self.nodes {
            node.query::<()>(&["CONFIG", "SET", "cluster-node-timeout", &milliseconds.to_string()]);
            node.query::<()>(&["CONFIG", "REWRITE"]);
        }
    }

    pub fn slot(&self, key: &str) -> u16 {
        self.nodes[0].query(&["CLUSTER", "KEYSLOT", key])
    }

    /// The place in [`nodes`](Self::nodes) of the one running node that claims `slot`.
    pub fn owner(&self, slot: u16) -> usize {
        let mut owners = Vec::new();
        eventually("one node serves the slot", || {
            let claims = |&n: &usize| self.own_line(n).is_some_and(|line| line.serves(slot));
            owners = (0..self.nodes.len()).filter(claims).collect();
            owners.len() == 1
        });
        owners[0]
    }

    /// The place of a replica of the node at `primary`.
    pub fn replica_of(&self, primary: usize) -> usize {
        let follows =
            |&n: &usize| self.own_line(n).is_some_and(|it| it.primary == self.ids[primary]);
        (0..self.nodes.len()).find(follows).expect("the node has a replica")
    }

    /// Promotes the node at `replica`. `how` is empty, `FORCE` or `TAKEOVER`.
    pub fn promote(&self, replica: usize, how: &str) {
        let command = ["CLUSTER", "FAILOVER", how];
        let (node, mut ordered) = (&self.nodes[replica], None::<Instant>);
        eventually("the replica is promoted", || {
            // The server gives an attempt up after five seconds.
            if ordered.is_none_or(|at| at.elapsed() > Duration::from_secs(6)) {
                let _ = node.try_query::<()>(&command[..if how.is_empty() { 2 } else { 3 }]);
                ordered = Some(Instant::now());
            }
            replica::is_primary(node)
        });
    }

    /// Moves `slot` and its keys to the node at `target`.
    pub fn migrate(&self, slot: u16, target: usize) {
        let migration = self.begin_migration(slot, target);
        migration.move_keys();
        migration.finish();
    }

    /// Marks `slot` as on its way to the node at `target`.
    pub fn begin_migration(&self, slot: u16, target: usize) -> Migration<'_> {
        let migration = Migration { cluster: self, slot, source: self.owner(slot), target };
        migration.set_slot(target, "IMPORTING", migration.source);
        migration.set_slot(migration.source, "MIGRATING", target);
        migration
    }

    /// Waits until all nodes are up and agree, and every replica is in step.
    pub fn settle(&self) {
        eventually("the cluster has settled", || {
            let own = (0..self.nodes.len()).map(|n| self.own_line(n)).collect::<Option<Vec<_>>>();
            let Some(own) = own else { return false };
            let is_settled = |(n, line): (usize, &Line)| {
                let (node, view) = (&self.nodes[n], self.view(n));
                let state = node.try_query::<String>(&["CLUSTER", "INFO"]).unwrap_or_default();
                let primary = self.ids.iter().position(|id| *id == line.primary);
                state.contains("cluster_state:ok")
                    && own.iter().all(|line| view.contains(line))
                    && primary.is_none_or(|primary| replica::is_in_step(node, &self.nodes[primary]))
            };
            own.iter().enumerate().all(is_settled)
        });
    }

    fn view(&self, n: usize) -> Vec<Line> {
        let text = self.nodes[n].try_query::<String>(&["CLUSTER", "NODES"]).unwrap_or_default();
        text.lines().map(Line::parse).collect()
    }

    fn own_line(&self, n: usize) -> Option<Line> {
        self.view(n).into_iter().find(|line| line.id == self.ids[n])
    }
}

/// One line of CLUSTER NODES.
#[derive(PartialEq)]
struct Line {
    id: String,
    primary: String,
    is_failing: bool,
    /// A primary's. One that has not heard the latest could lose a slot that it imports next.
    epoch: Option<String>,
    slots: Vec<(u16, u16)>,
}

impl Line {
    fn parse(line: &str) -> Self {
        let fields: Vec<_> = line.split(' ').collect();
        let range = |text: &&str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            first.parse().ok().zip(last.parse().ok())
        };
        Self {
            id: fields[0].into(),
            primary: fields[3].into(),
            is_failing: fields[2].contains("fail"),
            epoch: (fields[3] == "-").then(|| fields[6].into()),
            slots: fields[8..].iter().filter_map(range).collect(),
        }
    }

    fn serves(&self, slot: u16) -> bool {
        self.slots.iter().any(|&(first, last)| (first..=last).contains(&slot))
    }
}

/// A slot on its way from one node to another.
#[must_use]
pub struct Migration<'a> {
    cluster: &'a Cluster,
    slot: u16,
    source: usize,
    target: usize,
}

impl Migration<'_> {
    /// Moves the slot's keys, one at a time.
    pub fn move_keys(&self) {
        let Cluster { nodes, tls, .. } = self.cluster;
        let port = member_port(&nodes[self.target], tls.as_ref());
        let source = &mut nodes[self.source].connection().expect("a connection");
        let next = redis::cmd("CLUSTER").arg(("GETKEYSINSLOT", self.slot, 1)).take();
        while let Some(key) = next.query::<Vec<Vec<u8>>>(source).expect("the slot's keys").pop() {
            let migrate =
                redis::cmd("MIGRATE").arg(("127.0.0.1", port, key, 0, 10_000)).exec(source);
            migrate.expect("the key migrates");
        }
    }

    /// Gives the slot to the target, and waits until all agree. Its keys must have moved.
    pub fn finish(self) {
        self.set_slot(self.target, "NODE", self.target);
        // Told at once, as redis-cli does.
        for other in (0..self.cluster.nodes.len()).filter(|&other| other != self.target) {
            if replica::is_primary(&self.cluster.nodes[other]) {
                self.set_slot(other, "NODE", self.target);
            }
        }
        self.cluster.settle();
    }

    fn set_slot(&self, on: usize, state: &str, node: usize) {
        let (slot, Cluster { nodes, ids, .. }) = (self.slot.to_string(), self.cluster);
        nodes[on].query::<()>(&["CLUSTER", "SETSLOT", &slot, state, &ids[node]]);
    }
}
