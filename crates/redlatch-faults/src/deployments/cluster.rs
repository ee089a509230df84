//! Three primaries with a replica each.

use redlatch_testkit::{Server, cluster, eventually, replica};

use super::{Deployment, Faults, Scene, restart_empty};
use crate::client::SHARED_NAMES;

pub struct Cluster(cluster::Cluster);

impl Deployment for Cluster {
    const FAULTS: Faults<Self> = &[
        ("slot migration", Self::migrate),
        ("manual failover", |this, scene| {
            this.strike(scene, |_, _, replica| this.0.promote(replica, ""));
        }),
        ("lagging replica promoted", Self::promote_laggard),
        ("lagging replica takes over", Self::take_over),
        ("frozen replica", |this, scene| {
            this.strike(scene, |scene, _, replica| scene.freeze(&[&this.0.nodes[replica]]));
        }),
        ("restart with no data", |this, scene| {
            this.strike(scene, |scene, primary, _| restart_empty(primary, scene));
        }),
    ];

    fn start() -> Self {
        Self(cluster::Cluster::start(3, 1))
    }

    fn servers(&self) -> Vec<&Server> {
        self.0.nodes.iter().collect()
    }

    fn url(&self, _: &str) -> String {
        self.0.url()
    }
}

impl Cluster {
    fn busy_slot(&self, scene: &mut Scene) -> u16 {
        self.0.slot(SHARED_NAMES[scene.pick(SHARED_NAMES.len())])
    }

    /// Runs `fault` on a busy primary and its replica's place, then waits for the cluster to agree.
    fn strike(&self, scene: &mut Scene, fault: impl FnOnce(&mut Scene, &Server, usize)) {
        let primary = self.0.owner(self.busy_slot(scene));
        fault(scene, &self.0.nodes[primary], self.0.replica_of(primary));
        self.0.settle();
    }

    /// With no election, so the leases that the replica lacks are still running.
    fn take_over(&mut self, scene: &mut Scene) {
        self.strike(scene, |scene, _, replica| {
            replica::stall(&self.0.nodes[replica]);
            scene.linger();
            self.0.promote(replica, "TAKEOVER");
            replica::resume(&self.0.nodes[replica]);
        });
    }

    fn promote_laggard(&mut self, scene: &mut Scene) {
        self.strike(scene, |scene, primary, replica| {
            let replica = &self.0.nodes[replica];
            replica::stall(replica);
            scene.pause(50..700);
            self.0.fail_over_after(1000);
            primary.kill();
            eventually("the cluster promotes the replica", || replica::is_primary(replica));
            replica::resume(replica);
            primary.restart();
            self.0.fail_over_after(6000);
        });
    }

    fn migrate(&mut self, scene: &mut Scene) {
        let slot = self.busy_slot(scene);
        let source = self.0.owner(slot);
        let mut targets = [0, 8192, 16383].map(|slot| self.0.owner(slot)).to_vec();
        targets.retain(|&target| target != source);
        let migration = self.0.begin_migration(slot, targets[scene.pick(targets.len())]);
        scene.pause(0..500);
        migration.move_keys();
        scene.pause(0..500);
        migration.finish();
    }
}
