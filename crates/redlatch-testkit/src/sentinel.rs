//! A primary and its replicas, watched by three sentinels.

use std::collections::HashMap;

use crate::replica::{self, member, member_addresses, member_port};
use crate::{Server, Tls, eventually};

/// The name under which the sentinels know the primary.
pub const SERVICE: &str = "locks";

pub struct Sentinels {
    /// The data servers. The first starts as the primary.
    pub servers: Vec<Server>,
    pub sentinels: Vec<Server>,
    tls: Option<Tls>,
}

impl Sentinels {
    /// Starts a primary with one replica. A loaded machine does not make it fail over; see
    /// [`fail_over_after`](Self::fail_over_after).
    pub fn start() -> Self {
        Self::with(1, None)
    }

    /// With `tls`, the servers and sentinels use it among themselves and name their TLS ports.
    pub fn with(replicas: usize, tls: Option<&Tls>) -> Self {
        let mut servers = vec![member(tls).start()];
        let port = member_port(&servers[0], tls);
        let follower = member(tls).config(format!("replicaof 127.0.0.1 {port}"));
        servers.extend((0..replicas).map(|_| follower.clone().start()));

        let mut config = format!("sentinel monitor {SERVICE} 127.0.0.1 {port} 2\n");
        config += &format!("sentinel down-after-milliseconds {SERVICE} 20000\n");
        config += &format!("sentinel failover-timeout {SERVICE} 2000\n");
        for replica in &servers[1..] {
            let port = member_port(replica, tls);
            config += &format!("sentinel known-replica {SERVICE} 127.0.0.1 {port}\n");
        }
        let sentinels = (0..3).map(|_| member(tls).sentinel().config(&config).start()).collect();
        let this = Self { servers, sentinels, tls: tls.cloned() };
        this.sentinels.iter().for_each(hasten);
        this.settle();
        this
    }

    /// `redis+sentinel://…/SERVICE` or its TLS form, with no settings.
    pub fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "rediss" } else { "redis" };
        let sentinels = member_addresses(&self.sentinels, self.tls.as_ref());
        format!("{scheme}+sentinel://{sentinels}/{SERVICE}")
    }

    /// Sets how long a primary may be silent before it is replaced.
    pub fn fail_over_after(&self, milliseconds: u32) {
        let setting = ["down-after-milliseconds", &milliseconds.to_string()];
        for sentinel in &self.sentinels {
            sentinel.query::<()>(&[&["SENTINEL", "SET", SERVICE], &setting[..]].concat());
        }
    }

    /// The place in [`servers`](Self::servers) of the primary, once the sentinels agree on one.
    pub fn primary_index(&self) -> usize {
        let mut agreed = None;
        eventually("the sentinels agree on a primary", || {
            agreed = self.agreed();
            agreed.is_some()
        });
        agreed.expect("a primary")
    }

    pub fn primary(&self) -> &Server {
        &self.servers[self.primary_index()]
    }

    /// Orders a failover, and waits until the sentinels agree on another primary.
    pub fn fail_over(&self) {
        let old = self.primary_index();
        eventually("a failover replaces the primary", || {
            let agreed = self.agreed();
            if agreed == Some(old) {
                let _ = self.sentinels[0].try_query::<()>(&["SENTINEL", "FAILOVER", SERVICE]);
            }
            agreed.is_some_and(|new| new != old)
        });
    }

    /// Waits until the sentinels know each other, and every replica follows their primary.
    pub fn settle(&self) {
        eventually("the sentinels and their servers have settled", || {
            let Some(primary) = self.agreed() else { return false };
            let mut replicas = self.servers.iter().enumerate().filter(|(n, _)| *n != primary);
            let knows_peers = |sentinel| {
                report(sentinel).get("num-other-sentinels").is_some_and(|count| count == "2")
            };
            self.sentinels.iter().all(knows_peers)
                && replicas.all(|(_, server)| replica::is_in_step(server, &self.servers[primary]))
        });
    }

    fn agreed(&self) -> Option<usize> {
        let named = |sentinel| {
            let report = report(sentinel);
            let port: u16 =
                report.get("port").filter(|_| report["flags"] == "master")?.parse().ok()?;
            self.servers.iter().position(|server| port == member_port(server, self.tls.as_ref()))
        };
        let first = named(&self.sentinels[0])?;
        self.sentinels[1..].iter().all(|sentinel| named(sentinel) == Some(first)).then_some(first)
    }
}

fn report(sentinel: &Server) -> HashMap<String, String> {
    sentinel.try_query(&["SENTINEL", "MASTER", SERVICE]).unwrap_or_default()
}

/// Shortens a sentinel's timers, where its version allows that.
fn hasten(sentinel: &Server) {
    let timers = [("publish-period", "250"), ("info-period", "1000"), ("tilt-period", "1000")];
    for (timer, milliseconds) in timers {
        let _ = sentinel.try_query::<()>(&["SENTINEL", "DEBUG", timer, milliseconds]);
    }
}
