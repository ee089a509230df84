//! Drives all the deployments at once. Each meets its faults in turn, and must recover from one
//! before the next.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, thread};

use clap::ValueEnum;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::check::{self, RECOVERY_LIMIT};
use crate::client::{Load, TTL};
use crate::crowd::Crowd;
use crate::deployments::{self, Deployment, Scene, USERS};
use crate::history::{self, Event, Fault};
use crate::soak::Usage;
use crate::trade::books;

#[derive(clap::Args)]
pub struct Options {
    /// Go on until this many faults have been injected. Each kind is always injected once.
    #[arg(long, default_value_t = 0)]
    faults: usize,
    /// Client processes for each deployment.
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(2..))]
    clients: u8,
    /// The clients' URL settings, in place of a grace period as long as their leases.
    #[arg(long)]
    settings: Option<String>,
    /// Also place orders and make transfers. Faults that destroy a server's data are left out, and
    /// by default each write needs its replica.
    #[arg(long)]
    trade: bool,
    /// Go on for this long, such as 30m, with some of every feature, and check that memory,
    /// descriptors, threads and keys stay flat.
    #[arg(long, value_name = "DUR", conflicts_with = "trade")]
    soak: Option<humantime::Duration>,
    /// The deployments to run; by default, all.
    #[arg(long, value_delimiter = ',')]
    only: Vec<Kind>,
    /// Seeds the choice of victims and of timing.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Save each deployment's history in this directory.
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Kind {
    Single,
    Replicated,
    Sentinel,
    Cluster,
    Redlock,
}

pub fn run(options: &Options) -> io::Result<bool> {
    let kinds = if options.only.is_empty() { Kind::value_variants() } else { &options.only };
    options.history.iter().try_for_each(std::fs::create_dir_all)?;
    // A Redlock has no sales or ledgers.
    let is_fit = |kind: &Kind| !(options.trade && matches!(kind, Kind::Redlock));
    let kinds: Vec<_> = kinds.iter().copied().filter(is_fit).collect();
    let injected = &AtomicUsize::new(0);
    let one = |kind: Kind| {
        let _last = LastRound(injected);
        let rng = StdRng::seed_from_u64(options.seed.wrapping_add(kind as u64));
        let history = match kind {
            Kind::Single => drive::<deployments::Single>(options, rng, injected),
            Kind::Replicated => drive::<deployments::Replicated>(options, rng, injected),
            Kind::Sentinel => drive::<deployments::Sentinel>(options, rng, injected),
            Kind::Cluster => drive::<deployments::Cluster>(options, rng, injected),
            Kind::Redlock => drive::<deployments::Redlock>(options, rng, injected),
        }?;
        let name = format!("{kind:?}").to_lowercase();
        if let Some(dir) = &options.history {
            history::save(&history, &dir.join(format!("{name}.jsonl")))?;
        }
        Ok((name, history))
    };
    let histories: io::Result<Vec<_>> = thread::scope(|scope| {
        let threads: Vec<_> = kinds.iter().map(|&kind| scope.spawn(move || one(kind))).collect();
        let broke = |_| io::Error::other("a fault could not be injected or healed");
        threads.into_iter().map(|thread| thread.join().map_err(broke)?).collect()
    });
    Ok(check::report(&histories?))
}

/// Ends the run when a deployment stops early, which a stall or a failed fault makes it do.
struct LastRound<'a>(&'a AtomicUsize);

impl Drop for LastRound<'_> {
    fn drop(&mut self) {
        self.0.store(usize::MAX / 2, Relaxed);
    }
}

fn drive<D: Deployment>(
    options: &Options,
    mut rng: StdRng,
    injected: &AtomicUsize,
) -> io::Result<Vec<Event>> {
    let (mut deployment, mut crowd) = (D::start(), Crowd::default());
    let mut grace = format!("grace={}ms", TTL.as_millis());
    if options.trade {
        grace += deployment.make_durable();
        books::open(&deployment.url(USERS[0]))?;
    }
    let load = match options.soak {
        Some(_) => {
            grace += "&accept=data-loss";
            Load::Churn
        }
        None if options.trade => Load::Trade,
        None => Load::Locks,
    };
    let settings = options.settings.as_ref().unwrap_or(&grace);
    for user in USERS.iter().cycle().take(options.clients.into()) {
        let url = deployment.url(user);
        let joint = if url.contains('?') { '&' } else { '?' };
        let url = format!("{url}{joint}timeout=1500ms&{settings}");
        crowd.add(&url, rng.random(), load)?;
    }
    let start = history::now();
    if !recovers(&crowd, &Fault { kind: "start".into(), began: start, healed: start }) {
        return Err(io::Error::other("the clients get no locks even without a fault"));
    }

    let mut scene = Scene { crowd: &crowd, rng };
    let destroys = |kind: &str| kind.starts_with("restart") || kind == "eviction";
    let kept = D::FAULTS.iter().filter(|(kind, _)| !(options.trade && destroys(kind)));
    let faults: Vec<_> = kept.chain(D::TRADE_FAULTS.iter().filter(|_| options.trade)).collect();
    let end = Instant::now() + options.soak.map_or(Duration::ZERO, Duration::from);
    for (turn, (kind, inject)) in faults.iter().cycle().enumerate() {
        if turn >= faults.len() && injected.load(Relaxed) >= options.faults && Instant::now() >= end
        {
            break;
        }
        scene.pause(0..300);
        let began = history::now();
        inject(&mut deployment, &mut scene);
        let fault = Fault { kind: (*kind).into(), began, healed: history::now() };
        injected.fetch_add(1, Relaxed);
        crowd.history.lock().push(Event::Fault(fault.clone()));
        if !recovers(&crowd, &fault) {
            break;
        }
        if load == Load::Churn {
            let usage = Usage::read(&crowd, deployment.keys());
            crowd.history.lock().push(Event::Usage(usage));
        }
    }
    let mut history = crowd.finish()?;
    if options.trade {
        history.push(Event::Books(books::read(&deployment.url(USERS[0]))?));
    }
    Ok(history)
}

fn recovers(crowd: &Crowd, fault: &Fault) -> bool {
    // Enough to name every client and lock, without reading a long history over and over.
    const RECENT: usize = 1000;
    let clients: Vec<_> = (0..crowd.size()).map(Event::Client).collect();
    let first = crowd.history.lock().len().saturating_sub(RECENT);
    let limit = Instant::now() + RECOVERY_LIMIT + TTL * 4;
    while Instant::now() < limit {
        thread::sleep(Duration::from_millis(100));
        let recent = [&clients, &crowd.history.lock()[first..]].concat();
        if check::recovery(&recent, fault).is_some() {
            return true;
        }
    }
    false
}
