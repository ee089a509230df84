//! Re-entry. It is counted in this process and never inferred from a token, so a retried request
//! cannot count twice.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::acquire::Patience;
use super::grant::Name;
use super::record::Mode;
use super::release::Hold;
use crate::client::Client;
use crate::error::{Error, Result};

/// An identity that may take a lock again while it holds it.
///
/// Without one, every acquire is a separate holder, and code that asks twice waits for itself.
/// Clones are the same owner. An entry after the first shares the first one's lease and settings.
///
/// ```
/// # async fn example(client: redlatch::Client) -> redlatch::Result<()> {
/// let owner = redlatch::Owner::new();
/// let outer = client.lock("cart:7").owner(&owner).acquire().await?;
/// let inner = client.lock("cart:7").owner(&owner).acquire().await?;
/// assert_eq!(inner.fence(), outer.fence());
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct Owner {
    doors: Arc<Mutex<HashMap<Place, Door>>>,
}

/// A client, by its address in memory, and a lock's key.
type Place = (usize, Box<[u8]>);

/// Locked while the owner acquires, so that its other tasks share the result.
type Door = Arc<tokio::sync::Mutex<Weak<Hold>>>;

impl Owner {
    /// An owner that holds nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The owner's hold on `name` and `false`, or else what `acquire` gives and `true`.
    pub(super) async fn enter(
        &self,
        client: &Client,
        (name, mode): (&Name, Mode),
        patience: Patience,
        acquire: impl Future<Output = Result<Hold>>,
    ) -> Result<(Arc<Hold>, bool)> {
        let door = self.door(client, name);
        let limit = match patience {
            Patience::Once => client.core().config.timeout,
            // Its caller may hold later locks meanwhile.
            Patience::Probe(_) => Duration::ZERO,
            Patience::Until(deadline) => deadline.left(),
        };
        let Ok(mut held) = tokio::time::timeout(limit, door.lock()).await else {
            let holder = "others, for whom this owner is already waiting".into();
            return Err(Error::Busy { name: name.printable(), holder });
        };
        let Some(hold) = held.upgrade() else {
            let hold = Arc::new(acquire.await?);
            *held = Arc::downgrade(&hold);
            return Ok((hold, true));
        };
        hold.grant.check().map_err(|reason| hold.grant.lost(reason))?;
        let has = hold.grant.state.lock().mode;
        if has == mode || (has, mode) == (Mode::Exclusive, Mode::Shared) {
            return Ok((hold, false));
        }
        Err(Error::Invalid(format!(
            "this owner holds \"{}\" as {has:?} and would wait for itself to get it as {mode:?}; \
             upgrade or release its guard",
            name.printable()
        )))
    }

    /// Lets the owner enter a lease that it resumed, unless it has or awaits another on that lock.
    pub(super) fn adopt(&self, hold: &Arc<Hold>) {
        let door = self.door(&hold.client, &hold.grant.name);
        if let Some(mut held) = door.try_lock().ok().filter(|held| held.strong_count() == 0) {
            *held = Arc::downgrade(hold);
        }
    }

    fn door(&self, client: &Client, name: &Name) -> Door {
        let mut doors = self.doors.lock();
        if doors.len() == doors.capacity() {
            let is_held = |door: &Door| door.try_lock().is_ok_and(|held| held.strong_count() > 0);
            doors.retain(|_, door| Arc::strong_count(door) > 1 || is_held(door));
            // Room for as many again, so that sweeping stays rare.
            let kept = doors.len();
            doors.reserve(kept);
        }
        doors.entry((Arc::as_ptr(client.core()).addr(), name.key.clone())).or_default().clone()
    }
}

impl fmt::Debug for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Owner").finish_non_exhaustive()
    }
}
