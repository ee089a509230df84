//! Reaches each server of a deployment by itself, whatever state it or the others are in.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use redis::{Cmd, FromRedisValue, Pipeline};
use tokio::time::Instant;

use super::Common;
use super::cluster::Cluster;
use super::connect::{common, names};
use super::info::Info;
use super::informant::Informant;
use super::sentinel::Sentinel;
use crate::backend::Failure;
use crate::config::{Address, Config, Target};
use crate::error::Result;

/// How long a server that is no longer listed is still asked. A cluster stops listing a replica
/// when it fails, and that must not look like health.
const MISSED: Duration = Duration::from_secs(600);

/// A deployment's servers, as last heard.
pub(crate) struct Servers {
    common: Arc<Common>,
    pub all: Vec<Server>,
    /// The sentinels would not list them.
    pub hides_replicas: bool,
}

pub(crate) struct Server {
    common: Arc<Common>,
    informant: Arc<Informant>,
    /// Whether the URL, the sentinels or the cluster send writes to it.
    pub is_primary: bool,
    listed: Instant,
}

impl Servers {
    /// It does no I/O. The embedded engine has no servers.
    pub fn new(config: &Arc<Config>) -> Result<Self> {
        let common = common(config, Arc::new(|_| {}))?;
        let mut servers = Self { common, all: Vec::new(), hides_replicas: false };
        let given = match &config.target {
            Target::Server(address) => std::slice::from_ref(address),
            Target::Redlock(addresses) => addresses,
            _ => &[],
        };
        servers.adopt(given.iter().map(|address| (address.clone(), true)).collect());
        Ok(servers)
    }

    /// Asks the sentinels or the cluster who is there. If that fails, the old list stays.
    pub async fn discover(&mut self) -> Result<()> {
        let config = self.common.config.clone();
        let deadline = Instant::now() + config.patience() * 2;
        let seeds = match &config.target {
            Target::Sentinel { sentinels, service } => {
                let found = Sentinel::find(&self.common, sentinels, service, deadline).await;
                let found = found.map_err(|failure| failure.into_error(&names(sentinels)))?;
                let mut members = self.replicas(sentinels, service).await;
                members.push((found.primary().address.clone(), true));
                self.adopt(members);
                return Ok(());
            }
            Target::Cluster(seeds) => &seeds[..],
            Target::Server(address) if self.is_cluster().await => std::slice::from_ref(address),
            _ => return Ok(()),
        };
        let mut known: Vec<_> = self.all.iter().map(|it| it.address().clone()).collect();
        known.retain(|address| !seeds.contains(address));
        known.extend_from_slice(seeds);
        let cluster = Cluster::connect(&self.common, &known, deadline).await;
        let members = cluster.map_err(|failure| failure.into_error(&names(seeds)))?.members();
        if self.common.traits.set(super::Traits::CLUSTER).is_ok() {
            // The URL's name for a node may not be the cluster's.
            self.all.clear();
        }
        self.adopt(members);
        Ok(())
    }

    async fn is_cluster(&self) -> bool {
        let says_so = |info: Info| info.field("cluster_enabled") == "1";
        self.common.traits().cluster || self.all[0].info("cluster").await.is_ok_and(says_so)
    }

    /// The replicas that the sentinels list, if the ACL lets them.
    async fn replicas(&mut self, sentinels: &[Address], service: &str) -> Vec<(Address, bool)> {
        type Fields = std::collections::HashMap<String, String>;
        let question = redis::pipe().cmd("SENTINEL").arg("REPLICAS").arg(service).clone();
        let (config, sentinels) = (&self.common.config, Informant::list(sentinels, &[]));
        let deadline = Instant::now() + config.patience();
        let lists = sentinels.iter().map(|sentinel| {
            sentinel.ask::<(Vec<Fields>,)>(
                &self.common,
                &config.sentinel_login,
                &question,
                deadline,
            )
        });
        let lists = join_all(lists).await;
        self.hides_replicas = lists.iter().all(Result::is_err)
            && lists.iter().any(|list| list.as_ref().is_err_and(Failure::is_forbidden));
        let replicas = lists.into_iter().flatten().flat_map(|(list,)| list);
        let member = |mut fields: Fields| {
            let (host, port) = (fields.remove("ip")?, fields.get("port")?.parse().ok()?);
            Some((Address::Tcp { host, port }, false))
        };
        replicas.filter_map(member).collect()
    }

    /// Of two entries for one address, the later counts.
    fn adopt(&mut self, members: Vec<(Address, bool)>) {
        let listed = Instant::now();
        self.all.retain(|server| listed - server.listed < MISSED);
        self.all.iter_mut().for_each(|server| server.is_primary = false);
        for (address, is_primary) in members {
            match self.all.iter_mut().find(|server| *server.address() == address) {
                Some(server) => (server.is_primary, server.listed) = (is_primary, listed),
                None => {
                    let informant = Informant::list(&[address], &[]).swap_remove(0);
                    self.all.push(Server {
                        common: self.common.clone(),
                        informant,
                        is_primary,
                        listed,
                    });
                }
            }
        }
        self.all.sort_by(|one, other| one.address().cmp(other.address()));
    }
}

impl Server {
    pub fn address(&self) -> &Address {
        &self.informant.address
    }

    /// The same server over a connection of its own.
    pub fn apart(&self) -> Self {
        let informant = Informant::list(std::slice::from_ref(self.address()), &[]).swap_remove(0);
        Self { common: self.common.clone(), informant, ..*self }
    }

    /// Sends `command` once. The connection starts in database 0.
    pub async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Failure> {
        let (config, mut pipeline) = (&self.common.config, Pipeline::new());
        let deadline = Instant::now() + config.patience();
        pipeline.add_command(command.clone());
        let asked = self.informant.ask(&self.common, &config.login, &pipeline, deadline);
        asked.await.map(|(reply,)| reply)
    }

    pub async fn info(&self, section: &str) -> Result<Info, Failure> {
        Info::new([self.ask(redis::cmd("INFO").arg(section)).await?])
    }
}
