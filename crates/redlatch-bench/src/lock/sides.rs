//! Ways to take and give back a lock that is free.

use std::sync::LazyLock;
use std::time::Duration;

use redis::Script;
use redis::aio::MultiplexedConnection;
use redlatch::Client;

use crate::harness::{Bench, Worker};

/// The peers' leases are as long as Redlatch's default.
pub const TTL: Duration = Duration::from_secs(10);

/// Takes a lock, awaits `inside`, and gives it back.
pub trait Locker: Clone + Send + 'static {
    fn with(&mut self, name: &str, inside: impl Future + Send) -> impl Future<Output = ()> + Send;
}

impl Locker for Client {
    async fn with(&mut self, name: &str, inside: impl Future + Send) {
        let guard = self.lock(name).acquire().await.unwrap();
        inside.await;
        guard.release().await.unwrap();
    }
}

/// Redlatch with a guard that is dropped.
#[derive(Clone)]
pub struct Dropping(pub Client);

impl Locker for Dropping {
    async fn with(&mut self, name: &str, inside: impl Future + Send) {
        let _guard = self.0.lock(name).acquire().await.unwrap();
        inside.await;
    }
}

impl Locker for rslock::LockManager {
    async fn with(&mut self, name: &str, inside: impl Future + Send) {
        let lock = self.lock(name, TTL).await.unwrap();
        inside.await;
        self.unlock(&lock).await;
    }
}

/// The usual recipe: `SET NX PX`, and a script that checks the token and deletes.
#[derive(Clone)]
pub struct Recipe(pub MultiplexedConnection);

pub fn token() -> String {
    format!("{:032x}", rand::random::<u128>())
}

pub async fn set_nx(connection: &mut MultiplexedConnection, name: &str, token: &str) -> bool {
    let mut set = redis::cmd("SET");
    set.arg(name).arg(token).arg("NX").arg("PX").arg(TTL.as_millis() as u64);
    set.query_async(connection).await.unwrap()
}

/// A release script that runs `also` after deleting the key.
pub fn release_script(also: &str) -> Script {
    let check = "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end";
    Script::new(&format!("{check} redis.call('DEL', KEYS[1]) {also} return 1"))
}

impl Locker for Recipe {
    async fn with(&mut self, name: &str, inside: impl Future + Send) {
        static RELEASE: LazyLock<Script> = LazyLock::new(|| release_script(""));
        let token = token();
        assert!(set_nx(&mut self.0, name, &token).await);
        inside.await;
        assert!(RELEASE.key(name).arg(token).invoke_async::<bool>(&mut self.0).await.unwrap());
    }
}

/// A task that locks names of its own. Now and then it has `probe` try the name that it holds.
struct Distinct<L> {
    locker: L,
    probe: Client,
    prefix: String,
}

impl<L: Locker> Worker for Distinct<L> {
    async fn once(&mut self, n: u64) {
        let (name, probe) = (format!("{}{n}", self.prefix), &self.probe);
        let inside = async {
            if n % 1024 == 100 {
                let second = Box::pin(probe.lock(&name).try_acquire()).await.unwrap();
                assert!(second.is_none(), "{name} has two holders");
            }
        };
        self.locker.with(&name, inside).await;
    }
}

/// Locks and unlocks per second, with `tasks` that never want the same name.
pub fn rate(bench: &Bench, tasks: usize, locker: &impl Locker, probe: &Client) -> [f64; 1] {
    let turn: u16 = rand::random();
    let worker = |task| Distinct {
        locker: locker.clone(),
        probe: probe.clone(),
        prefix: format!("order:{turn}:{task}:"),
    };
    [bench.rate((0..tasks).map(worker))]
}
