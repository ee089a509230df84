//! Joins operations into script calls.
//!
//! An operation that finds none of its kind under way goes out at once, driven by its caller. Those
//! that arrive meanwhile go out together, from a task of their own, so no timer is involved. A
//! caller that stops waiting cannot stall the others or leave a reply unread.

mod member;
mod sender;

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use self::member::Ticket;
pub(crate) use self::member::{Answered, Member, Outcome};
use self::sender::{Role, Sender};
use super::{Backend, Failure, Fate};
use crate::host;

/// Members in one request. More would hold up the server's other clients and gain little.
const BATCH: usize = 128;
/// This many go out without waiting for more, so that the server works on them while the callers
/// behind get ready.
const ENOUGH: usize = 64;
/// On a long path one more call may be in flight for each stretch of this length, up to eight, so
/// that a caller waits no longer than this for its turn.
const SPACING: Duration = Duration::from_micros(200);
/// Members of one kind that may wait for one node. Beyond it, callers back off.
const BACKLOG: usize = 1 << 16;

struct Queue<M: Member> {
    shard: usize,
    waiting: VecDeque<Ticket<M>>,
    /// Tasks that are sending batches.
    senders: usize,
    /// Whether a caller is sending its own member.
    has_lone: bool,
    /// The quickest that a batch has been answered.
    round_trip: Option<Duration>,
}

/// The batches of one backend: a queue for each kind of member and each node.
pub(crate) struct Batcher {
    pub backend: Arc<dyn Backend>,
    queues: CachePadded<Mutex<Vec<Box<dyn Any + Send>>>>,
    /// Whether the next caller probably has company, whatever it asks for: it has said so, or the
    /// last batch had several members.
    is_busy: CachePadded<AtomicBool>,
}

impl Batcher {
    pub fn new(backend: Arc<dyn Backend>) -> Arc<Self> {
        Arc::new(Self { backend, queues: Default::default(), is_busy: Default::default() })
    }

    /// Makes the next member wait for those that its caller sends along with it.
    pub fn expect_company(&self) {
        self.is_busy.store(true, Relaxed);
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
            let may_overlap = || !M::CONFIRM || !self.backend.has_replicas(slot);
            let stretches = queue.round_trip.unwrap_or_default().as_micros() / SPACING.as_micros();
            let has_room = match queue.senders {
                0 => true,
                // A second call keeps the server busy while this side handles the first one's reply.
                1 => may_overlap(),
                2 | 3 if queue.waiting.len().is_multiple_of(ENOUGH) => true,
                2..8 if (queue.senders as u128) < stretches => may_overlap(),
                _ => false,
            };
            queue.senders += usize::from(has_room);
            (None, has_room)
        });
        let sender = |role| Sender::<M>::new(self, shard, role);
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
        let mut queue = Queue {
            shard,
            waiting: VecDeque::new(),
            senders: 0,
            has_lone: false,
            round_trip: None,
        };
        let result = act(&mut queue);
        queues.push(Box::new(queue));
        result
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
