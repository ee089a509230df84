//! Joins operations into script calls.
//!
//! An operation that finds none of its kind under way goes out at once, driven by its caller. Those
//! that arrive meanwhile go out together, from a task of their own, so no timer is involved. A
//! caller that stops waiting cannot stall the others or leave a reply unread.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Backend, Call, Failure, Fate, Lua, Reply, Request, Value};
use crate::host::{self, Moment};

/// Members in one request. More would hold up the server's other clients and gain little.
const BATCH: usize = 128;
/// This many go out without waiting for more, so that the server works on them while the callers
/// behind get ready.
const ENOUGH: usize = 64;
/// Members of one kind that may wait for one node. Beyond it, callers back off.
const BACKLOG: usize = 1 << 16;

/// One operation in a batch.
///
/// Its script replies with the usual answer, then a member's number (from 1) and its answer for
/// each member whose answer differs. The usual answer is `false` if there is none. A reply that is
/// no list is every member's answer, which costs the server less.
pub(crate) trait Member: Send + Sized + 'static {
    type Answer: Clone + Send;

    /// See [`Request::confirm`].
    const CONFIRM: bool = false;
    /// See [`Request::gated`].
    const GATED: bool = false;

    fn script() -> Arc<Lua>;

    fn slot(&self) -> u16;

    /// Only members of one group share a call. By default all do, slots permitting.
    fn group(&self) -> &[u8] {
        b""
    }

    /// Writes the keys and arguments that the group has in common.
    fn open(&self, _: &mut Call) {}

    fn write(&self, call: &mut Call);

    fn read(answer: Value) -> Option<Self::Answer>;

    /// Called just before the member is sent; `false` withdraws it. `awaited` says whether its
    /// caller still waits.
    fn depart(&mut self, awaited: bool) -> bool {
        awaited
    }

    /// Called once for each departure, unless the runtime ends first.
    fn arrive(&mut self, _: Result<&Self::Answer, &Failure>) {}
}

/// A member's answer, and a time no later than its call was sent.
pub(crate) struct Answered<A> {
    pub answer: A,
    pub sent: Moment,
}

pub(crate) type Outcome<M> = Result<Answered<<M as Member>::Answer>, Failure>;

struct Ticket<M: Member> {
    member: M,
    patience: Duration,
    caller: oneshot::Sender<Outcome<M>>,
}

impl<M: Member> Ticket<M> {
    fn finish(mut self, outcome: Outcome<M>) {
        self.member.arrive(outcome.as_ref().map(|answered| &answered.answer));
        let _ = self.caller.send(outcome);
    }
}

struct Queue<M: Member> {
    shard: usize,
    waiting: VecDeque<Ticket<M>>,
    /// Tasks that are sending batches.
    senders: usize,
    /// Whether a caller is sending its own member.
    has_lone: bool,
}

/// The batches of one backend: a queue for each kind of member and each node.
pub(crate) struct Batcher {
    pub backend: Arc<dyn Backend>,
    queues: CachePadded<Mutex<Vec<Box<dyn Any + Send>>>>,
    /// Whether the last batch had several members, so that the next caller probably has company too,
    /// whatever it asks for.
    is_busy: CachePadded<AtomicBool>,
}

impl Batcher {
    pub fn new(backend: Arc<dyn Backend>) -> Arc<Self> {
        Arc::new(Self { backend, queues: Default::default(), is_busy: Default::default() })
    }

    /// Sends `member` once, and waits about `patience` for the answer from when it is sent.
    pub fn send<M: Member>(
        self: &Arc<Self>,
        member: M,
        patience: Duration,
    ) -> impl Future<Output = Outcome<M>> + Send + use<M> {
        let (caller, outcome) = oneshot::channel();
        let slot = member.slot();
        let (shard, ticket) = (self.backend.shard(slot), Ticket { member, patience, caller });
        let (lone, needs_sender) = self.with_queue(shard, |queue: &mut Queue<M>| {
            if queue.senders == 0
                && !self.is_busy.load(Relaxed)
                && !std::mem::replace(&mut queue.has_lone, true)
            {
                return (Some(ticket), false);
            } else if queue.waiting.len() >= BACKLOG {
                let _ = ticket
                    .caller
                    .send(Err(Failure::new(Fate::NotRun, "too many calls are waiting")));
                return (None, false);
            }
            queue.waiting.push_back(ticket);
            // A second call keeps the server busy while this side handles the first one's reply.
            let has_room = match queue.senders {
                0 => true,
                1 => !M::CONFIRM || !self.backend.has_replicas(slot),
                2 | 3 => queue.waiting.len().is_multiple_of(ENOUGH),
                _ => false,
            };
            queue.senders += usize::from(has_room);
            (None, has_room)
        });
        let sender = |role| Sender::<M> { batcher: self.clone(), shard, role, kind: PhantomData };
        if needs_sender {
            host::spawn(sender(Role::Task).send_all());
        }
        let lone = Errand(lone.map(|ticket| Box::pin(sender(Role::Lone).send_one(ticket)) as _));
        async move {
            lone.finish().await;
            let ended =
                |_| Err(Failure::new(Fate::Unknown, "the runtime that sent the call ended"));
            outcome.await.unwrap_or_else(ended)
        }
    }

