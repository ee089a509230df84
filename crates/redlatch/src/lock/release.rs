//! Ends a grant: at its holder's word, when its guard is dropped, or when its acquire is cancelled.
//!
//! The lease ends locally before anything is sent. Whatever one attempt leaves on a server, the
//! keeper goes on clearing away for as long as the server could have kept it.

use std::sync::Arc;
use std::time::Duration;

use super::grant::Grant;
use super::lane::Lane;
use super::schedule::Schedule;
use super::site::{Proof, Site, Vote};
use crate::backend::{Fate, persist};
use crate::client::{Client, Core};
use crate::error::{Loss, Result};
use crate::host::{self, Moment};

/// How long the keeper leaves a release to the caller's own runtime, which may be blocked.
const HEAD_START: Duration = Duration::from_millis(25);

/// Owns a grant, and gives it back when dropped.
pub(super) struct Hold {
    pub client: Client,
    pub grant: Arc<Grant>,
    /// Nothing is left to do on drop.
    settled: bool,
}

impl Hold {
    pub fn new(client: Client, grant: Arc<Grant>) -> Self {
        Self { client, grant, settled: false }
    }

    /// Releases by `until`; if that fails, the keeper goes on trying.
    pub async fn release(mut self, until: Moment) -> Result<()> {
        let (core, grant) = (self.client.core(), &self.grant);
        core.keeper.schedule.remove(grant);
        grant.stop(Loss::Released).map_err(|reason| grant.lost(reason))?;
        let vote = persist(until, || attempt(&core.lane, grant)).await;
        let vote = vote.map_err(|failure| core.lane.error(failure))?;
        self.settled = true;
        if !grant.is_clean() {
            let now = Moment::now();
            core.keeper.schedule.add(grant, now, now + HEAD_START);
        }
        vote.map(drop).map_err(|_| grant.lost(Loss::Removed))
    }

    /// Stops looking after the grant, and leaves it on the server.
    pub fn detach(mut self) -> Result<()> {
        self.client.core().keeper.schedule.remove(&self.grant);
        self.grant.stop(Loss::Released).map_err(|reason| self.grant.lost(reason))?;
        self.settled = true;
        Ok(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.settled {
            return;
        }
        let (core, grant) = (self.client.core(), &self.grant);
        let _ = grant.stop(Loss::Released);
        if grant.is_clean() {
            return core.keeper.schedule.remove(grant);
        }
        let now = Moment::now();
        if self.client.has_running_runtime() {
            // That spares the keeper a wake-up for each guard.
            core.keeper.schedule.add_leaving(grant, now, now + HEAD_START);
            host::spawn(Departure { core: core.clone(), done: false }.run(grant.clone()));
        } else {
            core.keeper.schedule.add_leaving(grant, now, now);
        }
    }
}

/// A release on the caller's runtime.
struct Departure {
    core: Arc<Core>,
    done: bool,
}

impl Departure {
    async fn run(mut self, grant: Arc<Grant>) {
        clean_up(&self.core.lane, &self.core.keeper.schedule, &grant).await;
        self.done = true;
    }
}

impl Drop for Departure {
    /// The runtime is ending, and probably the program, while the client lives on in a static.
    fn drop(&mut self) {
        if !self.done {
            self.core.keeper.schedule.flush(self.core.config.timeout);
        }
    }
}

async fn attempt(lane: &Lane, grant: &Arc<Grant>) -> Vote {
    let step = |site: Arc<Site>| {
        let grant = grant.clone();
        async move { site.release(&grant).await }
    };
    let vote = match lane.single() {
        // Borrowed, because all of a client's threads would count clones of one site.
        Some(site) => site.release(grant).await,
        None => Box::pin(lane.vote(false, step)).await,
    };
    if let Ok(Err(_)) = vote {
        let report = grant.state.lock().tenure.was_gone();
        report(grant.name.bytes());
    }
    vote
}

/// One attempt to clear an ended grant away, and the plan for the next if one is needed.
pub(super) async fn clean_up(lane: &Lane, schedule: &Schedule, grant: &Arc<Grant>) {
    let vote = if grant.is_clean() { Ok(Ok(Proof::BARE)) } else { attempt(lane, grant).await };
    let is_refused = vote.as_ref().is_err_and(|failure| failure.fate == Fate::Refused);
    let next = next_attempt(grant).filter(|_| !is_refused);
    match next {
        Some(due) => schedule.advance(grant, due),
        None => schedule.remove(grant),
    }
    if vote.is_ok() || next.is_none() {
        schedule.has_left(grant, vote.is_ok());
    }
}

fn next_attempt(grant: &Grant) -> Option<Moment> {
    const SHORTEST: Duration = Duration::from_secs(3);
    /// No request is taken to be under way for longer than this.
    const LONGEST_DOUBT: Duration = Duration::from_secs(60);

    let state = grant.state.lock();
    let (began, kept_for) = state.clean_up?;
    let window = if state.traces.iter().any(|trace| trace.present || trace.flights > 0) {
        kept_for.max(SHORTEST)
    } else if state.traces.iter().any(|trace| trace.in_doubt) {
        kept_for.clamp(SHORTEST, LONGEST_DOUBT)
    } else {
        return None;
    };
    let now = Moment::now();
    let pause = ((now - began) / 2).clamp(HEAD_START, Duration::from_secs(1));
    (now < began + window).then_some(now + pause)
}
