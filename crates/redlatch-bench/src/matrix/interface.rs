//! The ways in which users call, each driven for one short turn.

use std::fmt;
use std::fs::File;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use redlatch::{Client, blocking};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use super::feature::{Feature, SOURCE, Work};
use super::stage::{Backend, Condition, Stage};
use crate::command;
use crate::harness::Bench;
use crate::php::Php;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interface {
    MultiThread(u32),
    CurrentThread(u32),
    Blocking(u32),
    Command,
    Php,
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MultiThread(tasks) => write!(f, "multi-thread ×{tasks}"),
            Self::CurrentThread(tasks) => write!(f, "current-thread ×{tasks}"),
            Self::Blocking(threads) => write!(f, "blocking ×{threads}"),
            Self::Command => f.write_str("command"),
            Self::Php => f.write_str("PHP"),
        }
    }
}

type Rate = Result<f64, String>;

/// Gives out the operations' numbers, none twice in a run, until the turn is over.
struct Turn {
    first: u64,
    next: AtomicU64,
    started: Instant,
    time: Duration,
}

impl Turn {
    fn new(time: Duration) -> Self {
        let first = Self::unused_numbers();
        Self { first, next: first.into(), started: Instant::now(), time }
    }

    fn unused_numbers() -> u64 {
        static TURNS: AtomicU64 = AtomicU64::new(1);
        TURNS.fetch_add(1, Relaxed) << 24
    }

    fn next(&self) -> Option<u64> {
        (self.started.elapsed() < self.time).then(|| self.next.fetch_add(1, Relaxed))
    }

    /// Call it once the last operation has ended.
    fn rate(&self) -> f64 {
        (self.next.load(Relaxed) - self.first) as f64 / self.started.elapsed().as_secs_f64()
    }
}

impl Interface {
    pub const ALL: [Self; 10] = [
        Self::MultiThread(1),
        Self::MultiThread(100),
        Self::MultiThread(10_000),
        Self::CurrentThread(1),
        Self::CurrentThread(100),
        Self::CurrentThread(10_000),
        Self::Blocking(1),
        Self::Blocking(64),
        Self::Command,
        Self::Php,
    ];

    fn callers(self) -> u32 {
        match self {
            Self::MultiThread(count) | Self::CurrentThread(count) | Self::Blocking(count) => count,
            Self::Command | Self::Php => 1,
        }
    }

    /// `memory:` is no use to a process of its own, and a list is an operator's call, not a crowd's.
    pub fn suits(self, stage: &Stage, feature: Feature) -> bool {
        (stage.backend != Backend::Memory || !matches!(self, Self::Command | Self::Php))
            && (feature != Feature::List || self.callers() == 1)
    }

    /// The rate if only round trips took time; `None` where the processor or a scan sets the pace.
    /// The command also has to start a process, for which `flock` stands, and to greet the server.
    pub fn limit(self, bench: &Bench, stage: &Stage, feature: Feature, trip: f64) -> Option<f64> {
        let most_callers = if stage.condition == Condition::Delay { 100 } else { 1 };
        let scans = feature == Feature::List && stage.condition == Condition::MillionKeys;
        let start = if self == Self::Command { command::flock_seconds(bench) + trip } else { 0.0 };
        (self.callers() <= most_callers && !scans)
            .then(|| f64::from(self.callers()) / (start + feature.round_trips() * trip))
    }

    pub fn rate(self, bench: &Bench, work: &Arc<Work>) -> Rate {
        let time = bench.time / 8;
        match self {
            Self::MultiThread(tasks) => on_tokio(&bench.runtime, tasks, work, time),
            Self::CurrentThread(tasks) => {
                let runtime = Builder::new_current_thread().enable_all().build().unwrap();
                on_tokio(&runtime, tasks, work, time)
            }
            Self::Blocking(threads) => on_threads(threads, work, time),
            Self::Command => by_command(work, time),
            Self::Php => {
                let (feature, first) = (format!("{:?}", work.feature), Turn::unused_numbers());
                let arguments = [&feature, &work.stem, &first.to_string(), SOURCE];
                Ok(Php::new(&work.url).turn("feature", time, &arguments)[0])
            }
        }
    }
}

/// Each client of `memory:` has a store of its own.
fn is_unfurnished(work: &Work) -> bool {
    work.url.starts_with("memory:")
}

/// Whether to run one operation before the clock starts. A list can take seconds.
fn warms_up(work: &Work) -> bool {
    work.feature != Feature::List
}

fn on_tokio(runtime: &Runtime, tasks: u32, work: &Arc<Work>, time: Duration) -> Rate {
    let rate = runtime.block_on(async {
        let client = Client::connect(&work.url).await?;
        let _held = if is_unfurnished(work) { work.furnish(&client).await } else { Vec::new() };
        if warms_up(work) {
            work.once(&client, Turn::unused_numbers()).await?;
        }
        let (turn, mut running) = (Arc::new(Turn::new(time)), JoinSet::new());
        for _ in 0..tasks {
            let (turn, work, client) = (turn.clone(), work.clone(), client.clone());
            running.spawn(async move {
                while let Some(number) = turn.next() {
                    work.once(&client, number).await?;
                }
                Ok(())
            });
        }
        running.join_all().await.into_iter().collect::<redlatch::Result<()>>().map(|()| turn.rate())
    });
    rate.map_err(|error| error.to_string())
}

fn on_threads(threads: u32, work: &Work, time: Duration) -> Rate {
    let rate = || {
        let client = blocking::Client::connect(&work.url)?;
        let _held = if is_unfurnished(work) { work.furnish_blocking(&client) } else { Vec::new() };
        if warms_up(work) {
            work.once_blocking(&client, Turn::unused_numbers())?;
        }
        let (ready, turn) = (Barrier::new(threads as usize), std::sync::OnceLock::new());
        let caller = || {
            ready.wait();
            let turn = turn.get_or_init(|| Turn::new(time));
            std::iter::from_fn(|| turn.next()).try_for_each(|it| work.once_blocking(&client, it))
        };
        std::thread::scope(|scope| {
            let running: Vec<_> = (0..threads).map(|_| scope.spawn(caller)).collect();
            running.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
        Ok(turn.wait().rate())
    };
    rate().map_err(|error: redlatch::Error| error.to_string())
}

fn by_command(work: &Work, time: Duration) -> Rate {
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, SOURCE).unwrap();
    let turn = Turn::new(time);
    while let Some(number) = turn.next() {
        let mut redlatch = Command::new(command::program());
        redlatch.env("REDLATCH_URL", &work.url).args(work.arguments(number));
        let output = redlatch.stdin(File::open(&script).unwrap()).stdout(Stdio::null()).output();
        let output = output.unwrap();
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
    }
    Ok(turn.rate())
}
