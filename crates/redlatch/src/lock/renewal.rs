//! What the keeper's thread does: it renews leases, takes back those that a server forgot, and
//! finishes releases.
//!
//! Loss never depends on it: a lease that it fails to renew ends by its own deadline.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::grant::{Grant, State};
use super::lane::Lane;
use super::release;
use super::schedule::Schedule;
use super::site::{Site, Vote};
use crate::backend::{Wake, Wakes};
use crate::error::Loss;
use crate::host::{self, Moment};
use crate::metrics;

pub(super) fn next_due(state: &State, now: Moment, grace: Duration) -> Moment {
    let end = state.deadline.end();
    if !state.renews {
        return end;
    } else if state.is_short {
        return end.min(now + Duration::from_millis(50));
    }
    // Within the grace period too, so that a lease that the server forgot is taken back in time.
    let mut period = state.ttl.get();
    if !grace.is_zero() {
        period = period.min(grace);
    }
    if !state.deadline.is_capped() {
        period = period.min(end - now);
    }
    end.min(now + period / 3)
}

pub(super) struct Thread {
    lane: Lane,
    schedule: Arc<Schedule>,
    grace: Duration,
    /// For each server: whether `broken` messages arrive, and whether that is being arranged.
    listening: Arc<[(AtomicBool, AtomicBool)]>,
}

impl Thread {
    pub fn new(front: &Lane, schedule: Arc<Schedule>, grace: Duration) -> Arc<Self> {
        let listening: Arc<[(AtomicBool, AtomicBool)]> =
            front.sites.iter().map(|_| Default::default()).collect();
        let lane = front.sibling(|site| -> Wakes {
            let (schedule, listening) = (schedule.clone(), listening.clone());
            Arc::new(move |wake| match wake {
                Wake::Message(message) => {
                    schedule.hurry(|grant| message.strip_prefix(b"!") == Some(&grant.name.key));
                }
                Wake::Disconnected => {
                    listening[site].0.store(false, Relaxed);
                    schedule.hurry(|_| true);
                }
            })
        });
        Arc::new(Self { lane, schedule, grace, listening })
    }

    pub async fn run(self: Arc<Self>) {
        let mut next_listen = Moment::START;
        while let Some(due) = self.schedule.next().await {
            // A client that only ever finishes releases here needs no subscription.
            let has_leases = due.iter().all(|&(_, valid)| valid) && !self.schedule.is_empty();
            for (grant, valid) in due {
                host::spawn(self.clone().attend(grant, valid));
            }
            if has_leases && next_listen.left().is_zero() {
                next_listen = Moment::now() + Duration::from_millis(150);
                (0..self.lane.sites.len()).for_each(|site| self.listen(site));
            }
        }
    }

    /// Subscribes to word of broken locks. The subscription also tells when the server goes away,
    /// and its return is the moment to take forgotten leases back.
    fn listen(self: &Arc<Self>, site: usize) {
        if self.listening[site].1.swap(true, Relaxed) {
            return;
        }
        let this = self.clone();
        host::spawn(async move {
            let (is_listening, is_arranging) = &this.listening[site];
            let site = &this.lane.sites[site];
            let channel = site.context.keys.channel("broken");
            if site.batcher.backend.subscribe(0, &channel).await
                && !is_listening.swap(true, Relaxed)
            {
                this.schedule.hurry(|_| true);
            }
            is_arranging.store(false, Relaxed);
        });
    }

    async fn attend(self: Arc<Self>, grant: Arc<Grant>, valid: bool) {
        if valid {
            let due = self.keep(&grant).await;
            self.schedule.advance(&grant, due);
        } else {
            if let Err(reason @ (Loss::Expired | Loss::MaxHold | Loss::Removed)) =
                grant.stop(Loss::Expired)
            {
                tracing::debug!(name = grant.name.printable(), %reason, "clearing a lost lease away");
            }
            Box::pin(release::clean_up(&self.lane, &self.schedule, &grant)).await;
        }
        self.schedule.attended();
    }

    /// Renews the lease, or only checks it if it is not to be renewed, and says when to come back.
    async fn keep(&self, grant: &Arc<Grant>) -> Moment {
        let renews = grant.state.lock().renews;
        let vote = if renews {
            renew(&self.lane, grant).await
        } else {
            let check = |site: Arc<Site>| {
                let grant = grant.clone();
                async move { site.check(&grant.name, grant.token).await }
            };
            match self.lane.vote(false, check).await {
                // Gone may mean forgotten, and then the rest of its time is still its own.
                Ok(Err(_)) => restore(&self.lane, grant).await,
                vote => vote,
            }
        };
        if let Ok(Err(_)) = vote {
            let _ = grant.stop(Loss::Removed);
        }
        let (mut state, now) = (grant.state.lock(), Moment::now());
        match (state.deadline.check(now), vote) {
            (Err(_), _) => now,
            (Ok(_), Ok(_)) => next_due(&state, now, self.grace),
            (Ok(left), Err(failure)) => {
                tracing::debug!(name = grant.name.printable(), reason = %failure.reason, "a renewal failed");
                now + (left / 8).clamp(Duration::from_millis(2), Duration::from_millis(500))
            }
        }
    }
}

/// One attempt to give the lease its full TTL again.
async fn renew(lane: &Lane, grant: &Arc<Grant>) -> Vote {
    let (ttl, edition, left) = {
        let state = grant.state.lock();
        (state.ttl, state.edition, state.deadline.end().left())
    };
    // A short lease cannot wait the usual time for an answer and still try again.
    let patience = (left / 2).max(Duration::from_millis(50));
    let step = |site: Arc<Site>| {
        let grant = grant.clone();
        async move { site.renew(&grant, ttl, patience.min(site.patience)).await }
    };
    let vote = lane.vote(false, step).await;
    metrics::renewal(vote.as_ref().map(Result::is_ok));
    if let Ok(Ok(proof)) = vote {
        let mut state = grant.state.lock();
        if state.edition == edition {
            state.deadline.prolong(Moment::now(), proof.until);
            state.is_short = false;
        }
    }
    vote
}

/// One attempt to put back what is left of a lease that the server may have forgotten.
pub(super) async fn restore(lane: &Lane, grant: &Arc<Grant>) -> Vote {
    let millis = grant.state.lock().deadline.millis_to_cover();
    let step = |site: Arc<Site>| {
        let grant = grant.clone();
        async move { site.keep(&grant, millis, site.patience).await }
    };
    lane.vote(false, step).await
}
