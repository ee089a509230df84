//! A server, a client that reaches it through a fault proxy, and one that reaches it directly.
//!
//! The tests are blocking, so that they can wait on the proxy; what must run meanwhile is spawned.

use std::thread::JoinHandle;
use std::time::Duration;

use redlatch::blocking::{Client, Guard};
use redlatch::{Config, Error, Lock, Loss};
use redlatch_testkit::{Proxy, Server, eventually};

pub const SECOND: Duration = Duration::from_secs(1);

pub struct Stage {
    /// Goes through the proxy.
    pub client: Client,
    pub direct: Client,
    pub proxy: Proxy,
    pub server: Server,
}

pub fn config(url: &str) -> Config {
    url.parse::<Config>().unwrap().grace(Duration::ZERO)
}

impl Stage {
    pub fn new() -> Self {
        Self::on(Server::start())
    }

    pub fn on(server: Server) -> Self {
        let proxy = Proxy::start(server.port());
        let connect = |url: String| Client::connect(config(&url)).unwrap();
        Self { client: connect(proxy.url()), direct: connect(server.url()), proxy, server }
    }

    /// Starts `lock` waiting for "x", and returns once it is in the queue.
    pub fn enqueue(&self, lock: Lock<Guard>) -> JoinHandle<Guard> {
        let before = self.waiters();
        let waiter = std::thread::spawn(|| lock.acquire().unwrap());
        eventually("the waiter is queued", || self.waiters() > before);
        waiter
    }

    pub fn waiters(&self) -> u64 {
        self.direct.status("x").unwrap().waiters
    }

    /// The value of "x".
    pub fn value(&self) -> Option<String> {
        self.server.query(&["GET", "x"])
    }

    pub fn is_held_by(&self, guard: &Guard) -> bool {
        self.direct.holds("x", guard.token()).unwrap()
    }

    /// The time that the server gives "x".
    pub fn time_left(&self) -> Duration {
        Duration::from_millis(self.server.query(&["PTTL", "x"]))
    }

    /// Every key but the server's record.
    pub fn keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.server.query(&["KEYS", "*"]);
        keys.retain(|key| key != "redlatch:{main}:server");
        keys
    }
}

#[track_caller]
pub fn loss<T: std::fmt::Debug>(result: Result<T, Error>) -> Loss {
    match result {
        Err(Error::Lost { reason, .. }) => reason,
        other => panic!("expected a loss, got {other:?}"),
    }
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}
