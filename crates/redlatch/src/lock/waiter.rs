//! One caller's way to a lock: what to ask next, how long to pause, and when to give up.

use std::sync::Arc;
use std::time::Duration;

use super::acquire::{Patience, denied};
use super::answer::Denial;
use super::deadline::trusted_until;
use super::grant::{Grant, Name};
use super::ops::Place;
use super::options::Options;
use super::record::Mode;
use super::redlock::ask_majority;
use super::release::Hold;
use super::site::{Bid, Proof, Site, Vote};
use super::token::Fence;
use super::vigil::Vigil;
use super::waiters::{Offer, Seat};
use crate::backend::{Backoff, Failure, Fate, persist};
use crate::client::{Client, Core};
use crate::error::{Error, Loss, Result};
use crate::host::Moment;
use crate::metrics::{Tenure, Wait};

/// The longest between a waiter's requests. They keep its place, and one comes within any offer.
pub(super) const HEARTBEAT: Duration = Duration::from_millis(800);
/// How long past the deadline a request under way may still be answered.
const OVERTIME: Duration = Duration::from_millis(250);
/// How long a waiter with no deadline bears with a server that has answered it before.
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);
/// A waiter that gets an offer this soon after it joined may use it without asking again.
const QUICK_OFFER: Duration = Duration::from_millis(250);
/// It does so only if joining took no longer than this, since the keeper may yet have to connect.
const QUICK_SERVER: Duration = Duration::from_millis(10);

pub(super) struct Waiter<'a> {
    core: &'a Core,
    options: &'a Options,
    patience: Patience,
    pub started: Moment,
    bid: Bid,
    seat: Option<(Seat<'a>, Moment)>,
    /// The last no, and when it came.
    last: Option<(Denial, Moment)>,
    /// The fence of an offer that has yet to be claimed.
    offered: Option<Fence>,
    /// Grants that had all but run out when they arrived.
    late_grants: u8,
    polls: Backoff,
    vigil: Vigil,
}

impl<'a> Waiter<'a> {
    pub fn new(core: &'a Core, options: &'a Options, patience: Patience) -> Self {
        let millis = options.first_millis();
        let polls = match core.lane.single() {
            Some(_) => Backoff::new(Duration::from_millis(125), HEARTBEAT),
            None => Backoff::new(Duration::from_millis(4), Duration::from_millis(100)),
        };
        Self {
            core,
            options,
            patience,
            started: Moment::now(),
            bid: Bid { millis, entry: None, place: None, crowded: false },
            seat: None,
            last: None,
            offered: None,
            late_grants: 0,
            polls,
            vigil: Vigil::default(),
        }
    }

    pub fn new_hold(&self, client: &Client, name: Name) -> Hold {
        let Core { keeper, lane, .. } = self.core;
        Hold::new(client.clone(), keeper.new_grant(name, keeper.new_token(), self.options, lane))
    }

    /// When to stop waiting for the server.
    fn cutoff(&self) -> Moment {
        let timeout = self.core.config.timeout;
        match (self.patience, &self.last) {
            (Patience::Until(Moment::NEVER), Some((_, at))) => *at + LONGEST_OUTAGE.max(timeout),
            (Patience::Until(Moment::NEVER) | Patience::Once, _) => self.started + timeout,
            (Patience::Probe(deadline), _) => (self.started + timeout).min(deadline + OVERTIME),
            (Patience::Until(deadline), _) => deadline + OVERTIME.min(timeout),
        }
    }

    /// So that a client is not busy against a guard that it has just dropped.
    pub async fn let_own_releases_pass(&self, name: &Name) {
        let schedule = &self.core.keeper.schedule;
        for grant in schedule.leaving(name) {
            let limit = self.cutoff().left().min(self.core.config.patience());
            let gone = grant.until(|| !schedule.is_leaving(&grant));
            let _ = Box::pin(tokio::time::timeout(limit, gone)).await;
        }
    }

