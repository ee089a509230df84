//! Shared locks and semaphores, and how the queue's cost grows with a crowd.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use futures_util::future::try_join_all;
use redis::Script;
use redis::aio::MultiplexedConnection;
use redlatch::{Client, Lock};

use super::sides::{self, Locker, TTL, token};
use crate::harness::{Bench, Worker, side};
use crate::server::{connection, script_totals};
use crate::targets::Goal;

const TASKS: usize = 256;
/// Enough that nobody waits.
const LIMIT: u32 = 20_000;

#[derive(Clone)]
struct Sharing(Client, fn(Lock) -> Lock);

impl Locker for Sharing {
    async fn with(&mut self, name: &str, inside: impl Future + Send) {
        let guard = self.1(self.0.lock(name)).acquire().await.unwrap();
        inside.await;
        guard.release().await.unwrap();
    }
}

/// The usual semaphore: a sorted set of holders by expiry, a script to join it and ZREM to leave.
#[derive(Clone)]
struct SortedSet(MultiplexedConnection);

impl Locker for SortedSet {
    async fn with(&mut self, name: &str, inside: impl Future + Send) {
        static ACQUIRE: LazyLock<Script> = LazyLock::new(|| {
            Script::new(
                "local time = redis.call('TIME')
                local now = time[1] * 1000 + math.floor(time[2] / 1000)
                redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
                if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[2]) then return 0 end
                redis.call('ZADD', KEYS[1], now + ARGV[3], ARGV[1])
                redis.call('PEXPIRE', KEYS[1], ARGV[3])
                return 1",
            )
        });
        let (token, mut acquire) = (token(), ACQUIRE.key(name));
        acquire.arg(&token).arg(LIMIT).arg(TTL.as_millis() as u64);
        assert!(acquire.invoke_async::<bool>(&mut self.0).await.unwrap());
        inside.await;
        assert!(
            redis::cmd("ZREM").arg(name).arg(token).query_async::<bool>(&mut self.0).await.unwrap()
        );
    }
}

/// A task that takes one name over and over, and checks that no more than `limit` are inside.
#[derive(Clone)]
struct Regular<L> {
    locker: L,
    limit: u32,
    inside: Arc<AtomicU32>,
    grants: Arc<AtomicU64>,
}

impl<L> Regular<L> {
    fn new(locker: L, limit: u32) -> Self {
        Self { locker, limit, inside: Arc::default(), grants: Arc::default() }
    }
}

impl<L: Locker> Worker for Regular<L> {
    async fn once(&mut self, _: u64) {
        let inside = async {
            assert!(self.inside.fetch_add(1, SeqCst) < self.limit, "too many holders");
            self.grants.fetch_add(1, SeqCst);
            if self.limit == 1 {
                tokio::task::yield_now().await;
            }
            self.inside.fetch_sub(1, SeqCst);
        };
        self.locker.with("pool", inside).await;
    }
}

fn one_name(bench: &Bench, locker: &impl Locker) -> [f64; 1] {
    [bench.rate(vec![Regular::new(locker.clone(), LIMIT); TASKS])]
}

pub fn rate(bench: &Bench) {
    let server = bench.server();
    let (client, probe) = (bench.client(&server.url()), bench.client(&server.url()));
    let permit = Sharing(client.clone(), |lock| lock.permits(1, LIMIT));
    let (shared, recipe) = (Sharing(client, Lock::shared), SortedSet(connection(bench, server)));
    let sides = [
        side("Redlatch, a permit", || sides::rate(bench, TASKS, &permit, &probe)),
        side("Redlatch, a shared lock", || sides::rate(bench, TASKS, &shared, &probe)),
        side("sorted-set semaphore", || sides::rate(bench, TASKS, &recipe, &probe)),
    ];
    let rates =
        bench.compare("Take and give back, distinct names, 256 at once", &["per second"], &sides);
    bench.target(
        "permits, distinct names ÷ a sorted set",
        rates[0][0] / rates[2][0],
        Goal::AtLeast(2.0),
    );
    let sides = [
        side("Redlatch, a permit", || one_name(bench, &permit)),
        side("Redlatch, a shared lock", || one_name(bench, &shared)),
        side("sorted-set semaphore", || one_name(bench, &recipe)),
    ];
    let rates = bench.compare("Take and give back, one name, 256 at once", &["per second"], &sides);
    bench.target("permits, one name ÷ a sorted set", rates[0][0] / rates[2][0], Goal::AtLeast(2.0));
}

/// The microseconds that the server spends in scripts for each grant, heartbeats and renewals
/// included.
fn cost(bench: &Bench, tasks: usize, worker: Regular<impl Locker>) -> [f64; 1] {
    let (before, grants) = (script_totals(bench.server()).1, worker.grants.clone());
    bench.counts(vec![worker; tasks]);
    [(script_totals(bench.server()).1 - before) / grants.load(SeqCst) as f64]
}

pub fn crowds(bench: &Bench) {
    let client = bench.client(&bench.server().url());
    let waiters = |count| cost(bench, count, Regular::new(client.clone(), 1));
    let sides = [side("10,000 waiters", || waiters(10_000)), side("10 waiters", || waiters(10))];
    let costs = bench.compare("Server time with a long queue", &["µs per grant"], &sides);
    bench.target("server time: 10,000 waiters ÷ 10", costs[0][0] / costs[1][0], Goal::AtMost(2.0));

    let permit = Sharing(client.clone(), |lock| lock.permits(1, LIMIT));
    let holders = |count| {
        let acquires = (0..count).map(|_| client.lock("pool").permits(1, LIMIT).acquire());
        let guards = bench.runtime.block_on(try_join_all(acquires)).unwrap();
        let figure = cost(bench, 1, Regular::new(permit.clone(), LIMIT));
        bench
            .runtime
            .block_on(try_join_all(guards.into_iter().map(redlatch::Guard::release)))
            .unwrap();
        figure
    };
    let sides = [side("10,000 holders", || holders(10_000)), side("10 holders", || holders(10))];
    let costs = bench.compare("Server time with many holders", &["µs per grant"], &sides);
    bench.target("server time: 10,000 holders ÷ 10", costs[0][0] / costs[1][0], Goal::AtMost(2.0));
}
