//! The first contact with a deployment, which shows a wrong URL or password before any call is made.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::cluster::Cluster;
use super::deployment::{Deployment, Topology};
use super::dial::Dialer;
use super::node::Node;
use super::poll::{gather, summary};
use super::sentinel::Sentinel;
use super::single::{MISLISTED, Roster};
use super::{Common, Traits};
use crate::backend::{Backend, Failure, Fate, Wakes};
use crate::config::{Address, Config, Target};
use crate::error::{Error, Result};

pub(crate) async fn connect(config: &Arc<Config>, wakes: Wakes) -> Result<Vec<Arc<dyn Backend>>> {
    let common = common(config, wakes)?;
    let deadline = Instant::now() + config.timeout;
    let (name, topology) = match &config.target {
        Target::Server(address) => (address.to_string(), server(&common, address, deadline).await),
        Target::Sentinel { sentinels, service } => {
            let connect = || Sentinel::connect(&common, sentinels, service, deadline);
            let name = format!("{}/{}", names(sentinels), service.escape_debug());
            (name, patiently(deadline, connect).await.map(Topology::Sentinel))
        }
        Target::Cluster(seeds) => {
            common.traits.get_or_init(|| Traits::CLUSTER);
            (names(seeds), cluster(&common, seeds, deadline).await)
        }
        Target::Redlock(addresses) => return redlock(&common, addresses, deadline).await,
        Target::Local(_) | Target::Memory => unreachable!("the embedded engine is not a server"),
    };
    let topology = topology.map_err(|failure| failure.into_error(&name))?;
    Ok(vec![Arc::new(Deployment { common, name, topology })])
}

pub(super) fn common(config: &Arc<Config>, wakes: Wakes) -> Result<Arc<Common>> {
    Ok(Arc::new(Common {
        config: config.clone(),
        dialer: Dialer::new(config)?,
        wakes,
        record: config.keys.record(None),
        traits: OnceLock::new(),
        failovers: Arc::default(),
        member: None,
    }))
}

async fn server(
    common: &Arc<Common>,
    address: &Address,
    deadline: Instant,
) -> Result<Topology, Failure> {
    let node = Node::new(common, address.clone());
    patiently(deadline, || node.session(deadline)).await?;
    if common.traits().cluster {
        return cluster(common, std::slice::from_ref(address), deadline).await;
    }
    Ok(Topology::Single(node.into()))
}

async fn cluster(
    common: &Arc<Common>,
    seeds: &[Address],
    deadline: Instant,
) -> Result<Topology, Failure> {
    patiently(deadline, || Cluster::connect(common, seeds, deadline)).await.map(Topology::Cluster)
}

async fn redlock(
    common: &Common,
    addresses: &[Address],
    deadline: Instant,
) -> Result<Vec<Arc<dyn Backend>>> {
    let common = Common { member: Some(Roster::default()), ..common.clone() };
    let node = |address: &Address| {
        Arc::new(Node::new(
            &Arc::new(Common { failovers: Arc::default(), ..common.clone() }),
            address.clone(),
        ))
    };
    let nodes: Vec<_> = addresses.iter().map(node).collect();
    let mut attempts = Vec::new();
    for node in &nodes {
        attempts.push(async move {
            let reached = patiently(deadline, || node.session(deadline)).await;
            reached.err().map(|failure| (&node.address, failure))
        });
    }
    // It lingers so that a server listed twice is reported here, unless it is slow to answer.
    let majority = nodes.len() / 2 + 1;
    let outcomes = gather(attempts, majority, Option::is_none, true).await;
    let reached = outcomes.iter().filter(|outcome| outcome.is_none()).count();
    let failures: Vec<_> = outcomes.into_iter().flatten().collect();
    if let Some((_, failure)) = failures.iter().find(|(_, it)| &*it.code == MISLISTED) {
        return Err(Error::Invalid(format!("invalid URL: {}", failure.reason)));
    }
    if reached < majority {
        let what = format!("only {reached} of {} servers can be used", nodes.len());
        return Err(summary(&what, &failures).into_error(&names(addresses)));
    }
    let backend = |node: &Arc<Node>| {
        let (common, name) = (node.common.clone(), node.address.to_string());
        Arc::new(Deployment { common, name, topology: Topology::Single(node.clone()) }) as _
    };
    Ok(nodes.iter().map(backend).collect())
}

/// Tries again while a server answers that it is not ready, as with LOADING or BUSY.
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

pub(super) fn names(addresses: &[Address]) -> String {
    addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(",")
}
