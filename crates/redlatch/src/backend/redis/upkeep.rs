//! What is asked of a node outside any script: to load one, to stop one, and how safe its data is.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::cluster::Cluster;
use super::connect::{common, names};
use super::info::Info;
use super::informant::Informant;
use super::node::Node;
use super::sentinel::Sentinel;
use crate::backend::{Failure, Fate, Lua};
use crate::config::{Config, Target};
use crate::error::Result;

impl Node {
    pub async fn preload(&self, script: &Lua, deadline: Instant) -> Result<(), Failure> {
        let load = redis::cmd("SCRIPT").arg("LOAD").arg(&*script.source).take();
        let loaded = async { self.session(deadline).await?.ask(load, deadline).await };
        loaded.await.inspect_err(|failure| self.note(failure))
    }

    pub async fn frailty(&self, deadline: Instant) -> Result<Option<&'static str>, Failure> {
        let read = async { self.session(deadline).await?.ask(redis::cmd("INFO"), deadline).await };
        let info = match read.await.inspect_err(|failure| self.note(failure)) {
            Err(failure) if failure.is_forbidden() => {
                return Ok(Some("it forbids INFO, which would tell; give the ACL user +info"));
            }
            reply => Info::new([reply?])?,
        };
        let has_limit = info.number::<u64>("maxmemory") > 0;
        Ok(if has_limit && info.field("maxmemory_policy").starts_with("allkeys") {
            Some("it may evict any key; set maxmemory-policy to noeviction or a volatile one")
        } else if info.field("aof_enabled") != "1" && info.number::<u32>("connected_slaves") == 0 {
            Some(
                "it has neither an append-only file nor a replica; set appendonly yes, \
                 appendfsync always and aof-load-truncated no",
            )
        } else {
            None
        })
    }
}

/// Sends SCRIPT KILL to every primary, and says whether any had a script to stop.
pub(crate) async fn kill_script(config: &Arc<Config>) -> Result<bool> {
    let common = common(config, Arc::new(|_| {}))?;
    let deadline = || Instant::now() + config.timeout;
    let addresses = match &config.target {
        Target::Server(address) => vec![address.clone()],
        Target::Redlock(addresses) => addresses.clone(),
        Target::Sentinel { sentinels, service } => {
            let found = Sentinel::find(&common, sentinels, service, deadline()).await;
            vec![found.map_err(|it| it.into_error(&names(sentinels)))?.primary().address.clone()]
        }
        // Seeds that cannot list the nodes may be the busy ones.
        Target::Cluster(seeds) => match Cluster::connect(&common, seeds, deadline()).await {
            Ok(cluster) => {
                cluster.primaries(deadline()).await.iter().map(|it| it.address.clone()).collect()
            }
            Err(_) => seeds.clone(),
        },
        // The embedded engine ends a script itself, at the timeout.
        Target::Local(_) | Target::Memory => Vec::new(),
    };
    let kill = redis::pipe().cmd("SCRIPT").arg("KILL").clone();
    // A server reads no request until its script has run for 5 s.
    let deadline = deadline() + std::time::Duration::from_secs(5);
    let nodes = Informant::list(&addresses, &[]);
    let kills = nodes.iter().map(|node| node.ask::<()>(&common, &config.login, &kill, deadline));
    let mut outcome = Ok(false);
    for (node, answer) in nodes.iter().zip(join_all(kills).await) {
        let failure = match answer {
            Ok(()) => {
                outcome = outcome.map(|_| true);
                continue;
            }
            Err(failure) if &*failure.code == "NOTBUSY" => continue,
            Err(failure) if &*failure.code == "UNKILLABLE" => Failure::new(
                Fate::Refused,
                "the script has written, so it cannot be stopped; wait for it, or end the server \
                 with SHUTDOWN NOSAVE, which keeps its half-made changes off the disk",
            ),
            Err(failure) => failure,
        };
        outcome = Err(failure.into_error(&node.address.to_string()));
    }
    outcome
}
