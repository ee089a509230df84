//! The steps of the protocol on one server. Each is a single attempt; retries and majorities are
//! above.

use std::sync::Arc;
use std::time::Duration;

use super::answer::{Answer, Denial};
use super::deadline::{Ttl, trusted_until};
use super::grant::{Flight, Grant, Name};
use super::ops::{self, Action, Context, Place};
use super::record::{Mode, Record};
use super::token::{Fence, Token};
use crate::backend::{Answered, Batcher, Failure, Fate, Member, Outcome};
use crate::host::Moment;

/// One server's answer to a step, or the majority's.
pub(super) type Vote = Result<Result<Proof, Refusal>, Failure>;

/// A server's yes.
#[derive(Clone, Copy)]
pub(super) struct Proof {
    /// Until when the lease may be relied on.
    pub until: Moment,
    pub fence: Fence,
    /// The mode of a lease that is being resumed. Only servers that agree on it make a majority.
    pub mode: Option<Mode>,
}

impl Proof {
    /// For a step that gives no time and no fence.
    pub const BARE: Self = Self { until: Moment::START, fence: Fence(0), mode: None };

    pub fn new(until: Moment, fence: Fence) -> Self {
        Self { until, fence, mode: None }
    }
}

/// A server's no.
pub(super) struct Refusal {
    pub denial: Denial,
    /// The place in the queue, or 0.
    pub ticket: u64,
}

pub(super) fn refusal(answer: Answer) -> Vote {
    let ticket = if let Answer::Denied { ticket, .. } = answer { ticket } else { 0 };
    Ok(Err(Refusal { denial: answer.into_denial()?, ticket }))
}

/// How to ask for a lock.
#[derive(Clone)]
pub(super) struct Bid {
    /// The first TTL, which covers `min_hold`.
    pub millis: u64,
    /// Needed by all but the batched acquire.
    pub entry: Option<Arc<[u8]>>,
    pub place: Option<Place>,
    /// The batched acquire would probably fail.
    pub crowded: bool,
}

pub(super) struct Site {
    pub index: usize,
    pub batcher: Arc<Batcher>,
    pub context: Arc<Context>,
    pub patience: Duration,
}

impl Site {
    pub fn send<M: Member>(&self, member: M) -> impl Future<Output = Outcome<M>> + use<M> {
        self.batcher.send(member, self.patience)
    }

    pub async fn take(&self, grant: &Arc<Grant>, bid: &Bid) -> Vote {
        let (head, ttl) = {
            let state = grant.state.lock();
            (grant.head(&state, self.index), state.ttl)
        };
        let flight = || Flight::new(grant, self.index);
        let millis = bid.millis;
        let mut answered = None;
        if !bid.crowded {
            let acquire = ops::Acquire { flight: flight(), head, millis };
            let first = self.send(acquire).await?;
            let is_busy =
                matches!(first.answer, Answer::Denied { denial: Denial::Busy { .. }, .. });
            answered = Some(first).filter(|_| !is_busy || head.mode == Mode::Exclusive);
        }
        let Answered { answer, sent } = match answered {
            Some(answered) => answered,
            None => {
                let entry = bid.entry.clone().unwrap_or_else(|| self.entry(grant, "", 0));
                let (context, flight, place) = (self.context.clone(), flight(), bid.place);
                self.send(ops::Wait { context, flight, entry, millis, place }).await?
            }
        };
        let Answer::Granted { fence, plain } = answer else { return refusal(answer) };
        grant.state.lock().traces[self.index].crowded = !plain;
        Ok(Ok(Proof::new(trusted_until(sent, ttl.millis()), fence)))
    }

    /// A waiter's entry; `lua/include/queue.lua` describes the format.
    pub fn entry(&self, grant: &Grant, client: &str, offer_millis: u64) -> Arc<[u8]> {
        let mut entry = Vec::with_capacity(96 + grant.about.len());
        entry.extend_from_slice(format!("{client:0>16}:{offer_millis:04}:").as_bytes());
        let head = grant.head(&grant.state.lock(), self.index);
        head.through_label(&mut entry, &grant.about);
        entry.into()
    }

    /// Records the fence that a majority agreed on.
    pub async fn seal(&self, grant: &Arc<Grant>, fence: Fence) -> Vote {
        let head = grant.head(&grant.state.lock(), self.index);
        held(self.send(ops::Seal { grant: grant.clone(), head, fence }).await?.answer)
    }

    /// Gives the lease its TTL again, and takes it back if the server forgot it.
    pub async fn renew(&self, grant: &Arc<Grant>, ttl: Ttl, patience: Duration) -> Vote {
        let (head, crowded) = {
            let state = grant.state.lock();
            (grant.head(&state, self.index), state.traces[self.index].crowded)
        };
        if head.mode == Mode::Exclusive || !crowded {
            let renew = ops::Renew { grant: grant.clone(), head, ttl };
            let Answered { answer, sent } = self.batcher.send(renew, patience).await?;
            if matches!(answer, Answer::Held) {
                return Ok(Ok(Proof { until: trusted_until(sent, ttl.millis()), ..Proof::BARE }));
            }
            grant.state.lock().traces[self.index].crowded = true;
        }
        self.keep(grant, ttl.millis(), patience).await
    }

