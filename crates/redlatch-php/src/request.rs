//! What belongs to the current request: its guards, and an owner for each of its fibers.
//!
//! A fatal error jumps over Rust's destructors, and a forgotten guard would be renewed for ever. So
//! guards live here and PHP's objects hold tickets, and whatever is left ends with the request.

use std::cell::RefCell;
use std::collections::BTreeMap;

use redlatch::Owner;
use redlatch::blocking::{Guard, GuardSet};

use crate::engine::{self, Fiber};
use crate::fork::Local;

pub enum Held {
    One(Guard),
    Set(GuardSet),
}

struct Entry {
    held: Local<Held>,
    detaches: bool,
}

impl Entry {
    fn end(self) {
        if let (Some(Held::One(guard)), true) = (self.held.into_inner(), self.detaches) {
            // It fails if the lease is lost or another guard has it, and is then simply dropped.
            let _ = guard.detach();
        }
    }
}

#[derive(Default)]
struct Request {
    entries: BTreeMap<u64, Entry>,
    tickets: u64,
    owners: BTreeMap<Fiber, Local<Owner>>,
}

thread_local! {
    /// Never borrowed while PHP's code or its allocator runs.
    static REQUEST: RefCell<Request> = RefCell::default();
}

/// Stands for a guard, and ends it when dropped.
pub struct Ticket(u64);

impl Ticket {
    pub fn new(held: Held) -> Self {
        REQUEST.with_borrow_mut(|request| {
            request.tickets += 1;
            let entry = Entry { held: Local::new(held), detaches: false };
            request.entries.insert(request.tickets, entry);
            Self(request.tickets)
        })
    }

    /// `None` once the guard is taken, and in a forked child.
    pub fn with<T>(&self, action: impl FnOnce(&Held) -> T) -> Option<T> {
        REQUEST.with_borrow(|request| request.entries.get(&self.0)?.held.get().map(action))
    }

    pub fn take(&self) -> Option<Held> {
        self.remove()?.held.into_inner()
    }

    /// Has the lease detached instead of released, unless its guard is taken first.
    pub fn detach_at_end(&self) {
        REQUEST.with_borrow_mut(|request| {
            request.entries.entry(self.0).and_modify(|entry| entry.detaches = true);
        });
    }

    fn remove(&self) -> Option<Entry> {
        REQUEST.with_borrow_mut(|request| request.entries.remove(&self.0))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(entry) = self.remove() {
            entry.end();
        }
    }
}

/// The owner that the running fiber, or the request outside any fiber, re-enters its locks as.
pub fn owner() -> Owner {
    let fiber = engine::current_fiber();
    REQUEST.with_borrow_mut(|request| {
        request.owners.get(&fiber).and_then(Local::get).cloned().unwrap_or_else(|| {
            let owner = Owner::new();
            request.owners.insert(fiber, Local::new(owner.clone()));
            owner
        })
    })
}

/// A later fiber may get the same address, and must not be taken for this one.
pub extern "C" fn end_fiber(fiber: Fiber) {
    REQUEST.with_borrow_mut(|request| request.owners.remove(&fiber));
}

pub fn count() -> usize {
    let leases = |held: &Held| match held {
        Held::One(_) => 1,
        Held::Set(set) => set.leases().len(),
    };
    REQUEST.with_borrow(|request| {
        request.entries.values().filter_map(|entry| entry.held.get()).map(leases).sum()
    })
}

pub fn end() {
    let entries = REQUEST.with_borrow_mut(|request| {
        request.owners.clear();
        std::mem::take(&mut request.entries)
    });
    entries.into_values().for_each(Entry::end);
}