    pub async fn ask(&mut self, grant: &Arc<Grant>) -> Vote {
        let (core, until) = (self.core, self.cutoff());
        let Some(site) = core.lane.single() else {
            return Box::pin(persist(until, || ask_majority(core, grant, &self.bid))).await;
        };
        if let Some(fence) = self.offered.take()
            && let Ok(proof) = Box::pin(self.claim(site, grant, fence, until)).await?
        {
            return Ok(Ok(proof));
        }
        let is_crowded = self.last.is_some() || core.waiters.is_crowded(grant.name.slot);
        let may_queue = matches!(self.patience, Patience::Until(_));
        self.bid.crowded = is_crowded && (may_queue || self.options.mode != Mode::Exclusive);
        if is_crowded && may_queue {
            Box::pin(self.take_seat(site, grant, until)).await;
        }
        persist(until, || site.take(grant, &self.bid)).await
    }

    /// An exclusive offer is the lock's whole value, so the batched acquire can claim it, in half the
    /// time of the queue's script.
    async fn claim(&self, site: &Site, grant: &Arc<Grant>, offered: Fence, until: Moment) -> Vote {
        let bid = Bid { crowded: false, ..self.bid.clone() };
        let vote = persist(until, || site.take(grant, &bid)).await?;
        if let Ok(proof) = &vote {
            let trace = &mut grant.state.lock().traces[0];
            trace.crowded = true;
            // Another fence means that it found the lock free, and may still be in the queue.
            trace.in_doubt |= proof.fence != offered;
        }
        Ok(vote)
    }

    /// Gets ready to join the queue, or to keep its place there.
    async fn take_seat(&mut self, site: &Site, grant: &Grant, until: Moment) {
        let waiters = &self.core.waiters;
        if self.seat.is_none() {
            let offer_millis = self.options.ttl.millis().clamp(100, 1000);
            self.bid.entry = Some(site.entry(grant, &waiters.id, offer_millis));
            grant.state.lock().entry.clone_from(&self.bid.entry);
            self.seat = Some((waiters.seat(grant.token), Moment::now()));
        }
        let subscribe = site.batcher.backend.subscribe(grant.name.slot, &waiters.channel);
        let listens = tokio::time::timeout(until.left(), subscribe).await.unwrap_or(false);
        self.bid.place =
            Some(Place { ticket: self.bid.place.map_or(0, |place| place.ticket), listens });
    }

    /// Whether enough of a grant is left. If not, asking again prolongs it.
    pub fn is_usable(&mut self, proof: Proof) -> bool {
        let left = proof.until.left();
        self.late_grants += u8::from(left < self.options.ttl.get() / 2);
        left >= self.options.ttl.get() / 2 || (self.late_grants > 2 && !left.is_zero())
    }

    /// [`wait`](Self::wait), with a warning that names the holder if the wait turns slow.
    pub async fn wait_watched(
        &mut self,
        hold: &mut Hold,
        vote: Vote,
        watch: &mut Wait,
    ) -> Result<Option<Proof>> {
        let (core, grant) = (self.core, hold.grant.clone());
        let denial = if let Ok(Err(refusal)) = &vote { Some(refusal.denial.clone()) } else { None };
        watch.during(self.wait(hold, vote), || Some(denied(core, &grant, &denial?))).await
    }

