//! One operation of each feature, as each interface spells it.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use redlatch::ledger::{self, Account, Posting};
use redlatch::sale::{self, Order, Terms};
use redlatch::{Client, Guard, Result, Script, blocking};

use super::stage::{Condition, Stage};
use crate::harness::Bench;

const SEVERAL: usize = 5;
const PERMITS: u32 = 4;
const LISTED: usize = 100;
const ACCOUNTS: u64 = 100;
const PLENTY: i64 = 1 << 40;

pub const SOURCE: &str = "return redis.call('INCRBY', KEYS[1], ARGV[1])";
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new("count", SOURCE));

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Feature {
    Lock,
    Shared,
    Semaphore,
    Several,
    Script,
    List,
    Sale,
    Ledger,
}

impl Feature {
    /// Sales and ledgers are last, since they turn the append-only file on.
    pub const ALL: [Self; 8] = [
        Self::Lock,
        Self::Shared,
        Self::Semaphore,
        Self::Several,
        Self::Script,
        Self::List,
        Self::Sale,
        Self::Ledger,
    ];

    /// The fewest that one operation can take: a list is a scan and a look at what it found.
    pub fn round_trips(self) -> f64 {
        if matches!(self, Self::Script | Self::Sale | Self::Ledger) { 1.0 } else { 2.0 }
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Several => write!(f, "{SEVERAL} locks"),
            Self::List => write!(f, "list of {LISTED}"),
            _ => f.write_str(&format!("{self:?}").to_lowercase()),
        }
    }
}

/// A feature that has been set up on a stage.
pub struct Work {
    pub feature: Feature,
    pub url: String,
    /// What every name, buyer and account starts with.
    pub stem: String,
    /// Keeps the locks that are listed.
    _held: Vec<Guard>,
}

/// The body of [`Work::once`] and [`Work::once_blocking`], which differ only in the `.await`.
macro_rules! once {
    ($work:ident, $client:ident, $number:ident $(, $await:tt)?) => {{
        let name = || $work.name($number);
        let lock = match $work.feature {
            Feature::Lock => $client.lock(name()),
            Feature::Shared => $client.lock(name()).shared(),
            Feature::Semaphore => $client.lock(name()).permits(1, PERMITS),
            Feature::Several => {
                let set = $client.lock_all($work.names($number)).acquire()$(.$await)??;
                return set.release()$(.$await)?;
            }
            Feature::Script => {
                let call = SCRIPT.call().key($work.counter($number)).arg(1);
                assert!($client.eval::<u64>(call)$(.$await)?? > 0);
                return Ok(());
            }
            Feature::List => {
                assert_eq!($client.list("listed:*")$(.$await)??.len(), LISTED);
                return Ok(());
            }
            Feature::Sale => {
                let outcome = $client.sale(&$work.stem).reserve(Order::new(name()))$(.$await)??;
                assert!(matches!(outcome, sale::Outcome::Reserved(_)), "{outcome:?}");
                return Ok(());
            }
            Feature::Ledger => {
                let [from, to] = $work.parties($number);
                let posting = Posting::transfer(from, to, 25);
                let outcome = $client.ledger(&$work.stem).post(posting)$(.$await)??;
                assert!(matches!(outcome, ledger::Outcome::Posted { .. }), "{outcome:?}");
                return Ok(());
            }
        };
        lock.acquire()$(.$await)??.release()$(.$await)?
    }};
}

/// The body of [`Work::furnish`] and [`Work::furnish_blocking`].
macro_rules! furnish {
    ($work:ident, $client:ident $(, $await:tt)?) => {{
        let mut held = Vec::new();
        match $work.feature {
            Feature::List => {
                for number in 0..LISTED {
                    let name = format!("listed:{}", $work.name(number as u64));
                    let lock = $client.lock(name).ttl(Duration::from_secs(600));
                    held.push(lock.acquire()$(.$await)?.unwrap());
                }
            }
            Feature::Sale => {
                $client.sale(&$work.stem).create(Terms::new(PLENTY as u64))$(.$await)?.unwrap();
            }
            Feature::Ledger => {
                for number in 0..ACCOUNTS {
                    let account = Account::new($work.name(number)).balance(PLENTY);
                    $client.ledger(&$work.stem).open(account)$(.$await)?.unwrap();
                }
            }
            _ => {}
        }
        held
    }};
}

impl Work {
    pub fn prepare(bench: &Bench, stage: &Stage, feature: Feature) -> Self {
        if feature == Feature::Sale || feature == Feature::Ledger {
            stage.make_durable();
        }
        let length = if stage.condition == Condition::LongNames { 980 } else { 0 };
        let stem = format!("{:x<length$}:", "order");
        let work = Self { feature, url: bench.url(&stage.url), stem, _held: Vec::new() };
        Self { _held: bench.runtime.block_on(work.furnish(&bench.client(&stage.url))), ..work }
    }

    /// Makes what the operations need, and gives the locks that must stay held.
    pub async fn furnish(&self, client: &Client) -> Vec<Guard> {
        furnish!(self, client, await)
    }

    pub fn furnish_blocking(&self, client: &blocking::Client) -> Vec<blocking::Guard> {
        furnish!(self, client)
    }

    /// No two operations have the same `number`.
    pub async fn once(&self, client: &Client, number: u64) -> Result<()> {
        once!(self, client, number, await)
    }

    pub fn once_blocking(&self, client: &blocking::Client, number: u64) -> Result<()> {
        once!(self, client, number)
    }

    /// The command's arguments. It reads a script from standard input.
    pub fn arguments(&self, number: u64) -> Vec<String> {
        let (name, [from, to]) = (self.name(number), self.parties(number));
        let line = match self.feature {
            Feature::Lock => format!("run {name} -- true"),
            Feature::Shared => format!("run --shared {name} -- true"),
            Feature::Semaphore => format!("run --permits {PERMITS} {name} -- true"),
            Feature::Several => format!("run {} -- true", self.names(number).join(" ")),
            Feature::Script => format!("eval - {} , 1", self.counter(number)),
            Feature::List => "list listed:*".into(),
            Feature::Sale => format!("sale reserve {} --buyer {name}", self.stem),
            Feature::Ledger => format!("ledger transfer {} {from} {to} 25", self.stem),
        };
        line.split(' ').map(String::from).collect()
    }

    fn name(&self, number: u64) -> String {
        format!("{}{number}", self.stem)
    }

    fn names(&self, number: u64) -> [String; SEVERAL] {
        std::array::from_fn(|part| format!("{}{number}:{part}", self.stem))
    }

    fn counter(&self, number: u64) -> String {
        format!("count:{}", self.name(number % ACCOUNTS))
    }

    fn parties(&self, number: u64) -> [String; 2] {
        [number, number + 1].map(|number| self.name(number % ACCOUNTS))
    }
}
