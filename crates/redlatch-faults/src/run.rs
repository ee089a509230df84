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
use crate::client::TTL;
use crate::crowd::Crowd;
use crate::deployments::{self, Deployment, Scene, USERS};
use crate::history::{self, Event, Fault};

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
    let grace = format!("grace={}ms", TTL.as_millis());
    let settings = options.settings.as_ref().unwrap_or(&grace);
    for user in USERS.iter().cycle().take(options.clients.into()) {
        let url = deployment.url(user);
        let joint = if url.contains('?') { '&' } else { '?' };
        let url = format!("{url}{joint}timeout=1500ms&{settings}");
        crowd.add(&url, rng.random())?;
    }
    let start = history::now();
    if !recovers(&crowd, &Fault { kind: "start".into(), began: start, healed: start }) {
        return Err(io::Error::other("the clients get no locks even without a fault"));
    }

    let mut scene = Scene { crowd: &crowd, rng };
    for (turn, (kind, inject)) in D::FAULTS.iter().cycle().enumerate() {
        if turn >= D::FAULTS.len() && injected.load(Relaxed) >= options.faults {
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
    }
    crowd.finish()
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
