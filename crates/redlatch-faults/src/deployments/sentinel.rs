//! A primary and a replica under three sentinels.

use redlatch_testkit::sentinel::Sentinels;
use redlatch_testkit::{Server, eventually, replica};

use super::{Deployment, Faults, Scene, Wall, admit_users, restart_empty, with_user};

pub struct Sentinel(Sentinels);

impl Deployment for Sentinel {
    const FAULTS: Faults<Self> = &[
        ("manual failover", |this, _| this.strike(|_, _| this.0.fail_over())),
        ("lagging replica promoted", Self::promote_laggard),
        ("primary cut off with clients", Self::cut_off),
        ("frozen replica", |this, scene| this.strike(|_, replica| scene.freeze(&[replica]))),
        ("restart with no data", |this, scene| this.strike(|it, _| restart_empty(it, scene))),
        ("frozen sentinel", |this, scene| {
            let victim = &this.0.sentinels[scene.pick(3)];
            this.strike(|_, replica| scene.freeze(&[victim, replica]));
        }),
    ];

    fn start() -> Self {
        let sentinels = Sentinels::start();
        sentinels.servers.iter().chain(&sentinels.sentinels).for_each(admit_users);
        Self(sentinels)
    }

    fn servers(&self) -> Vec<&Server> {
        self.0.servers.iter().collect()
    }

    fn url(&self, user: &str) -> String {
        format!("{}?sentinel_user={user}&sentinel_password={user}", with_user(&self.0.url(), user))
    }
}

impl Sentinel {
    /// Runs `fault` on the primary and the replica, then waits for the deployment to be whole.
    fn strike(&self, fault: impl FnOnce(&Server, &Server)) {
        let primary = self.0.primary_index();
        fault(&self.0.servers[primary], &self.0.servers[1 - primary]);
        self.0.settle();
        // The sentinels store a server's settings when they like, walls and all.
        self.0.servers.iter().for_each(admit_users);
    }

    fn await_promotion(&self, replica: &Server) {
        self.0.fail_over_after(500);
        eventually("the sentinels promote the replica", || replica::is_primary(replica));
        self.0.fail_over_after(20_000);
    }

    fn promote_laggard(&mut self, scene: &mut Scene) {
        self.strike(|primary, replica| {
            replica::stall(replica);
            scene.pause(50..700);
            primary.kill();
            self.await_promotion(replica);
            replica::resume(replica);
            primary.restart();
        });
    }

    /// The eastern clients can reach only the old primary, and no one else can reach it.
    fn cut_off(&mut self, scene: &mut Scene) {
        self.strike(|primary, replica| {
            let others = self.0.sentinels.iter().chain([replica]);
            let _outside: Vec<_> = others.map(|server| Wall::new(server, &["east"])).collect();
            // The sentinels and the replica log in as the default user.
            let _inside = Wall::new(primary, &["west", "default"]);
            self.await_promotion(replica);
            scene.pause(1500..2500);
        });
    }
}
