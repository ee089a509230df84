//! The jobs that are timed, each done by Redlatch and by a script sent once per request.

use std::sync::Arc;

use redis::aio::MultiplexedConnection;
use redlatch::ledger::{self, Account, Ledger, Posting};
use redlatch::sale::{self, Order, Sale, Terms};
use redlatch::{Client, Script};
use redlatch_testkit::Server;

use crate::harness::{Bench, Worker};
use crate::server::connection;

pub const TASKS: u64 = 256;
const ACCOUNTS: u64 = 1000;
const PLENTY: i64 = 1 << 40;

pub const SALE: &str = "
    if tonumber(redis.call('GET', KEYS[1])) <= 0 then return 0 end
    if redis.call('SISMEMBER', KEYS[2], ARGV[1]) == 1 then return -1 end
    redis.call('DECR', KEYS[1])
    redis.call('SADD', KEYS[2], ARGV[1])
    redis.call('HSET', KEYS[3], ARGV[1], ARGV[2])
    return 1";

pub const TRANSFER: &str = "
    if tonumber(redis.call('HGET', KEYS[1], ARGV[1])) < tonumber(ARGV[3]) then return 0 end
    redis.call('HINCRBY', KEYS[1], ARGV[1], '-' .. ARGV[3])
    redis.call('HINCRBY', KEYS[1], ARGV[2], ARGV[3])
    redis.call('XADD', KEYS[2], '*', 'from', ARGV[1], 'to', ARGV[2], 'amount', ARGV[3])
    return 1";

/// One kind of request, which must succeed. Each `number` stands for a new buyer or transfer.
#[derive(Clone)]
pub enum Job {
    Reserve(Sale),
    Post(Ledger),
    /// [`SALE`] or [`TRANSFER`], through the `redis` crate on a multiplexed connection.
    Recipe(&'static str, Arc<redis::Script>, MultiplexedConnection),
    /// The same through Redlatch.
    Eval(&'static str, Script, Client),
}

fn buyer(number: u64) -> String {
    format!("user:{number}")
}

fn account(number: u64) -> String {
    format!("account:{}", number % ACCOUNTS)
}

/// Two different accounts, scattered.
fn parties(number: u64) -> [String; 2] {
    let mixed = number.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
    [account(mixed), account(mixed + 1 + mixed / ACCOUNTS % (ACCOUNTS - 1))]
}

fn words(source: &str, number: u64) -> (&'static [&'static str], Vec<String>) {
    if source == SALE {
        (&["stock", "buyers", "orders"], vec![buyer(number), number.to_string()])
    } else {
        let [from, to] = parties(number);
        (&["balances", "journal"], vec![from, to, "25".into()])
    }
}

impl Job {
    pub async fn run(&self, number: u64) {
        let succeeded = match self {
            Self::Reserve(sale) => {
                matches!(
                    sale.reserve(Order::new(buyer(number))).await,
                    Ok(sale::Outcome::Reserved(_))
                )
            }
            Self::Post(ledger) => {
                let [from, to] = parties(number);
                let outcome = ledger.post(Posting::transfer(from, to, 25)).await;
                matches!(outcome, Ok(ledger::Outcome::Posted { .. }))
            }
            Self::Recipe(source, script, connection) => {
                let ((keys, args), mut call) = (words(source, number), script.prepare_invoke());
                call.key(keys).arg(args).invoke_async(&mut connection.clone()).await == Ok(1)
            }
            Self::Eval(source, script, client) => {
                let (keys, args) = words(source, number);
                let call = keys.iter().fold(script.call(), |call, key| call.key(key));
                matches!(client.eval(call.arg(args)).await, Ok(1))
            }
        };
        assert!(succeeded, "request {number} failed");
    }

    pub fn workers(&self) -> impl Iterator<Item = impl Worker> {
        (0..TASKS).map(|task| Task(self.clone(), task))
    }
}

struct Task(Job, u64);

impl Worker for Task {
    async fn once(&mut self, n: u64) {
        self.0.run(n * TASKS + self.1).await;
    }
}

/// A server with the append-only file that sales and ledgers need. Each job empties it first.
pub struct Shop<'a> {
    bench: &'a Bench,
    pub server: Server,
}

impl<'a> Shop<'a> {
    pub fn new(bench: &'a Bench) -> Self {
        Self { bench, server: Server::builder().args(["--appendonly", "yes"]).start() }
    }

    /// Has the server flush each write before it answers, so that no crash loses one.
    pub fn flush_always(&self) {
        self.server.query::<()>(&["CONFIG", "SET", "appendfsync", "always"]);
    }

    fn client(&self) -> Client {
        self.bench.runtime.block_on(Client::connect(self.bench.url(&self.server.url()))).unwrap()
    }

    fn reset(&self) {
        self.server.query::<()>(&["FLUSHALL"]);
        let mut fill = redis::pipe();
        fill.set("stock", PLENTY);
        for number in 0..ACCOUNTS {
            fill.hset("balances", account(number), PLENTY);
        }
        fill.exec(&mut self.server.connection().unwrap()).unwrap();
    }

    pub fn sale(&self, hold: Option<std::time::Duration>) -> Job {
        self.reset();
        let (sale, mut terms) = (self.client().sale("sale"), Terms::new(PLENTY as u64));
        terms.hold = hold;
        self.bench.runtime.block_on(sale.create(terms)).unwrap();
        Job::Reserve(sale)
    }

    pub fn ledger(&self) -> Job {
        self.reset();
        let ledger = self.client().ledger("ledger");
        let open = |number| ledger.open(Account::new(account(number)).balance(PLENTY));
        let all = futures_util::future::try_join_all((0..ACCOUNTS).map(open));
        self.bench.runtime.block_on(all).unwrap();
        Job::Post(ledger)
    }

    pub fn recipe(&self, source: &'static str) -> Job {
        self.reset();
        Job::Recipe(source, redis::Script::new(source).into(), connection(self.bench, &self.server))
    }

    pub fn eval(&self, source: &'static str, atomic: bool) -> Job {
        self.reset();
        let script = Script::new("recipe", source);
        Job::Eval(source, if atomic { script.atomic() } else { script }, self.client())
    }
}
