//! A client's servers as one runtime sees them, and their majority.
//!
//! There is one server except under Redlock. Steps run on all of them at once, and the caller goes
//! on as soon as the outcome is settled, so a slow or dead minority costs nothing.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, select_all};

use super::answer::Denial;
use super::ops::Context;
use super::record;
use super::site::{Proof, Refusal, Site, Vote};
use crate::backend::{Backend, Batcher, Failure, Fate, Recovery, Wakes};
use crate::config::Config;
use crate::error::Error;
use crate::host::{self, Moment};

/// The least time that a minority gets to answer once a majority has, where its answer is of use.
const STRAGGLERS: Duration = Duration::from_millis(50);

pub(crate) struct Lane {
    pub(super) sites: Box<[Arc<Site>]>,
}

impl Lane {
    pub fn new(config: &Config, backends: Vec<Arc<dyn Backend>>) -> Self {
        let (pid, host) = host::identity();
        let (keys, origin) = (config.keys.clone(), record::origin(pid, &host));
        let context = Arc::new(Context { channels: keys.channel(""), keys, origin });
        Self::of(&context, config.patience(), backends)
    }

    fn of(context: &Arc<Context>, patience: Duration, backends: Vec<Arc<dyn Backend>>) -> Self {
        let site = |(index, backend)| {
            Arc::new(Site {
                index,
                batcher: Batcher::new(backend),
                context: context.clone(),
                patience,
            })
        };
        Self { sites: backends.into_iter().enumerate().map(site).collect() }
    }

    /// The same servers over connections of their own.
    pub(super) fn sibling(&self, wakes: impl Fn(usize) -> Wakes) -> Self {
        let sibling = |site: &Arc<Site>| site.batcher.backend.sibling(wakes(site.index));
        let first = &self.sites[0];
        Self::of(&first.context, first.patience, self.sites.iter().map(sibling).collect())
    }

    /// The only server, unless this is a Redlock.
    pub(super) fn single(&self) -> Option<&Arc<Site>> {
        self.sites.first().filter(|_| self.sites.len() == 1)
    }

    /// The only server's batcher, unless this is a Redlock.
    pub fn batcher(&self) -> Option<&Arc<Batcher>> {
        self.single().map(|site| &site.batcher)
    }

    #[cfg(feature = "internal")]
    pub fn backends(&self) -> impl Iterator<Item = &dyn Backend> {
        self.sites.iter().map(|site| &*site.batcher.backend)
    }

    pub(super) fn majority(&self) -> usize {
        self.sites.len() / 2 + 1
    }

    /// Names the servers in an error.
    pub fn address(&self) -> String {
        let addresses: Vec<_> =
            self.sites.iter().map(|site| site.batcher.backend.address()).collect();
        addresses.join(",")
    }

    pub fn error(&self, failure: Failure) -> Error {
        failure.into_error(&self.address())
    }

    /// The error for a call that has no effect or is undone, whatever became of it.
    pub fn unavailable(&self, failure: Failure) -> Error {
        self.error(failure.without_effect())
    }

    /// The majority's yes, with its earliest time and greatest fence, or the no that rules one out.
    ///
    /// If votes are split and the rest fail, that is a no when `hasty`, and a failure otherwise.
    pub(super) async fn vote<F>(&self, hasty: bool, step: impl Fn(Arc<Site>) -> F) -> Vote
    where
        F: Future<Output = Vote> + Send + 'static,
    {
        match self.single() {
            Some(site) => step(site.clone()).await,
            // Boxed to keep the futures of a single server small.
            None => Box::pin(self.count_votes(hasty, step)).await,
        }
    }

