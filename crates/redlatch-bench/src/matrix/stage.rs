//! A backend under one condition.

use std::time::{Duration, Instant};

use redlatch::Script;
use redlatch_testkit::cluster::Cluster;
use redlatch_testkit::replica::info;
use redlatch_testkit::sentinel::Sentinels;
use redlatch_testkit::{Proxy, Server, eventually};
use tempfile::TempDir;

use super::feature::Feature;
use crate::harness::{Bench, percentile};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    Server,
    Tls,
    Sentinel,
    Cluster,
    Redlock,
    Local,
    Memory,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    /// Short names, an empty server, loopback.
    Usual,
    LongNames,
    MillionKeys,
    Delay,
}

pub struct Stage {
    pub backend: Backend,
    pub condition: Condition,
    pub url: String,
    /// Those that hold data.
    servers: Vec<Server>,
    proxies: Vec<Proxy>,
    _sentinels: Vec<Server>,
    _dir: TempDir,
}

impl Stage {
    pub const PLANS: [(Backend, Condition); 16] = [
        (Backend::Server, Condition::Usual),
        (Backend::Tls, Condition::Usual),
        (Backend::Sentinel, Condition::Usual),
        (Backend::Cluster, Condition::Usual),
        (Backend::Redlock, Condition::Usual),
        (Backend::Local, Condition::Usual),
        (Backend::Memory, Condition::Usual),
        (Backend::Server, Condition::Delay),
        (Backend::Cluster, Condition::Delay),
        (Backend::Redlock, Condition::Delay),
        (Backend::Server, Condition::LongNames),
        (Backend::Cluster, Condition::LongNames),
        (Backend::Local, Condition::LongNames),
        (Backend::Server, Condition::MillionKeys),
        (Backend::Cluster, Condition::MillionKeys),
        (Backend::Local, Condition::MillionKeys),
    ];

    pub fn title((backend, condition): &(Backend, Condition)) -> String {
        let backend = match backend {
            Backend::Server => "One server",
            Backend::Tls => "TLS",
            Backend::Sentinel => "Sentinel with a replica",
            Backend::Cluster => "Cluster of three",
            Backend::Redlock => "Redlock of three",
            Backend::Local => "local:",
            Backend::Memory => "memory:",
        };
        let condition = match condition {
            Condition::Usual => "",
            Condition::LongNames => " + names of 1,000 bytes",
            Condition::MillionKeys => " + a million keys",
            Condition::Delay => " + 1 ms of delay",
        };
        format!("{backend}{condition}")
    }

    pub fn start((backend, condition): (Backend, Condition)) -> Self {
        let (dir, mut sentinels, mut url) = (TempDir::new().unwrap(), Vec::new(), None);
        let servers = match backend {
            Backend::Server => vec![Server::start()],
            Backend::Tls => vec![Server::builder().tls().start()],
            Backend::Sentinel => {
                let watched = Sentinels::start();
                (url, sentinels) = (Some(watched.url()), watched.sentinels);
                watched.servers
            }
            Backend::Cluster => Cluster::start(3, 0).nodes,
            Backend::Redlock => (0..3).map(|_| Server::start()).collect(),
            Backend::Local | Backend::Memory => Vec::new(),
        };
        let delayed = servers.iter().filter(|_| condition == Condition::Delay);
        let proxies: Vec<_> = delayed.map(delay).collect();
        let addresses: Vec<_> = match condition {
            Condition::Delay => proxies.iter().map(Proxy::address).collect(),
            _ => servers.iter().map(Server::address).collect(),
        };
        if (backend, condition) == (Backend::Cluster, Condition::Delay) {
            eventually("the nodes name each other's proxies", || {
                let mut views = servers.iter().map(|it| it.query::<String>(&["CLUSTER", "NODES"]));
                views.all(|view| addresses.iter().all(|it| view.contains(&format!("{it}@"))))
            });
        }
        let addresses = addresses.join(",");
        let url = url.unwrap_or_else(|| match backend {
            Backend::Tls => {
                let (port, files) = (servers[0].tls_port(), servers[0].tls().settings());
                format!("rediss://127.0.0.1:{port}?{files}")
            }
            Backend::Cluster => format!("redis+cluster://{addresses}"),
            Backend::Redlock => format!("redlock://{addresses}"),
            Backend::Local => format!("local:{}/locks.db", dir.path().display()),
            Backend::Memory => "memory:".into(),
            Backend::Server | Backend::Sentinel => format!("redis://{addresses}"),
        });
        Self { backend, condition, url, servers, proxies, _sentinels: sentinels, _dir: dir }
    }

    pub fn has(&self, feature: Feature) -> bool {
        use Feature::{Ledger, Sale, Script, Semaphore};
        self.backend != Backend::Redlock || !matches!(feature, Semaphore | Script | Sale | Ledger)
    }

    /// Fills it if it is to be full, and gives the seconds that a PING takes if there is a server.
    pub fn prepare(&self, bench: &Bench) -> Option<f64> {
        const FILL: &str = "for n = 1, 1000 do redis.call('SET', KEYS[1] .. n, 'value') end";
        let (client, fill) = (bench.client(&self.url), Script::new("fill", FILL));
        for part in (0..1000).filter(|_| self.condition == Condition::MillionKeys) {
            let call = fill.call().key(format!("cache:{{{part}}}:"));
            bench.runtime.block_on(client.eval::<()>(call)).unwrap();
        }
        let url = self.proxies.first().map(Proxy::url).or(self.servers.first().map(Server::url))?;
        let mut connection = redis::Client::open(url).unwrap().get_connection().unwrap();
        let ping = |_| {
            let sent = Instant::now();
            redis::cmd("PING").exec(&mut connection).unwrap();
            sent.elapsed().as_secs_f64()
        };
        Some(percentile(&mut (0..500).map(ping).collect::<Vec<_>>(), 0.5))
    }

    /// Turns on the append-only file that a sale or a ledger needs by default.
    pub fn make_durable(&self) {
        for server in &self.servers {
            server.query::<()>(&["CONFIG", "SET", "appendonly", "yes"]);
            eventually("the file is written", || {
                info(server, "aof_rewrite_in_progress") == "0"
                    && info(server, "aof_rewrite_scheduled") == "0"
            });
        }
    }
}

fn delay(server: &Server) -> Proxy {
    let proxy = Proxy::start(server.port());
    proxy.pass_unread();
    proxy.latency(Duration::from_millis(1));
    // Only a cluster's nodes name each other.
    server.query::<()>(&["CONFIG", "SET", "cluster-announce-port", &proxy.port().to_string()]);
    proxy
}
