//! What a holder keeps for as long as it wants the lock.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use super::edit;
use super::lease::Lease;
use super::release::Hold;
use super::token::Token;
use crate::error::{Error, Result};
use crate::host::Moment;

/// Holds a lock until it is released or dropped. It dereferences to its [`Lease`].
///
/// Dropping it releases the lock in the background, without saying whether the lease had been lost.
/// The guards that one [`Owner`](super::Owner) has for a name share a lease, and the last of them
/// releases it.
#[must_use = "the lock is released when its guard is dropped"]
pub struct Guard {
    lease: Lease,
    pub(super) hold: Arc<Hold>,
}

impl Guard {
    pub(super) fn new(hold: Arc<Hold>) -> Self {
        Self { lease: Lease { grant: hold.grant.clone() }, hold }
    }

    /// Releases the lock, and hands it to the next waiter.
    ///
    /// # Errors
    ///
    /// - [`Error::Lost`] if the lease had ended: the work was not protected to its end. Whoever has
    ///   the lock now is left alone.
    /// - [`Error::Unavailable`] or [`Error::Unknown`] if the server did not answer in time. The
    ///   lease was valid until this call, and the client goes on trying in the background.
    ///
    /// # Cancel safety
    ///
    /// If dropped, the release finishes in the background.
    pub async fn release(self) -> Result<()> {
        match Arc::into_inner(self.hold) {
            Some(hold) => {
                let until = Moment::now() + hold.client.core().config.timeout;
                hold.release(until).await
            }
            None => self.lease.check(),
        }
    }

    /// Makes the lease end `ttl` from now, which may be sooner than before. Renewals then use `ttl`.
    ///
    /// # Errors
    ///
    /// [`Error::Lost`] if the lease has ended; it is never taken again. After any other error the
    /// lease has the shorter of its old and new times.
    ///
    /// # Cancel safety
    ///
    /// If dropped, the lease has the shorter of its old and new times.
    pub async fn extend(&self, ttl: Duration) -> Result<()> {
        edit::extend(self.hold.client.core(), &self.hold.grant, ttl).await
    }

    /// Turns a shared lease into an exclusive one with a new fence, if it is the only reader.
    ///
    /// It never waits, so two readers that both upgrade cannot deadlock. It goes ahead of waiting
    /// writers, which could not enter before this reader left anyway.
    ///
    /// # Errors
    ///
    /// [`Error::Busy`] if there are other readers. After any error but [`Error::Lost`] the lease
    /// goes on as a shared one.
    ///
    /// # Cancel safety
    ///
    /// If dropped, the lease goes on as a shared one, though it may keep other readers out.
    pub async fn upgrade(&self) -> Result<()> {
        edit::upgrade(self.hold.client.core(), &self.hold.grant).await
    }

    /// Turns an exclusive lease into a shared one, with no writer in between, and admits the readers
    /// at the head of the queue.
    ///
    /// # Errors
    ///
    /// [`Error::Lost`] if the lease has ended. [`Error::Invalid`] for a semaphore's permits, and
    /// while the owner has other guards that may rely on the exclusive lease. After any other error
    /// the lease counts as shared, though it may keep other readers out.
    ///
    /// # Cancel safety
    ///
    /// If dropped, the lease counts as shared.
    pub async fn downgrade(&self) -> Result<()> {
        let may = || match Arc::strong_count(&self.hold) {
            1 => Ok(()),
            _ => Err(self.shared_error("downgraded")),
        };
        edit::downgrade(self.hold.client.core(), &self.hold.grant, may).await
    }

    /// Stops renewing the lease and leaves it held, for [`Lock::resume`](super::Lock::resume) in any
    /// process. It lapses when its time runs out, so give it a TTL that covers the gap.
    ///
    /// # Errors
    ///
    /// [`Error::Lost`] if the lease has ended. [`Error::Invalid`] while the owner has other guards
    /// for it; those keep it.
    pub fn detach(self) -> Result<Token> {
        let (token, shared) = (self.token(), self.shared_error("detached"));
        Arc::into_inner(self.hold).ok_or(shared)?.detach()?;
        Ok(token)
    }

    fn shared_error(&self, action: &str) -> Error {
        let name = self.hold.grant.name.printable();
        Error::Invalid(format!(
            "\"{name}\" cannot be {action} while its owner has other guards for it"
        ))
    }
}

impl Deref for Guard {
    type Target = Lease;

    fn deref(&self) -> &Lease {
        &self.lease
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Guard").field(&self.lease).finish()
    }
}

/// The outcome of work that ran to its end under a lock, given how the release went. A release that
/// could not be sent takes nothing from the work, and finishes in the background.
pub(crate) fn conclude<T>(value: T, released: Result<()>) -> Result<T> {
    match released {
        Err(lost @ Error::Lost { .. }) => Err(lost),
        _ => Ok(value),
    }
}
