//! The grants that need the keeper's attention, and when.
//!
//! Callers add and remove grants on every acquire and release, so this wakes the keeper only when
//! it would otherwise sleep too long. Its lock is taken before a grant's, never after.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use super::grant::{Grant, Name};
use crate::host::{self, Moment};

/// The longest that the keeper sleeps while it has grants. Its timer stops during a suspend.
const TICK: Duration = Duration::from_millis(200);
/// The shortest, so that renewals due at nearly the same time share a batch.
const STEP: Duration = Duration::from_millis(2);
/// Grants attended to at once, which bounds the keeper's memory.
const AT_ONCE: usize = 1024;
/// After this long with no room, those are taken to be stuck on one node, and others go ahead.
const STUCK: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Schedule {
    inner: CachePadded<Mutex<Inner>>,
    earlier: Notify,
    flushed: Condvar,
    /// Whether `leaving` has entries, which spares most acquires the lock.
    has_leaving: AtomicBool,
}

struct Inner {
    /// By time and serial. A grant that is being attended to stays here, at `Moment::NEVER`.
    due: BTreeMap<(Moment, u64), Arc<Grant>>,
    /// By slot and serial: the grants whose first release has not yet been answered.
    leaving: BTreeMap<(u16, u64), Arc<Grant>>,
    last_left: Moment,
    wake_at: Moment,
    /// The shortest notice that callers have given since the keeper last woke.
    notice: Option<Duration>,
    attending: usize,
    had_room: Moment,
    /// A flush timed out, and no release has been answered since.
    is_hopeless: bool,
    closed: bool,
}

impl Default for Inner {
    fn default() -> Self {
        Self {
            due: BTreeMap::new(),
            leaving: BTreeMap::new(),
            last_left: Moment::START,
            wake_at: Moment::NEVER,
            notice: None,
            attending: 0,
            had_room: Moment::START,
            is_hopeless: false,
            closed: false,
        }
    }
}

impl Inner {
    fn place(&mut self, grant: &Arc<Grant>, due: Option<Moment>) {
        if let Some(old) = std::mem::replace(&mut *grant.due.lock(), due) {
            self.due.remove(&(old, grant.serial));
        }
        if let Some(due) = due {
            self.due.insert((due, grant.serial), grant.clone());
        }
    }
}

impl Schedule {
    fn wake_by(&self, inner: &mut Inner, time: Moment) {
        if time < inner.wake_at {
            inner.wake_at = time;
            self.earlier.notify_one();
        }
    }

    fn insert(&self, inner: &mut Inner, grant: &Arc<Grant>, now: Moment, due: Moment) {
        inner.place(grant, Some(due));
        let notice = (due - now).min(TICK);
        inner.notice = Some(inner.notice.map_or(notice, |shortest| shortest.min(notice)));
        self.wake_by(inner, now + notice);
    }

    /// Has the keeper attend to `grant` at `due`.
    pub fn add(&self, grant: &Arc<Grant>, now: Moment, due: Moment) {
        self.insert(&mut self.inner.lock(), grant, now, due);
    }

    /// Like [`add`](Self::add), for a release that others may wait for.
    pub fn add_leaving(&self, grant: &Arc<Grant>, now: Moment, due: Moment) {
        let mut inner = self.inner.lock();
        inner.leaving.insert((grant.name.slot, grant.serial), grant.clone());
        inner.last_left = now;
        self.has_leaving.store(true, SeqCst);
        self.insert(&mut inner, grant, now, due);
    }

    /// Has the keeper attend to `grant` no later than `due`, if it is still to at all.
    pub fn advance(&self, grant: &Arc<Grant>, due: Moment) {
        let mut inner = self.inner.lock();
        if grant.due.lock().is_some_and(|old| due < old) {
            inner.place(grant, Some(due));
            self.wake_by(&mut inner, due);
        }
    }

    /// Has the keeper attend at once to the grants that are `wanted`.
    pub fn hurry(&self, wanted: impl Fn(&Grant) -> bool) {
        let (mut inner, now) = (self.inner.lock(), Moment::now());
        let later = inner.due.range((now, 0)..).map(|(_, grant)| grant);
        for grant in later.filter(|grant| wanted(grant)).cloned().collect::<Vec<_>>() {
            inner.place(&grant, Some(now));
            self.wake_by(&mut inner, now);
        }
    }