    async fn count_votes<F>(&self, hasty: bool, step: impl Fn(Arc<Site>) -> F) -> Vote
    where
        F: Future<Output = Vote> + Send + 'static,
    {
        let (majority, all) = (self.majority(), self.sites.len());
        let is_settled = |votes: &[Result<_, _>]| {
            let yes = agreeing(votes).count();
            yes >= majority || all - (votes.len() - yes) < majority
        };
        let (votes, failure) = self.collect(hasty, step, is_settled).await;
        let join = |one: Proof, other: Proof| Proof {
            until: one.until.min(other.until),
            fence: one.fence.max(other.fence),
            ..one
        };
        if let Some(proof) = agreeing(&votes).reduce(join)
            && agreeing(&votes).count() >= majority
        {
            return Ok(Ok(proof));
        }
        let is_no = is_settled(&votes) || (hasty && votes.len() >= majority);
        if !is_no {
            return Err(no_majority(failure));
        }
        // A holder on any one server is likelier to be the reason than a grace period on another.
        let refusals = votes.into_iter().filter_map(Result::err);
        let telling = refusals.min_by_key(|refusal| match refusal.denial {
            Denial::Recovering(recovery) => recovery.left,
            _ => Duration::ZERO,
        });
        telling.map(Err).ok_or_else(|| no_majority(failure))
    }

    /// The answers of at least a majority: of all that answer soon after it.
    pub(super) async fn gather<T: Send + 'static, F>(
        &self,
        step: impl Fn(Arc<Site>) -> F,
    ) -> Result<Vec<T>, Failure>
    where
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        let (answers, failure) = self.collect(true, step, |_| false).await;
        if answers.len() >= self.majority() {
            Ok(answers)
        } else {
            Err(if self.single().is_some() {
                failure.unwrap_or(no_majority(None))
            } else {
                no_majority(failure)
            })
        }
    }

    /// The grace period that is left before a majority can grant.
    pub async fn recovery(&self) -> Result<Option<Recovery>, Failure> {
        let mut all =
            self.gather(|site| async move { site.batcher.backend.recovery().await }).await?;
        all.sort_by_key(|recovery| recovery.map(|recovery| recovery.left));
        Ok(all[self.majority() - 1])
    }

    /// Runs `step` everywhere until the answers settle the matter or a majority has failed. Steps
    /// still under way then go on in the background.
    async fn collect<T: Send + 'static, F>(
        &self,
        hasty: bool,
        step: impl Fn(Arc<Site>) -> F,
        is_settled: impl Fn(&[T]) -> bool,
    ) -> (Vec<T>, Option<Failure>)
    where
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        let started = Moment::now();
        let mut steps: Vec<_> = self.sites.iter().cloned().map(step).map(Box::pin).collect();
        let (mut answers, mut failure) = (Vec::with_capacity(self.sites.len()), None::<Failure>);
        while !steps.is_empty()
            && !is_settled(&answers)
            && answers.len() + steps.len() >= self.majority()
        {
            let mut first = select_all(steps);
            let outcome = if hasty && answers.len() >= self.majority() {
                let extra = STRAGGLERS.max(Moment::now() - started);
                tokio::time::timeout(extra, &mut first).await.ok()
            } else {
                Some((&mut first).await)
            };
            let Some((outcome, _, rest)) = outcome else {
                steps = first.into_inner();
                break;
            };
            steps = rest;
            match outcome {
                Ok(answer) => answers.push(answer),
                // A failure that may pass outranks a refusal: that server may yet make a majority.
                Err(new) if failure.is_none() || new.fate != Fate::Refused => failure = Some(new),
                Err(_) => {}
            }
        }
        if !steps.is_empty() {
            host::spawn(async { drop(join_all(steps).await) });
        }
        (answers, failure)
    }
}

/// The largest group of yeses that name one mode.
fn agreeing(votes: &[Result<Proof, Refusal>]) -> impl Iterator<Item = Proof> {
    let like = |mode| votes.iter().flatten().copied().filter(move |proof| proof.mode == mode);
    let modes = votes.iter().flatten().map(|proof| proof.mode);
    like(modes.max_by_key(|&mode| like(mode).count()).flatten())
}

fn no_majority(last: Option<Failure>) -> Failure {
    match last {
        Some(last) => Failure::new(
            last.fate,
            format!("no majority of the servers answered ({})", last.reason),
        ),
        None => Failure::new(Fate::NotRun, "no majority of the servers answered"),
    }
}