    fn with_queue<M: Member, T>(&self, shard: usize, act: impl FnOnce(&mut Queue<M>) -> T) -> T {
        let mut queues = self.queues.lock();
        let mut of_kind = queues.iter_mut().filter_map(|queue| queue.downcast_mut::<Queue<M>>());
        if let Some(queue) = of_kind.find(|queue| queue.shard == shard) {
            return act(queue);
        }
        let mut queue = Queue { shard, waiting: VecDeque::new(), senders: 0, has_lone: false };
        let result = act(&mut queue);
        queues.push(Box::new(queue));
        result
    }

    /// Sends a call per group. It returns the groups to try again member by member, and sets
    /// `outage` if no call reached the server.
    async fn exchange<M: Member>(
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
        let results = self.backend.run(&request).await;
        if let Some(Err(first)) = results.first()
            && results.iter().all(|result| result.as_ref().is_err_and(Failure::is_outage))
        {
            *outage = Some(Failure::new(Fate::NotRun, first.reason.clone()));
        }
        let mut alone = Vec::new();
        for (group, result) in groups.into_iter().zip(results) {
            match result.and_then(|reply| answers::<M>(reply, group.len())) {
                Ok((answers, sent)) => {
                    for (ticket, answer) in group.into_iter().zip(answers) {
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
}

/// Work that its caller drives, and that goes on in a task if the caller stops.
struct Errand(Option<BoxFuture<'static, ()>>);

impl Errand {
    async fn finish(mut self) {
        if let Some(work) = &mut self.0 {
            work.await;
        }
        self.0.take();
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        if let Some(work) = self.0.take()
            && tokio::runtime::Handle::try_current().is_ok()
        {
            host::spawn(work);
        }
    }
}

/// Sends members of one queue.
struct Sender<M: Member> {
    batcher: Arc<Batcher>,
    shard: usize,
    role: Role,
    kind: PhantomData<fn(M)>,
}

/// What the queue counts a sender as.
enum Role {
    Lone,
    Task,
    Done,
}

impl<M: Member> Sender<M> {
    async fn send_one(self, ticket: Ticket<M>) {
        self.send(vec![ticket]).await;
    }

    async fn send_all(mut self) {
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
            groups = self.batcher.exchange(groups, &mut outage).await;
        }
        // Those behind would each wait as long for the same failure.
        if let Some(failure) = outage {
            let take = |queue: &mut Queue<M>| std::mem::take(&mut queue.waiting);
            for ticket in self.batcher.with_queue(self.shard, take) {
                let _ = ticket.caller.send(Err(failure.clone()));
            }
        }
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

/// Sorts a batch into calls, keeping the order within each.
fn groups<M: Member>(batch: Vec<Ticket<M>>, has_slots: bool) -> Vec<Vec<Ticket<M>>> {
    fn identity<M: Member>(ticket: &Ticket<M>, has_slots: bool) -> (u16, &[u8]) {
        (if has_slots { ticket.member.slot() } else { 0 }, ticket.member.group())
    }
    let Some(first) = batch.first().map(|ticket| identity(ticket, has_slots)) else {
        return Vec::new();
    };
    if batch.iter().all(|ticket| identity(ticket, has_slots) == first) {
        return vec![batch];
    }
    let mut numbers = BTreeMap::new();
    let number = |ticket| {
        let next = numbers.len();
        *numbers.entry(identity(ticket, has_slots)).or_insert(next)
    };
    let places: Vec<usize> = batch.iter().map(number).collect();
    let mut groups: Vec<Vec<Ticket<M>>> = (0..numbers.len()).map(|_| Vec::new()).collect();
    for (ticket, place) in batch.into_iter().zip(places) {
        groups[place].push(ticket);
    }
    groups
}

fn call<M: Member>(group: &[Ticket<M>]) -> Call {
    let mut call = Call::sized(group[0].member.slot(), group.len());
    group[0].member.open(&mut call);
    for ticket in group {
        ticket.member.write(&mut call);
    }
    call
}

fn answers<M: Member>(reply: Reply, count: usize) -> Result<(Vec<M::Answer>, Moment), Failure> {
    let read = || {
        let mut items = match reply.value {
            Value::Array(items) => items.into_iter(),
            answer => return Some(vec![M::read(answer)?; count]),
        };
        let mut answers = vec![M::read(items.next()?); count];
        while let Some(number) = items.next() {
            let Value::Int(number) = number else { return None };
            *answers.get_mut(usize::try_from(number - 1).ok()?)? = M::read(items.next()?);
        }
        answers.into_iter().collect()
    };
    let garbled = || Failure::new(Fate::Unknown, "its reply is not one that the script gives");
    Ok((read().ok_or_else(garbled)?, reply.sent))
}
