//! Five independent servers, each behind a proxy.

use rand::seq::IteratorRandom;
use redlatch_testkit::{Proxy, Server};

use super::{Deployment, Faults, Scene};

const SERVERS: usize = 5;

pub struct Redlock {
    servers: Vec<Server>,
    proxies: Vec<Proxy>,
}

impl Deployment for Redlock {
    const FAULTS: Faults<Self> = &[
        ("minority lost", |this, scene| this.lose(scene, 2)),
        ("majority lost", |this, scene| this.lose(scene, 3)),
        ("all lost", |this, scene| this.lose(scene, SERVERS)),
        ("minority frozen", |this, scene| this.freeze(scene, 2)),
        ("majority frozen", |this, scene| this.freeze(scene, 3)),
        ("dropped replies", |this, scene| scene.drop_replies(&this.proxies)),
        ("frozen clients", |_, scene| scene.freeze_clients()),
    ];

    fn start() -> Self {
        let servers: Vec<_> = (0..SERVERS).map(|_| Server::start()).collect();
        Self { proxies: servers.iter().map(|it| Proxy::start(it.port())).collect(), servers }
    }

    fn servers(&self) -> Vec<&Server> {
        self.servers.iter().collect()
    }

    fn url(&self, _: &str) -> String {
        let addresses: Vec<_> = self.proxies.iter().map(Proxy::address).collect();
        format!("redlock://{}", addresses.join(","))
    }
}

impl Redlock {
    /// They come back with no data.
    fn lose(&self, scene: &mut Scene, count: usize) {
        let victims = self.servers.iter().sample(&mut scene.rng, count);
        victims.iter().for_each(|server| server.kill());
        scene.pause(0..800);
        victims.iter().for_each(|server| server.restart());
    }

    fn freeze(&self, scene: &mut Scene, count: usize) {
        let victims = self.servers.iter().sample(&mut scene.rng, count);
        scene.freeze(&victims);
    }
}
