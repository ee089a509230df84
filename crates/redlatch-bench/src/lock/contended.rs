//! Many clients that want one name.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt};
use redis::Script;
use redis::aio::{MultiplexedConnection, PubSubStream};
use redlatch::Client;
use redlatch_testkit::Server;

use super::sides::{release_script, set_nx, token};
use crate::harness::{Bench, Worker, side};
use crate::server::{connection, script_totals};
use crate::targets::Goal;

const CLIENTS: usize = 64;
const NAME: &str = "hot";

/// How a client waits.
enum Method {
    Redlatch(Client),
    /// Each release is published, and every waiter tries again.
    Publish(PubSubStream),
    Poll,
    /// Each release pushes to a list, which wakes one waiter to try again.
    Blpop,
}

#[derive(Default)]
struct Tally {
    inside: AtomicBool,
    grants: AtomicU64,
    worst_wait_micros: AtomicU64,
    /// The recipes' requests other than scripts, which the server counts.
    commands: AtomicU64,
}

struct Contender {
    method: Method,
    connection: MultiplexedConnection,
    tally: Arc<Tally>,
}

impl Contender {
    /// One round trip inside the lock.
    async fn work(&mut self, asked: Instant) {
        self.tally.worst_wait_micros.fetch_max(asked.elapsed().as_micros() as u64, SeqCst);
        self.tally.grants.fetch_add(1, SeqCst);
        assert!(!self.tally.inside.swap(true, SeqCst), "two holders");
        redis::cmd("INCR").arg("counter").exec_async(&mut self.connection).await.unwrap();
        self.tally.inside.store(false, SeqCst);
    }

    async fn take(&mut self, token: &str) {
        loop {
            if let Method::Publish(messages) = &mut self.method {
                while messages.next().now_or_never().is_some() {}
            }
            self.tally.commands.fetch_add(1, SeqCst);
            if set_nx(&mut self.connection, NAME, token).await {
                return;
            }
            match &mut self.method {
                Method::Publish(messages) => drop(messages.next().await),
                Method::Blpop => {
                    self.tally.commands.fetch_add(1, SeqCst);
                    redis::cmd("BLPOP")
                        .arg("signal")
                        .arg(1)
                        .exec_async(&mut self.connection)
                        .await
                        .unwrap();
                }
                _ => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }
}

impl Worker for Contender {
    async fn once(&mut self, _: u64) {
        static SCRIPTS: LazyLock<[Script; 3]> = LazyLock::new(|| {
            let signal = "redis.call('DEL', KEYS[2]) redis.call('LPUSH', KEYS[2], 1) \
                redis.call('PEXPIRE', KEYS[2], 1000)";
            ["redis.call('PUBLISH', 'released', '')", signal, ""].map(release_script)
        });
        let asked = Instant::now();
        if let Method::Redlatch(client) = &self.method {
            let guard = client.lock(NAME).acquire().await.unwrap();
            self.work(asked).await;
            guard.release().await.unwrap();
        } else {
            let token = token();
            self.take(&token).await;
            self.work(asked).await;
            let script = match self.method {
                Method::Publish(_) => &SCRIPTS[0],
                Method::Blpop => &SCRIPTS[1],
                _ => &SCRIPTS[2],
            };
            let mut release = script.key(NAME);
            release
                .key("signal")
                .arg(token)
                .invoke_async::<()>(&mut self.connection)
                .await
                .unwrap();
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

fn turn(bench: &Bench, server: &Server, method: impl Fn() -> Method) -> [f64; 4] {
    let tally = Arc::<Tally>::default();
    let contender = |_| Contender {
        method: method(),
        connection: connection(bench, server),
        tally: tally.clone(),
    };
    let contenders: Vec<_> = (0..CLIENTS).map(contender).collect();
    let scripts = script_totals(server).0;
    let (counts, elapsed) = bench.counts(contenders);
    let requests = script_totals(server).0 - scripts + tally.commands.load(SeqCst) as f64;

    let grants = counts.iter().sum::<u64>() as f64;
    let even = grants / CLIENTS as f64;
    let unevenness =
        counts.iter().map(|&count| (count as f64 / even - 1.0).abs()).fold(0.0, f64::max);
    let worst_wait = tally.worst_wait_micros.load(SeqCst) as f64 / 1000.0;
    [
        grants / elapsed.as_secs_f64(),
        worst_wait,
        unevenness * 100.0,
        requests / tally.grants.load(SeqCst) as f64,
    ]
}

pub fn run(bench: &Bench) {
    let server = bench.server();
    let subscribe = || {
        bench.runtime.block_on(async {
            let mut pubsub = redis::Client::open(server.url())?.get_async_pubsub().await?;
            pubsub.subscribe("released").await.map(|()| pubsub.into_on_message())
        })
    };
    let sides = [
        side("Redlatch", || turn(bench, server, || Method::Redlatch(bench.client(&server.url())))),
        side("publish, then all retry", || {
            turn(bench, server, || Method::Publish(subscribe().unwrap()))
        }),
        side("poll every 100 ms", || turn(bench, server, || Method::Poll)),
        side("wake one by BLPOP", || turn(bench, server, || Method::Blpop)),
    ];
    let columns = [
        "grants per second",
        "worst wait, ms",
        "furthest share from even, %",
        "requests per grant",
    ];
    let title = "One name, 64 clients, a round trip inside and 1 ms outside";
    let figures = bench.compare(title, &columns, &sides);
    let (ours, retrying) = (&figures[0], [&figures[1], &figures[2]]);
    let (grants, wait) = (retrying[0][0].max(retrying[1][0]), retrying[0][1].min(retrying[1][1]));
    bench.target("one name: grants ÷ publish's or polling's", ours[0] / grants, Goal::AtLeast(4.0));
    bench.target("one name: their worst wait ÷ ours", wait / ours[1], Goal::AtLeast(50.0));
    bench.target("one name: grants ÷ BLPOP's", ours[0] / figures[3][0], Goal::AtLeast(1.0));
}
