//! One token's life on one lock, from the first request to the last clean-up.
//!
//! A token that has ended is never sent in a request that could create its lock again, and the
//! grant remembers where such requests may still be under way, so that clean-up can follow them.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::deadline::{Deadline, Ttl};
use super::record::{Head, Mode};
use super::token::{Fence, Token};
use crate::backend::Fate;
use crate::error::{Error, Loss, Result, printable};
use crate::host::Moment;
use crate::keys::{self, Keys};
use crate::metrics::Tenure;

/// A lock's name, and where it is stored.
#[derive(Clone)]
pub(super) struct Name {
    pub key: Box<[u8]>,
    pub slot: u16,
    starts_at: u16,
}

impl Name {
    pub fn new(keys: &Keys, name: &[u8]) -> Result<Self> {
        keys::check_name("a lock's name", name)?;
        let key = keys.lock(name).into_boxed_slice();
        Ok(Self { slot: keys::slot(&key), starts_at: (key.len() - name.len()) as u16, key })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.key[usize::from(self.starts_at)..]
    }

    pub fn printable(&self) -> String {
        printable(self.bytes())
    }
}

pub(super) struct Grant {
    pub name: Name,
    pub token: Token,
    /// The client's [`origin`](super::record::origin), then the label.
    pub about: Box<[u8]>,
    /// Tells apart the grants of one client, two of which can share a resumed token.
    pub serial: u64,
    pub state: Mutex<State>,
    /// Its place in the keeper's schedule; locked only under the schedule's lock.
    pub due: Mutex<Option<Moment>>,
    /// Notified when the lease ends or shortens, and after that as its requests land.
    pub changed: Notify,
    /// Held through an edit, so that one client's edits of a lease do not cross.
    pub editing: tokio::sync::Mutex<()>,
}

pub(super) struct State {
    pub mode: Mode,
    pub fence: Fence,
    pub ttl: Ttl,
    pub renews: bool,
    /// It began as an offer, and has yet to get its TTL.
    pub is_short: bool,
    pub deadline: Deadline,
    /// Set by `min_hold`: the lock stays taken until then, released or not.
    pub keep_until: Moment,
    /// Rises with each edit, so that a renewal sent before it is not trusted after it.
    pub edition: u32,
    /// Rises with each attempt at an edit.
    pub edit_turn: u32,
    /// The longest that a server was ever asked to keep it.
    pub longest_millis: u64,
    /// Its entry in the queue, while it may have one.
    pub entry: Option<Arc<[u8]>>,
    /// Once it has ended: when clean-up began, and for how long the server could have kept it.
    pub clean_up: Option<(Moment, Duration)>,
    pub tenure: Tenure,
    /// One for each server.
    pub traces: Box<[Trace]>,
}

/// What one server may have of this token.
#[derive(Clone, Default)]
pub(super) struct Trace {
    /// It may hold the lock or have a place in the queue.
    pub present: bool,
    /// Requests under way that could make it present.
    pub flights: u8,
    /// One of those got no answer, and may yet arrive.
    pub in_doubt: bool,
    /// One of those failed, but may have taken the lock.
    pub unconfirmed: bool,
    /// A release got no answer, so the token may be gone by our own doing.
    pub maybe_released: bool,
    /// The batched release and renewal, which see only the lock's key, would not settle it.
    pub crowded: bool,
    pub edits: u32,
}

impl Trace {
    pub fn is_clean(&self) -> bool {
        !self.present && self.flights == 0 && !self.in_doubt
    }
}

impl Grant {
    pub fn head(&self, state: &State, site: usize) -> Head {
        Head { token: self.token, mode: state.mode, edits: state.traces[site].edits }
    }

    /// The time left, or why there is none. The clock is read under the lock, so that no renewal can
    /// slip in behind a verdict of "expired".
    pub fn check(&self) -> Result<Duration, Loss> {
        let mut state = self.state.lock();
        state.deadline.check(Moment::now())
    }

    /// Ends the lease for `reason`, or says what had ended it before.
    pub fn stop(&self, reason: Loss) -> Result<(), Loss> {
        let mut state = self.state.lock();
        let now = Moment::now();
        let ended = state.deadline.stop(now, reason);
        if state.clean_up.is_none() {
            let end = Some(state.deadline.end()).filter(|&end| end != Moment::NEVER);
            let left = end.unwrap_or(now).max(state.keep_until) - now;
            state.clean_up = Some((now, left.max(Duration::from_millis(state.longest_millis))));
        }
        let report = state.tenure.end(now, ended.err().unwrap_or(reason));
        drop(state);
        report(self.name.bytes());
        self.changed.notify_waiters();
        ended
    }

    pub fn is_clean(&self) -> bool {
        self.state.lock().traces.iter().all(Trace::is_clean)
    }

    pub fn lost(&self, reason: Loss) -> Error {
        Error::Lost { name: self.name.printable(), reason }
    }

    /// Resolves once `ready` holds. It must depend only on what `changed` announces.
    pub async fn until(&self, ready: impl Fn() -> bool) {
        loop {
            let changed = self.changed.notified();
            if ready() {
                return;
            }
            changed.await;
        }
    }
}

/// A request that could make a token present on one server.
pub(super) struct Flight {
    pub grant: Arc<Grant>,
    site: usize,
    under_way: bool,
}

impl Flight {
    pub fn new(grant: &Arc<Grant>, site: usize) -> Self {
        Self { grant: grant.clone(), site, under_way: false }
    }

    /// `false` if the token has ended, and must not be sent.
    pub fn depart(&mut self) -> bool {
        let mut state = self.grant.state.lock();
        self.under_way = !state.deadline.has_ended();
        let flights = &mut state.traces[self.site].flights;
        *flights = flights.saturating_add(u8::from(self.under_way));
        self.under_way
    }

    /// `left_token` is whether the answer says that the server now has the token.
    pub fn arrive(&mut self, left_token: Result<bool, Fate>) {
        if !std::mem::take(&mut self.under_way) {
            return;
        }
        let mut state = self.grant.state.lock();
        let trace = &mut state.traces[self.site];
        trace.flights = trace.flights.saturating_sub(1);
        trace.present |= left_token.unwrap_or_else(|fate| fate != Fate::NotRun);
        trace.in_doubt |= left_token == Err(Fate::Unknown);
        trace.unconfirmed |= matches!(left_token, Err(Fate::Unknown | Fate::Unconfirmed));
        if state.deadline.has_ended() {
            drop(state);
            self.grant.changed.notify_waiters();
        }
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.arrive(Err(Fate::Unknown));
    }
}
