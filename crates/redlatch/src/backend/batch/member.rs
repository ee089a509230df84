//! What a batch is made of, and how its members go into calls and come out of replies.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use crate::backend::{Call, Failure, Fate, Lua, Reply, Value};
use crate::host::Moment;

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

/// A member and the caller that waits for it.
pub(super) struct Ticket<M: Member> {
    pub member: M,
    pub patience: Duration,
    pub caller: oneshot::Sender<Outcome<M>>,
}

impl<M: Member> Ticket<M> {
    pub fn finish(mut self, outcome: Outcome<M>) {
        self.member.arrive(outcome.as_ref().map(|answered| &answered.answer));
        let _ = self.caller.send(outcome);
    }
}

/// Sorts a batch into calls, keeping the order within each.
pub(super) fn groups<M: Member>(batch: Vec<Ticket<M>>, has_slots: bool) -> Vec<Vec<Ticket<M>>> {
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

pub(super) fn call<M: Member>(group: &[Ticket<M>]) -> Call {
    let mut call = Call::sized(group[0].member.slot(), group.len());
    group[0].member.open(&mut call);
    for ticket in group {
        ticket.member.write(&mut call);
    }
    call
}

pub(super) fn answers<M: Member>(
    reply: Reply,
    count: usize,
) -> Result<(Vec<M::Answer>, Moment), Failure> {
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
