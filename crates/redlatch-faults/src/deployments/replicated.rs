//! A primary and a replica behind one address that moves, as a managed service's DNS name does.

use redlatch_testkit::{Proxy, Server, replica};

use super::{Deployment, Faults, Scene, Wall, admit_users, with_user};

pub struct Replicated {
    primary: Server,
    replica: Server,
    address: Proxy,
}

impl Deployment for Replicated {
    const FAULTS: Faults<Self> = &[
        ("frozen replica", |this, scene| scene.freeze(&[&this.replica])),
        ("lagging replica promoted", Self::promote_laggard),
        ("old primary left running", Self::leave_running),
        ("frozen clients", |_, scene| scene.freeze_clients()),
    ];

    fn start() -> Self {
        let (primary, replica) = (Server::start(), Server::start());
        admit_users(&primary);
        admit_users(&replica);
        replica::follow(&replica, &primary);
        Self { address: Proxy::start(primary.port()), primary, replica }
    }

    fn servers(&self) -> Vec<&Server> {
        vec![&self.primary, &self.replica]
    }

    fn url(&self, user: &str) -> String {
        with_user(&self.address.url(), user)
    }
}

impl Replicated {
    fn promote_laggard(&mut self, scene: &mut Scene) {
        replica::stall(&self.replica);
        scene.linger();
        self.primary.kill();
        self.switch();
        replica::resume(&self.primary);
        self.replica.restart();
        replica::follow(&self.replica, &self.primary);
    }

    /// Half of the clients lose their connections. The others' still lead to the old primary.
    fn leave_running(&mut self, scene: &mut Scene) {
        self.switch();
        let wall = Wall::new(&self.replica, &["west"]);
        scene.pause(1000..2000);
        drop(wall);
        replica::follow(&self.replica, &self.primary);
    }

    fn switch(&mut self) {
        std::mem::swap(&mut self.primary, &mut self.replica);
        replica::promote(&self.primary);
        self.address.retarget(self.primary.port());
    }
}