    /// Gives the lease at least `millis`, and takes it back if the server forgot it.
    pub async fn keep(&self, grant: &Arc<Grant>, millis: u64, patience: Duration) -> Vote {
        let (head, fence, edition) = {
            let state = grant.state.lock();
            (grant.head(&state, self.index), state.fence, state.edition)
        };
        let (context, flight) = (self.context.clone(), Flight::new(grant, self.index));
        let keep = ops::Keep { context, flight, head, fence, millis };
        let Answered { answer, sent } = self.batcher.send(keep, patience).await?;
        match answer {
            Answer::Held => Ok(Ok(Proof::new(trusted_until(sent, millis), fence))),
            // A downgrade may have overtaken it.
            _ if grant.state.lock().edition != edition => {
                Err(Failure::new(Fate::NotRun, "the lease was changed meanwhile"))
            }
            answer => refusal(answer),
        }
    }

    /// It gives up once a later edit has its turn: under Redlock it may outlive its caller's wait.
    pub async fn edit(&self, grant: &Arc<Grant>, turn: u32, action: Action, millis: u64) -> Vote {
        loop {
            let edits = match &*grant.state.lock() {
                state if state.edit_turn == turn => state.traces[self.index].edits,
                _ => return Err(Failure::new(Fate::NotRun, "a later edit replaced this one")),
            };
            let (context, grant_) = (self.context.clone(), grant.clone());
            let edit = ops::Edit { context, grant: grant_, edits, action, millis };
            let Answered { answer, sent } = self.send(edit).await?;
            let mut state = grant.state.lock();
            match answer {
                Answer::Stale { edits } => {
                    let trace = &mut state.traces[self.index];
                    trace.edits = trace.edits.max(edits);
                }
                Answer::Edited { text, millis: left } => {
                    let Some(record) = Record::parse(&text) else { return refusal(Answer::Unsure) };
                    let trace = &mut state.traces[self.index];
                    trace.edits = trace.edits.max(record.head.edits);
                    trace.present |= action == Action::Resume;
                    let missed_upgrade =
                        state.mode == Mode::Exclusive && record.head.mode != state.mode;
                    if action == Action::Extend && missed_upgrade {
                        return Ok(Err(Refusal { denial: Denial::Gone, ticket: 0 }));
                    }
                    let until = trusted_until(sent, left.max(millis));
                    let mode = (action == Action::Resume).then_some(record.head.mode);
                    return Ok(Ok(Proof { until, fence: record.fence, mode }));
                }
                answer => return refusal(answer),
            }
        }
    }

    /// Removes the token, once the requests that could bring it back have landed. It says no only
    /// if a lease was there to release and someone else ended it.
    pub async fn release(&self, grant: &Arc<Grant>) -> Vote {
        let has_landed = || grant.state.lock().traces[self.index].flights == 0;
        if !has_landed() {
            let landing = Box::pin(tokio::time::timeout(self.patience, grant.until(has_landed)));
            let is_overdue = landing.await.is_err();
            grant.state.lock().traces[self.index].in_doubt |= is_overdue;
        }
        let (head, trace, entry, keep_until) = {
            let mut state = grant.state.lock();
            let trace = state.traces[self.index].clone();
            if trace.is_clean() {
                return Ok(Ok(Proof::BARE));
            }
            // Set beforehand, because this attempt may be dropped while its request is under way.
            state.traces[self.index].maybe_released = true;
            (grant.head(&state, self.index), trace, state.entry.clone(), state.keep_until)
        };
        let stay = if keep_until == Moment::START { Duration::ZERO } else { keep_until.left() };
        let attempt = async {
            if !trace.crowded && entry.is_none() && stay.is_zero() {
                let answer = self.send(ops::Release { grant: grant.clone(), head }).await?.answer;
                if matches!(answer, Answer::Released) {
                    return Ok(answer);
                }
            }
            let (context, grant) = (self.context.clone(), grant.clone());
            let stay_millis = stay.as_micros().div_ceil(1000) as u64;
            Ok(self.send(ops::Leave { context, grant, entry, stay_millis }).await?.answer)
        };
        let result: Result<Answer, Failure> = attempt.await;
        let mut state = grant.state.lock();
        let has_run_out = || state.deadline.end().left().is_zero();
        // A release that was sent in time and arrived after the expiry has lost nothing.
        let is_lost =
            matches!(result, Ok(Answer::Denied { .. })) && !trace.maybe_released && !has_run_out();
        let after = &mut state.traces[self.index];
        match result {
            Ok(answer) => {
                after.present = false;
                if is_lost { refusal(answer) } else { Ok(Ok(Proof::BARE)) }
            }
            Err(failure) => {
                after.maybe_released = trace.maybe_released || failure.fate != Fate::NotRun;
                Err(failure)
            }
        }
    }

    pub async fn check(&self, name: &Name, token: Token) -> Vote {
        let check = ops::Check { context: self.context.clone(), name: name.clone(), token };
        held(self.send(check).await?.answer)
    }
}

fn held(answer: Answer) -> Vote {
    if matches!(answer, Answer::Held) { Ok(Ok(Proof::BARE)) } else { refusal(answer) }
}