    pub fn remove(&self, grant: &Arc<Grant>) {
        self.inner.lock().place(grant, None);
    }

    /// Lets go of those that wait for `grant`'s release.
    pub fn has_left(&self, grant: &Grant, was_answered: bool) {
        let mut inner = self.inner.lock();
        inner.is_hopeless &= !was_answered;
        if inner.leaving.remove(&(grant.name.slot, grant.serial)).is_some() {
            if inner.leaving.is_empty() {
                self.has_leaving.store(false, SeqCst);
                self.flushed.notify_all();
            }
            drop(inner);
            grant.changed.notify_waiters();
        }
    }

    pub fn is_leaving(&self, grant: &Grant) -> bool {
        self.inner.lock().leaving.contains_key(&(grant.name.slot, grant.serial))
    }

    /// This client's releases of `name` that are under way.
    pub fn leaving(&self, name: &Name) -> Vec<Arc<Grant>> {
        if !self.has_leaving.load(SeqCst) {
            return Vec::new();
        }
        let inner = self.inner.lock();
        let in_slot = inner.leaving.range((name.slot, 0)..=(name.slot, u64::MAX));
        in_slot
            .map(|(_, grant)| grant)
            .filter(|grant| grant.name.key == name.key)
            .cloned()
            .collect()
    }

    /// Blocks until every release has been answered, or the last of them is `timeout` old.
    pub fn flush(&self, timeout: Duration) {
        let (mut inner, now) = (self.inner.lock(), Moment::now());
        let until = inner.last_left + timeout;
        // A runtime that ends flushes once for each of its tasks.
        if now >= until || inner.is_hopeless {
            return;
        }
        let put_off = |grant: &&Arc<Grant>| {
            grant.due.lock().is_some_and(|due| due > now && due != Moment::NEVER)
        };
        for grant in inner.leaving.values().filter(put_off).cloned().collect::<Vec<_>>() {
            inner.place(&grant, Some(now));
            self.wake_by(&mut inner, now);
        }
        while !inner.leaving.is_empty() && host::block(&self.flushed, &mut inner, until) {}
        inner.is_hopeless = !inner.leaving.is_empty() || Moment::now() >= until;
    }

    pub fn close(&self) {
        let mut inner = self.inner.lock();
        inner.closed = true;
        self.wake_by(&mut inner, Moment::START);
    }

    pub fn is_empty(&self) -> bool {
        self.inner.lock().due.is_empty()
    }

    /// For the keeper: sleeps until it is needed, then gives the grants that are due, each with
    /// whether its lease was still valid. `None` once the client is gone.
    pub async fn next(&self) -> Option<Vec<(Arc<Grant>, bool)>> {
        loop {
            let wake_at = self.inner.lock().wake_at;
            match wake_at.left() {
                Duration::ZERO => break,
                _ if wake_at == Moment::NEVER => self.earlier.notified().await,
                left => drop(tokio::time::timeout(left, self.earlier.notified()).await),
            }
        }
        let (mut inner, now) = (self.inner.lock(), Moment::now());
        if inner.attending < AT_ONCE || now - inner.had_room > STUCK {
            (inner.attending, inner.had_room) = (inner.attending % AT_ONCE, now);
        }
        let due = inner.due.range(..=(now, u64::MAX)).take(AT_ONCE - inner.attending);
        // Judged under the lock: a guard's own release takes its grant out of the schedule before it
        // ends the lease, so the keeper never races it for the answer.
        let due: Vec<_> = due.map(|(_, grant)| (grant.clone(), grant.check().is_ok())).collect();
        for (grant, _) in &due {
            inner.place(grant, Some(Moment::NEVER));
        }
        inner.attending += due.len();
        let first = inner.due.first_key_value().map(|(&(first, _), _)| first.min(now + TICK));
        // Callers that go on as before then have no need to wake it.
        let expected = inner.notice.take().map(|notice| now + notice);
        let earliest = first.into_iter().chain(expected).min();
        inner.wake_at = earliest.map_or(Moment::NEVER, |time| time.max(now + STEP));
        (!inner.closed).then_some(due)
    }

    /// For the keeper: it is done with one of the grants that [`next`](Self::next) gave.
    pub fn attended(&self) {
        let mut inner = self.inner.lock();
        inner.attending = inner.attending.saturating_sub(1);
    }
}
