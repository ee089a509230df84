//! A primary that sentinels name.
//!
//! The view here may be stale. That is safe because an old primary has lost a replica, so its
//! writes count only if the sentinels vouch for it.

mod report;
mod watch;

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::report::Report;
use super::Common;
use super::connection::Task;
use super::exchange::Surroundings;
use super::informant::{Informant, Lookups};
use super::node::Node;
use super::poll::{Opinion, gather, poll, summary};
use super::session::Session;
use crate::backend::Failure;
use crate::config::Address;

pub(super) struct Sentinel {
    common: Arc<Common>,
    service: String,
    /// The URL's sentinels, which outlast any that were discovered.
    seeds: Vec<Address>,
    view: Mutex<View>,
    lookups: Lookups,
    watchers: Mutex<HashMap<Address, Task>>,
}

struct View {
    sentinels: Vec<Arc<Informant>>,
    primary: Arc<Node>,
}

impl Sentinel {
    /// Learns which server is the primary, without contacting it.
    pub async fn find(
        common: &Arc<Common>,
        seeds: &[Address],
        service: &str,
        deadline: Instant,
    ) -> Result<Self, Failure> {
        // Replaced by the lookup.
        let unknown = Node::new(common, Address::Unix("".into()));
        let sentinel = Self::new(common, seeds, service, seeds, unknown);
        sentinel.look_up(deadline).await?;
        Ok(sentinel)
    }

    pub async fn connect(
        common: &Arc<Common>,
        seeds: &[Address],
        service: &str,
        deadline: Instant,
    ) -> Result<Self, Failure> {
        let sentinel = Self::find(common, seeds, service, deadline).await?;
        let primary = sentinel.primary();
        primary.session(deadline).await.map_err(|failure| {
            // During a failover the answer soon changes.
            let code = if failure.code.is_empty() { "MASTERDOWN" } else { &failure.code };
            let reason = format!("the primary, {}: {}", primary.address, failure.reason);
            Failure::coded(failure.fate, code, reason)
        })?;
        Ok(sentinel)
    }

    fn new(
        common: &Arc<Common>,
        seeds: &[Address],
        service: &str,
        all: &[Address],
        primary: Node,
    ) -> Self {
        let view = View { sentinels: Informant::list(all, &[]), primary: primary.into() };
        Self {
            common: common.clone(),
            service: service.to_owned(),
            seeds: seeds.to_vec(),
            view: view.into(),
            lookups: Lookups::default(),
            watchers: Mutex::default(),
        }
    }

    pub fn sibling(&self, common: &Arc<Common>) -> Self {
        let view = self.view.lock();
        let all: Vec<_> = view.sentinels.iter().map(|it| it.address.clone()).collect();
        Self::new(common, &self.seeds, &self.service, &all, view.primary.sibling(common))
    }

    pub fn primary(&self) -> Arc<Node> {
        self.view.lock().primary.clone()
    }

    /// The primary, looked up again if there is reason to doubt it.
    pub async fn locate(&self, deadline: Instant) -> Arc<Node> {
        let primary = self.primary();
        // A sibling starts with a primary, but listens to no sentinel yet.
        if !primary.is_suspect() && !self.watchers.lock().is_empty() {
            return primary;
        }
        self.lookups.run(deadline, |deadline| self.look_up(deadline)).await;
        self.primary()
    }

    async fn look_up(&self, deadline: Instant) -> Result<(), Failure> {
        let failovers = self.common.failovers();
        let mut sentinels = self.view.lock().sentinels.clone();
        self.watch(&sentinels);
        let mut newest = self.newest(&sentinels, deadline).await;
        if newest.is_err() && !sentinels.iter().map(|it| &it.address).eq(&self.seeds) {
            sentinels = Informant::list(&self.seeds, &sentinels);
            newest = self.newest(&sentinels, deadline).await;
        }
        let (source, report) = newest?;
        if report.number("num-other-sentinels") as usize >= sentinels.len() {
            // A majority must be one of all the sentinels, however few the URL lists.
            sentinels = Informant::list(&self.discover(&source, deadline).await?, &sentinels);
        }
        self.watch(&sentinels);

        let mut view = self.view.lock();
        view.sentinels = sentinels;
        let moved = view.primary.address != report.primary;
        let new = moved.then(|| Node::new(&self.common, report.primary.clone()).into());
        let old = new.map(|new| std::mem::replace(&mut view.primary, new));
        // One at least: a replica may join and be promoted while this client is idle.
        view.primary.replicas.lock().announced = report.number("num-slaves").max(1);
        view.primary.clear(failovers);
        drop(view);
        if old.is_some_and(|old| matches!(old.address, Address::Tcp { .. })) {
            tracing::info!(primary = %report.primary, "the sentinels name a new primary");
            self.common.report_failover();
        }
        Ok(())
    }

    /// The latest configuration among a majority, or among as many as answer.
    async fn newest(
        &self,
        sentinels: &[Arc<Informant>],
        deadline: Instant,
    ) -> Result<(Arc<Informant>, Report), Failure> {
        let deadline = Instant::now() + (deadline - Instant::now()) / 2;
        let mut questions = Vec::new();
        for sentinel in sentinels {
            questions.push(async move { (sentinel, self.report(sentinel, deadline).await) });
        }
        let (mut reports, mut failures) = (Vec::new(), Vec::new());
        for answer in gather(questions, sentinels.len() / 2 + 1, |it| it.1.is_ok(), false).await {
            match answer {
                (sentinel, Ok(report)) => reports.push((sentinel.clone(), report)),
                (sentinel, Err(failure)) => failures.push((&sentinel.address, failure)),
            }
        }
        let newest = reports.into_iter().max_by_key(|(_, report)| report.number("config-epoch"));
        newest.ok_or_else(|| summary("no sentinel names the primary", &failures))
    }
}

impl Surroundings for Sentinel {
    fn vouch<'a>(
        &'a self,
        node: &'a Node,
        _: &'a Session,
        deadline: Instant,
    ) -> BoxFuture<'a, Result<(), String>> {
        let sentinels = self.view.lock().sentinels.clone();
        let vote = |sentinel: Arc<Informant>| async move {
            let report = self.report(&sentinel, deadline).await;
            report.map_or(Opinion::Abstain, |report| report.vote(&node.address))
        };
        let electorate = sentinels.len();
        Box::pin(poll(sentinels.into_iter().map(vote).collect(), electorate, "sentinels"))
    }
}
