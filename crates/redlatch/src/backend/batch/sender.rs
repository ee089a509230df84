//! Takes batches off one queue and sends them. Every member that departs gets an outcome.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::member::{Answered, Member, Ticket, answers, call, groups};
use super::{BATCH, Batcher, ENOUGH, Queue};
use crate::backend::{Failure, Fate, Request};
use crate::host::Moment;

/// Sends members of one queue.
pub(super) struct Sender<M: Member> {
    batcher: Arc<Batcher>,
    shard: usize,
    role: Role,
    kind: PhantomData<fn(M)>,
}

/// What the queue counts a sender as.
pub(super) enum Role {
    Lone,
    Task,
    Done,
}

impl<M: Member> Sender<M> {
    pub fn new(batcher: &Arc<Batcher>, shard: usize, role: Role) -> Self {
        Self { batcher: batcher.clone(), shard, role, kind: PhantomData }
    }

    pub async fn send_one(self, ticket: Ticket<M>) {
        self.send(vec![ticket]).await;
    }

    pub async fn send_all(mut self) {
        let mut last = 0;
        loop {
            let waiting = |queue: &mut Queue<M>| queue.waiting.len();
            if last < ENOUGH / 2 && self.batcher.with_queue(self.shard, waiting) < ENOUGH {
                // Callers that are ready to run join this batch instead of waiting for the next.
                tokio::task::yield_now().await;
            }
            let Some(batch) = self.batcher.with_queue(self.shard, Self::next_batch) else { break };
            last = batch.len();
            self.batcher.is_busy.store(last > 1, Relaxed);
            self.send(batch).await;
        }
        self.role = Role::Done;
    }

    async fn send(&self, mut batch: Vec<Ticket<M>>) {
        batch.retain_mut(|ticket| ticket.member.depart(!ticket.caller.is_closed()));
        let mut groups = groups(batch, self.batcher.backend.has_slots());
        let mut outage = None;
        while !groups.is_empty() {
            groups = self.exchange(groups, &mut outage).await;
        }
        // Those behind would each wait as long for the same failure.
        if let Some(failure) = outage {
            let take = |queue: &mut Queue<M>| std::mem::take(&mut queue.waiting);
            for ticket in self.batcher.with_queue(self.shard, take) {
                let _ = ticket.caller.send(Err(failure.clone()));
            }
        }
    }

    /// Sends a call per group. It returns the groups to try again member by member, and sets
    /// `outage` if no call reached the server.
    async fn exchange(
        &self,
        groups: Vec<Vec<Ticket<M>>>,
        outage: &mut Option<Failure>,
    ) -> Vec<Vec<Ticket<M>>> {
        let patience = groups.iter().flatten().map(|ticket| ticket.patience).min();
        let request = Request {
            script: M::script(),
            calls: groups.iter().map(|group| call(group)).collect(),
            patience: patience.unwrap_or_default(),
            confirm: M::CONFIRM,
            gated: M::GATED,
        };
        crate::metrics::batch(&request.script, groups.iter().map(Vec::len).sum());
        let results = self.batcher.backend.run(&request).await;
        if let Some(Err(first)) = results.first()
            && results.iter().all(|result| result.as_ref().is_err_and(Failure::is_outage))
        {
            *outage = Some(Failure::new(Fate::NotRun, first.reason.clone()));
        }
        if let Some(Ok(reply)) = results.first() {
            let took = Moment::now() - reply.sent;
            let note = |queue: &mut Queue<M>| {
                queue.round_trip = Some(queue.round_trip.unwrap_or(took).min(took))
            };
            self.batcher.with_queue(self.shard, note);
        }
        let mut alone = Vec::new();
        for (group, result) in groups.into_iter().zip(results) {
            match result.and_then(|reply| answers::<M>(reply, group.len())) {
                Ok((answers, sent)) => {
                    let half = (group.len() >= ENOUGH).then_some(group.len() / 2);
                    for (n, (ticket, answer)) in group.into_iter().zip(answers).enumerate() {
                        if Some(n) == half {
                            // The server gets the first half's next calls while the rest are told.
                            tokio::task::yield_now().await;
                        }
                        ticket.finish(Ok(Answered { answer, sent }));
                    }
                }
                Err(failure) if group.len() > 1 && failure.may_be_one_members() => {
                    alone.extend(group.into_iter().map(|ticket| vec![ticket]));
                }
                Err(failure) => group.into_iter().for_each(|t| t.finish(Err(failure.clone()))),
            }
        }
        alone
    }

    fn next_batch(queue: &mut Queue<M>) -> Option<Vec<Ticket<M>>> {
        if queue.waiting.is_empty() {
            queue.senders -= 1;
            queue.waiting.shrink_to(4 * BATCH);
            return None;
        }
        Some(queue.waiting.drain(..queue.waiting.len().min(BATCH)).collect())
    }
}

impl<M: Member> Drop for Sender<M> {
    fn drop(&mut self) {
        let Self { batcher, shard, .. } = self;
        match self.role {
            Role::Lone => batcher.with_queue(*shard, |queue: &mut Queue<M>| queue.has_lone = false),
            // Its runtime is ending. Callers on other runtimes are failed, so that they try again.
            Role::Task => drop(batcher.with_queue(*shard, |queue: &mut Queue<M>| {
                queue.senders -= 1;
                std::mem::take(&mut queue.waiting)
            })),
            Role::Done => {}
        }
    }
}
