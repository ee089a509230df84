//! A client process. It takes locks until its input closes, and prints each lease that it had.

use std::io::{self, Write};
use std::ops::Range;
use std::time::Duration;

use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use redlatch::{Client, Error, Guard};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::history::{self, Event, Lease, Mode};

/// Short, so that a fault and the recovery from it take seconds.
pub const TTL: Duration = Duration::from_millis(600);

/// The names that all clients contend for.
pub const SHARED_NAMES: [&str; 4] = ["long", "}hot{", "{read}write", "semaphore"];

/// How often a holder looks at its lease. A shorter overlap could go unseen.
const GLANCE: Duration = Duration::from_millis(5);

/// What a client does beside contending for locks.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Debug)]
pub enum Load {
    Locks,
    Trade,
    Churn,
}

/// One task's way of using one name.
struct Habit {
    name: String,
    modes: &'static [Mode],
    /// In ms.
    hold: Range<u64>,
    rest: Range<u64>,
}

fn habits(client: usize, url: &str) -> Vec<Habit> {
    let habit = |name: &str, modes, hold, rest| Habit { name: name.into(), modes, hold, rest };
    let [long, hot, read_write, semaphore] = SHARED_NAMES;
    let mut habits = vec![
        // Often for longer than the TTL, so that it lives on renewals and reclaims.
        habit(long, &[Mode::Exclusive], 100..900, 0..20),
        habit(hot, &[Mode::Exclusive], 5..60, 0..20),
        habit(read_write, &[Mode::Exclusive, Mode::Shared, Mode::Shared], 20..300, 0..20),
        habit(&format!("own:{client}"), &[Mode::Exclusive], 0..100, 20..100),
    ];
    if !url.starts_with("redlock") {
        habits.push(habit(semaphore, &[Mode::Semaphore(2)], 50..500, 0..20));
    }
    habits
}

pub fn run(number: usize, url: &str, seed: u64, load: Load) -> io::Result<()> {
    let (running, stopped) = watch::channel(());
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        drop(running);
    });
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = connect(url).await.map_err(io::Error::other)?;
        let mut seeds = StdRng::seed_from_u64(seed);
        let tasks = habits(number, url).into_iter().map(|habit| {
            let rng = StdRng::from_rng(&mut seeds);
            follow(habit, number, &client, rng, stopped.clone())
        });
        let locks = join_all(tasks);
        let deals = join_all((0..if load == Load::Trade { 3 } else { 0 }).map(|task| {
            let rng = StdRng::from_rng(&mut seeds);
            crate::trade::run(format!("{number}.{task}"), &client, rng, stopped.clone())
        }));
        let churn = join_all((0..if load == Load::Churn { 2 } else { 0 }).map(|task| {
            let rng = StdRng::from_rng(&mut seeds);
            crate::soak::churn::run(format!("{number}.{task}"), url, &client, rng, stopped.clone())
        }));
        let heap = crate::soak::heap::report(stopped.clone());
        let (locks, deals, _, heap) = tokio::join!(locks, deals, churn, heap);
        locks.into_iter().chain(deals).chain([heap]).collect()
    })
}

/// The timeout is short, and many processes start at once.
async fn connect(url: &str) -> Result<Client, Error> {
    let limit = Instant::now() + Duration::from_secs(15);
    loop {
        match Client::connect(url).await {
            Err(Error::Unavailable { .. }) if Instant::now() < limit => sleep(TTL / 4).await,
            outcome => return outcome,
        }
    }
}

async fn follow(
    habit: Habit,
    number: usize,
    client: &Client,
    mut rng: StdRng,
    mut stopped: watch::Receiver<()>,
) -> io::Result<()> {
    loop {
        let mode = habit.modes[rng.random_range(0..habit.modes.len())];
        let lock = client.lock(&habit.name).ttl(TTL);
        let lock = match mode {
            Mode::Exclusive => lock,
            Mode::Shared => lock.shared(),
            Mode::Semaphore(limit) => lock.permits(1, limit),
        };
        let outcome = tokio::select! {
            _ = stopped.changed() => return Ok(()),
            outcome = lock.acquire() => outcome,
        };
        match outcome {
            Ok(guard) => {
                let time = Duration::from_millis(rng.random_range(habit.hold.clone()));
                if let Some((from, until, lost)) = hold(&guard, time).await {
                    let (name, fence) = (habit.name.clone(), guard.fence().get());
                    let lease = Lease { client: number, name, mode, fence, from, until, lost };
                    io::stdout().write_all(history::line(&Event::Lease(lease)).as_bytes())?;
                }
                if rng.random() {
                    let _ = guard.release().await;
                }
            }
            Err(invalid @ Error::Invalid(_)) => return Err(io::Error::other(invalid)),
            Err(_) => sleep(TTL / 10).await,
        }
        sleep(Duration::from_millis(rng.random_range(habit.rest.clone()))).await;
    }
}

/// The first and last times at which the lease was valid, if it ever was, and whether it was lost.
async fn hold(guard: &Guard, time: Duration) -> Option<(u64, u64, bool)> {
    let valid_at = || Some(history::now()).filter(|_| guard.is_valid());
    let (from, end) = (valid_at()?, Instant::now() + time);
    let mut until = from;
    while Instant::now() < end {
        sleep(GLANCE).await;
        let Some(now) = valid_at() else { return Some((from, until, true)) };
        until = now;
    }
    Some((from, until, false))
}
