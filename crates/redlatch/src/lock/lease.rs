//! A view of a grant for the code that works under it.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::grant::Grant;
use super::record::Mode;
use super::token::{Fence, Token};
use crate::error::{Error, Result};

/// A holder's claim on a lock: its fence, and whether it still stands.
///
/// A lease is judged by this process's own clock, with no I/O, and turns invalid before anyone else
/// can be granted the lock. Loss is final. Clones watch the same lease and do not keep it held.
#[derive(Clone)]
pub struct Lease {
    pub(super) grant: Arc<Grant>,
}

impl Lease {
    /// The lock's name.
    pub fn name(&self) -> &[u8] {
        self.grant.name.bytes()
    }

    /// The number to hand to the protected resource. It changes only on an upgrade.
    pub fn fence(&self) -> Fence {
        self.grant.state.lock().fence
    }

    /// The secret with which another process can check, resume or release this lease.
    pub fn token(&self) -> Token {
        self.grant.token
    }

    /// How the lock is held.
    pub fn mode(&self) -> Mode {
        self.grant.state.lock().mode
    }

    /// How long the lease stays valid if nothing renews it; zero once it is lost.
    pub fn remaining(&self) -> Duration {
        self.grant.check().unwrap_or_default()
    }

    /// Whether the lease still stands.
    pub fn is_valid(&self) -> bool {
        self.grant.check().is_ok()
    }

    /// [`is_valid`](Self::is_valid) for use with `?`.
    ///
    /// # Errors
    ///
    /// [`Error::Lost`], with the reason.
    pub fn check(&self) -> Result<()> {
        self.grant.check().map(drop).map_err(|reason| self.grant.lost(reason))
    }

    /// Resolves, with an [`Error::Lost`], when the lease is lost. It never does for a lease that is
    /// released first.
    ///
    /// # Cancel safety
    ///
    /// It only watches, so it can be dropped and called again at any time.
    pub async fn lost(&self) -> Error {
        loop {
            let changed = self.grant.changed.notified();
            match self.grant.check() {
                // Timers stop during a suspend and the lease's clock does not, so look often.
                Ok(left) => {
                    drop(tokio::time::timeout(left.min(Duration::from_millis(500)), changed).await)
                }
                Err(crate::Loss::Released) => std::future::pending().await,
                Err(reason) => return self.grant.lost(reason),
            }
        }
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease")
            .field("name", &format_args!("\"{}\"", self.grant.name.printable()))
            .field("fence", &self.fence())
            .field("remaining", &self.remaining())
            .finish_non_exhaustive()
    }
}

/// Resolves when any of `leases` is lost.
pub(super) async fn any_lost(leases: &[Lease]) -> Error {
    match leases {
        [lease] => lease.lost().await,
        _ => {
            futures_util::future::select_all(leases.iter().map(|lease| Box::pin(lease.lost())))
                .await
                .0
        }
    }
}

/// Runs `work`, and drops it at its next await once a lease is lost.
pub(super) async fn while_valid<T>(leases: &[Lease], work: impl Future<Output = T>) -> Result<T> {
    let (mut work, mut lost) = (pin!(work), pin!(any_lost(leases)));
    std::future::poll_fn(|context| {
        // After a pause the work may be woken before the timer is, so the clock is asked each time.
        leases.iter().try_for_each(Lease::check)?;
        match work.as_mut().poll(context) {
            Poll::Ready(value) => Poll::Ready(Ok(value)),
            Poll::Pending => lost.as_mut().poll(context).map(Err),
        }
    })
    .await
}
