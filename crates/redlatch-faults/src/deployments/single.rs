//! One server, behind a proxy.

use redlatch_testkit::{Proxy, Server, durable};

use super::{Deployment, Faults, Scene, restart_empty};

pub struct Single {
    server: Server,
    proxy: [Proxy; 1],
}

impl Deployment for Single {
    const FAULTS: Faults<Self> = &[
        ("restart with no data", |this, scene| restart_empty(&this.server, scene)),
        ("restart from a stale snapshot", Self::restart_stale),
        ("eviction", Self::evict),
        ("dropped replies", |this, scene| scene.drop_replies(&this.proxy)),
        ("partition", Self::partition),
        ("frozen server", |this, scene| scene.freeze(&[&this.server])),
        ("frozen clients", |_, scene| scene.freeze_clients()),
    ];

    const TRADE_FAULTS: Faults<Self> =
        &[("crash with an append-only file", |this, _| durable::crash(&this.server))];

    fn make_durable(&mut self) -> &'static str {
        self.server = durable::start();
        self.proxy[0].retarget(self.server.port());
        ""
    }

    fn start() -> Self {
        let server = Server::start();
        Self { proxy: [Proxy::start(server.port())], server }
    }

    fn servers(&self) -> Vec<&Server> {
        vec![&self.server]
    }

    fn url(&self, _: &str) -> String {
        self.proxy[0].url()
    }
}

impl Single {
    fn restart_stale(&mut self, scene: &mut Scene) {
        self.server.query::<()>(&["SAVE"]);
        scene.pause(20..700);
        self.server.restart();
    }

    fn evict(&mut self, scene: &mut Scene) {
        let set = |name, value| self.server.query::<()>(&["CONFIG", "SET", name, value]);
        set("maxmemory-policy", ["volatile-lru", "allkeys-lru"][scene.pick(2)]);
        set("maxmemory", "1");
        scene.pause(0..100);
        set("maxmemory", "0");
    }

    /// What was sent meanwhile arrives late.
    fn partition(&mut self, scene: &mut Scene) {
        self.proxy[0].blackhole();
        scene.linger();
        self.proxy[0].heal();
    }
}
