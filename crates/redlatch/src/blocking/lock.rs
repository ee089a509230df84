//! Locks for threads.

use std::ops::Deref;
use std::time::Duration;

use super::block_on;
use crate::lock::{conclude, unless_busy};
use crate::{Lease, Lock, Result, Token};

/// Holds a lock until it is released or dropped. It dereferences to its [`Lease`], and each method
/// is described on [`crate::Guard`].
#[derive(Debug)]
#[must_use = "the lock is released when its guard is dropped"]
pub struct Guard(pub(super) Held<crate::Guard>);

/// Holds several locks until it is released or dropped. Each method is described on
/// [`crate::GuardSet`].
#[derive(Debug)]
#[must_use = "the locks are released when their guard is dropped"]
pub struct GuardSet(pub(super) Held<crate::GuardSet>);

pub(super) trait Releases {
    fn release(self) -> impl Future<Output = Result<()>>;
}

impl Releases for crate::Guard {
    fn release(self) -> impl Future<Output = Result<()>> {
        Self::release(self)
    }
}

impl Releases for crate::GuardSet {
    fn release(self) -> impl Future<Output = Result<()>> {
        Self::release(self)
    }
}

/// Releases on drop before it returns, as a `std::sync::MutexGuard` does.
#[derive(Debug)]
pub(super) struct Held<G: Releases> {
    pub guard: Option<G>,
    pub client: crate::Client,
}

impl<G: Releases> Held<G> {
    fn new(client: crate::Client, acquire: impl Future<Output = Result<G>>) -> Result<Self> {
        Ok(Self { guard: Some(block_on(&client, acquire)?), client })
    }

    fn get(&self) -> &G {
        self.guard.as_ref().expect("the guard is there until it is released")
    }

    fn take(&mut self) -> G {
        self.guard.take().expect("the guard is there until it is released")
    }

    fn release(&mut self) -> Result<()> {
        let guard = self.take();
        block_on(&self.client, guard.release())
    }
}

impl<G: Releases> Drop for Held<G> {
    fn drop(&mut self) {
        // Inside a runtime it may not block, and the keeper releases instead.
        if self.guard.is_some() && tokio::runtime::Handle::try_current().is_err() {
            let _ = self.release();
        }
    }
}

impl Lock<Guard> {
    /// Waits for the lock, as the async form does.
    pub fn acquire(self) -> Result<Guard> {
        Held::new(self.client.clone(), self.cast::<crate::Guard>().acquire()).map(Guard)
    }

    /// Takes the lock if it is free. `None` means busy, and nothing else.
    pub fn try_acquire(self) -> Result<Option<Guard>> {
        unless_busy(self.wait(Duration::ZERO).acquire())
    }

    /// Runs `work` under the lock. It is an error if the lease did not last to the end.
    pub fn run<T>(self, work: impl FnOnce(&Lease) -> T) -> Result<T> {
        let guard = self.acquire()?;
        conclude(work(&guard), guard.release())
    }

    /// Takes over the lease that was detached to `token`, as the async form does.
    pub fn resume(self, token: Token) -> Result<Guard> {
        Held::new(self.client.clone(), self.cast::<crate::Guard>().resume(token)).map(Guard)
    }
}

impl Lock<GuardSet> {
    /// Waits for all the locks, as the async form does.
    pub fn acquire(self) -> Result<GuardSet> {
        Held::new(self.client.clone(), self.cast::<crate::GuardSet>().acquire()).map(GuardSet)
    }

    /// Takes all the locks if all are free. `None` means that one was busy, and none is held.
    pub fn try_acquire(self) -> Result<Option<GuardSet>> {
        unless_busy(self.wait(Duration::ZERO).acquire())
    }

    /// Runs `work` under all the locks. It is an error if a lease did not last to the end.
    pub fn run<T>(self, work: impl FnOnce(&[Lease]) -> T) -> Result<T> {
        let set = self.acquire()?;
        conclude(work(set.leases()), set.release())
    }
}

impl Guard {
    /// See [`crate::Guard::release`].
    pub fn release(mut self) -> Result<()> {
        self.0.release()
    }

    /// See [`crate::Guard::extend`].
    pub fn extend(&self, ttl: Duration) -> Result<()> {
        block_on(&self.0.client, self.0.get().extend(ttl))
    }

    /// See [`crate::Guard::upgrade`].
    pub fn upgrade(&self) -> Result<()> {
        block_on(&self.0.client, self.0.get().upgrade())
    }

    /// See [`crate::Guard::downgrade`].
    pub fn downgrade(&self) -> Result<()> {
        block_on(&self.0.client, self.0.get().downgrade())
    }

    /// See [`crate::Guard::detach`].
    pub fn detach(mut self) -> Result<Token> {
        self.0.take().detach()
    }

    /// Sleeps until the lease is lost or `time` has passed.
    ///
    /// # Errors
    ///
    /// [`Error::Lost`](crate::Error::Lost), as soon as it is.
    pub fn hold_for(&self, time: Duration) -> Result<()> {
        let lost = async { tokio::time::timeout(time, self.lost()).await };
        block_on(&self.0.client, lost).map_or_else(|_| self.check(), Err)
    }
}

impl Deref for Guard {
    type Target = Lease;

    fn deref(&self) -> &Lease {
        self.0.get()
    }
}

impl GuardSet {
    /// See [`crate::GuardSet::leases`].
    pub fn leases(&self) -> &[Lease] {
        self.0.get().leases()
    }

    /// See [`crate::GuardSet::is_valid`].
    pub fn is_valid(&self) -> bool {
        self.0.get().is_valid()
    }

    /// See [`crate::GuardSet::extend`].
    pub fn extend(&self, ttl: Duration) -> Result<()> {
        block_on(&self.0.client, self.0.get().extend(ttl))
    }

    /// See [`crate::GuardSet::release`].
    pub fn release(mut self) -> Result<()> {
        self.0.release()
    }

    /// See [`crate::GuardSet::into_guards`].
    pub fn into_guards(mut self) -> Vec<Guard> {
        let guards = self.0.take().into_guards().into_iter();
        guards
            .map(|guard| Guard(Held { guard: Some(guard), client: self.0.client.clone() }))
            .collect()
    }
}