    /// Acts on anything but a usable grant. It returns when it is time to ask again, unless an offer
    /// arrives that needs no asking.
    async fn wait(&mut self, hold: &mut Hold, vote: Vote) -> Result<Option<Proof>> {
        let refusal = match vote {
            Ok(Ok(_)) if self.late_grants < 5 => return Ok(None),
            Ok(Ok(_)) => return Err(hold.grant.lost(Loss::Expired)),
            Ok(Err(refusal)) => refusal,
            Err(failure) => return Err(self.failed(&hold.grant, failure)),
        };
        let (core, denial) = (self.core, refusal.denial);
        core.waiters.set_crowded(hold.grant.name.slot, matches!(denial, Denial::Busy { .. }));
        let deadline = match self.patience {
            Patience::Until(deadline) if !matches!(denial, Denial::Limit(_)) => deadline,
            _ => return Err(denied(core, &hold.grant, &denial)),
        };
        if let Some(place) = &mut self.bid.place {
            place.ticket = place.ticket.max(refusal.ticket);
        }
        let pause = self.pause(&denial)?;
        let is_news = self.last.as_ref().is_none_or(|(last, _)| {
            std::mem::discriminant(last) != std::mem::discriminant(&denial)
        });
        if let Some(on_wait) =
            self.options.on_wait.as_ref().filter(|_| is_news && !deadline.left().is_zero())
        {
            on_wait(&denied(core, &hold.grant, &denial));
        }
        self.last = Some((denial.clone(), Moment::now()));

        let pause = pause.min(deadline.left());
        // What a Redlock minority granted is undone. So is a grant that slipped in as the server
        // forgot, which would keep the rightful holder from taking the lock back.
        let slipped_in = || hold.grant.state.lock().traces[0].unconfirmed;
        if core.lane.single().is_none() || (matches!(denial, Denial::Recovering(_)) && slipped_in())
        {
            // A token once undone is never used again. The ticket stays.
            *hold = self.new_hold(&hold.client, hold.grant.name.clone());
            self.seat = None;
            tokio::time::sleep(pause).await;
        } else if let Some((seat, _)) = &self.seat
            && let Ok(offer) = tokio::time::timeout(pause, seat.woken()).await
        {
            self.offered =
                offer.filter(|_| self.options.mode == Mode::Exclusive).map(|it| it.fence);
            return Ok(offer.and_then(|offer| self.accept(&hold.grant, offer)));
        }
        if deadline.left().is_zero() { Err(denied(core, &hold.grant, &denial)) } else { Ok(None) }
    }

    fn pause(&mut self, denial: &Denial) -> Result<Duration> {
        let listens = self.bid.place.is_some_and(|place| place.listens);
        let (expires_in, is_foreign) = match denial {
            Denial::Recovering(recovery) => return self.vigil.watch(self.core, *recovery),
            Denial::Busy { expires_in, value } => (*expires_in, value.is_empty()),
            Denial::Gone | Denial::Limit(_) => (None, false),
        };
        self.vigil = Vigil::default();
        // Another program's release sends no word.
        let usual = if listens && !is_foreign { HEARTBEAT } else { self.polls.pause() };
        Ok(expires_in.map_or(usual, |left| usual.min(left + Duration::from_millis(1))))
    }

    /// An offer is a short grant made after the waiter joined, so it is good from that time. Using
    /// it as it is takes a round trip out of each handoff; the keeper then prolongs it. A caller that
    /// chose its TTL or renews by hand gets the whole TTL first.
    fn accept(&self, grant: &Grant, offer: Offer) -> Option<Proof> {
        let backend = &self.core.lane.single()?.batcher.backend;
        let (joined, answered) = (self.seat.as_ref()?.1, self.last.as_ref()?.1);
        let is_enough = self.options.takes_short_start()
            && offer.millis >= 1000
            && answered - joined < QUICK_SERVER
            && Moment::now() - joined < QUICK_OFFER
            && backend.is_final(grant.name.slot)
            // A cluster also delivers an offer that its node took back for want of a listener.
            && !backend.has_slots();
        is_enough.then(|| {
            let mut state = grant.state.lock();
            (state.is_short, state.traces[0].crowded) = (true, true);
            Proof::new(trusted_until(joined, offer.millis), offer.fence)
        })
    }

    fn failed(&self, grant: &Grant, failure: Failure) -> Error {
        match &self.last {
            // The deadline cut a routine request short; the server is not known to be down.
            Some((denial, at))
                if failure.fate == Fate::Unknown
                    && Moment::now() - *at < HEARTBEAT + OVERTIME * 2 =>
            {
                denied(self.core, grant, denial)
            }
            _ => self.core.lane.unavailable(failure),
        }
    }

    /// Leaves the queue before the caller hears of `error`, if the server is answering.
    pub async fn give_up(&mut self, hold: Hold, error: Error) -> Error {
        if self.seat.take().is_some() && !matches!(error, Error::Unavailable { .. }) {
            let _ = hold.release(self.cutoff().min(Moment::now() + OVERTIME)).await;
        }
        error
    }

    pub fn finish(&self, grant: &Grant, proof: Proof, tenure: Tenure) {
        let mut state = grant.state.lock();
        (state.fence, state.tenure) = (proof.fence, tenure);
        state.deadline.shorten(proof.until);
        if !state.traces[0].in_doubt {
            state.entry = None;
        }
        self.core.waiters.set_crowded(grant.name.slot, state.traces[0].crowded);
    }
}
