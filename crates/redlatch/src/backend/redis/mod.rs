//! Redis and Valkey servers.
//!
//! A `deployment` finds the `node` for each call. An `exchange` runs the calls over the node's
//! `session`, and then checks the `gate` and the replicas, so a result that leaves here stands.

mod confirm;
mod connection;
mod deployment;
mod dial;
mod errors;
mod exchange;
mod gate;
mod info;
mod listener;
mod node;
mod replicas;
mod session;
mod single;
mod subscriptions;
#[cfg(feature = "tls")]
mod tls;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, timeout_at};

use self::deployment::Deployment;
use self::dial::Dialer;
use self::node::Node;
use self::single::{MISLISTED, Roster};
use super::{Backend, Failure, Fate, Wakes};
use crate::config::{Address, Config, Target};
use crate::error::{Error, Result};

/// What all the connections of one backend share.
#[derive(Clone)]
struct Site {
    config: Arc<Config>,
    dialer: Dialer,
    wakes: Wakes,
    /// The key of the server's record, where slots are not enforced.
    record: Vec<u8>,
    traits: OnceLock<Traits>,
    /// Set for the servers of a Redlock.
    member: Option<Roster>,
}

/// What kind of server this is, as its first connection found.
#[derive(Clone, Copy)]
struct Traits {
    cluster: bool,
    /// Also true behind a proxy that looks like one server but answers CROSSSLOT.
    slots: bool,
    info_in_scripts: bool,
}

impl Site {
    fn traits(&self) -> Traits {
        let plain = Traits { cluster: false, slots: false, info_in_scripts: true };
        self.traits.get().copied().unwrap_or(plain)
    }

    /// Whether the client, and not each script, watches for the server to forget.
    fn client_keeps_gate(&self) -> bool {
        let traits = self.traits();
        !self.config.grace.is_zero() && (traits.cluster || !traits.info_in_scripts)
    }
}

pub(super) async fn connect(config: &Arc<Config>, wakes: Wakes) -> Result<Vec<Arc<dyn Backend>>> {
    let site = Site {
        config: config.clone(),
        dialer: Dialer::new(config)?,
        wakes,
        record: config.keys.record(None),
        traits: OnceLock::new(),
        member: None,
    };
    let deadline = Instant::now() + config.timeout;
    match &config.target {
        Target::Redlock(addresses) => redlock(site, addresses, deadline).await,
        Target::Server(address) => {
            let server = single(site, address);
            let reached = patiently(deadline, || server.node.session(deadline)).await;
            reached.map_err(|failure| failure.into_error(&server.name))?;
            Ok(vec![server])
        }
        _ => Err(Error::Invalid("this build has no Sentinel or Cluster backend".into())),
    }
}

fn single(site: Site, address: &Address) -> Arc<Deployment> {
    let site = Arc::new(site);
    let node = Node::new(&site, address.clone());
    Arc::new(Deployment { site, name: address.to_string(), node })
}

/// Tries again while the server answers that it is not ready, as with LOADING or BUSY.
async fn patiently<T, F: Future<Output = Result<T, Failure>>>(
    deadline: Instant,
    attempt: impl Fn() -> F,
) -> Result<T, Failure> {
    const PAUSE: Duration = Duration::from_millis(50);
    loop {
        match attempt().await {
            Err(Failure { fate: Fate::NotRun, code, .. })
                if !code.is_empty() && Instant::now() + PAUSE * 2 < deadline => {}
            outcome => return outcome,
        }
        sleep(PAUSE).await;
    }
}

async fn redlock(
    site: Site,
    addresses: &[Address],
    deadline: Instant,
) -> Result<Vec<Arc<dyn Backend>>> {
    let (began, site) = (Instant::now(), Site { member: Some(Roster::default()), ..site });
    let servers: Vec<_> = addresses.iter().map(|address| single(site.clone(), address)).collect();
    let reach = async |server: &Deployment| {
        let reached = patiently(deadline, || server.node.session(deadline)).await;
        reached.map_err(|failure| (failure, server.name.clone()))
    };
    let mut attempts = FuturesUnordered::new();
    for server in &servers {
        attempts.push(reach(server));
    }

    let (majority, mut reached, mut failures) = (servers.len() / 2 + 1, 0, Vec::new());
    let mut until = deadline + Duration::from_secs(1);
    while let Ok(Some(outcome)) = timeout_at(until, attempts.next()).await {
        match outcome {
            Ok(_) => reached += 1,
            Err((failure, _)) if &*failure.code == MISLISTED => {
                return Err(Error::Invalid(format!("invalid URL: {}", failure.reason)));
            }
            Err(failure) => failures.push(failure),
        }
        if reached == majority {
            // A moment more for the rest, so that a server listed twice is usually reported here.
            until = until.min(Instant::now() + began.elapsed().max(Duration::from_millis(20)));
        }
    }
    drop(attempts);
    if reached >= majority {
        return Ok(servers.into_iter().map(|server| server as _).collect());
    }
    let refused = failures.iter().all(|(failure, _)| failure.fate == Fate::Refused);
    let reasons: Vec<_> =
        failures.iter().map(|(it, name)| format!("{name}: {}", it.reason)).collect();
    let reason =
        format!("only {reached} of {} servers answered ({})", servers.len(), reasons.join("; "));
    let fate = if refused { Fate::Refused } else { Fate::NotRun };
    Err(Failure::new(fate, reason).into_error(&names(addresses)))
}

fn names(addresses: &[Address]) -> String {
    addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(",")
}
