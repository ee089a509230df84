//! What a caller asks for. Bad settings are reported when it asks, before anything is sent.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::acquire::{self, Patience};
use super::deadline::Ttl;
use super::edit;
use super::grant::Name;
use super::guard::{self, Guard};
use super::lease::{self, Lease};
use super::options::Options;
use super::owner::Owner;
use super::record::Mode;
use super::release::Hold;
use super::token::Token;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::keys;
use crate::metrics::Tenure;

/// A request for a lock, made by [`Client::lock`] or [`Client::lock_all`] and their
/// [blocking](crate::blocking) forms. `G` is the guard that it gives.
///
/// By default the lock is exclusive, the wait has no deadline, and the lease lasts 10 s and is
/// renewed for as long as the guard lives.
#[must_use = "a request does nothing until it is acquired or run"]
pub struct Lock<G = Guard> {
    pub(crate) client: Client,
    /// Or the first thing found wrong with the request.
    names: Result<Vec<Name>>,
    options: Options,
    guard: PhantomData<fn() -> G>,
}

impl<G> Lock<G> {
    pub(crate) fn new(client: Client, names: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let keys = &client.core().config.keys;
        let names = names.into_iter().map(|name| Name::new(keys, name.as_ref())).collect();
        Self { client, names, options: Options::default(), guard: PhantomData }
    }

    /// The same request for another kind of guard.
    pub(crate) fn cast<H>(self) -> Lock<H> {
        Lock { client: self.client, names: self.names, options: self.options, guard: PhantomData }
    }

    fn set<T>(mut self, value: Result<T>, apply: impl FnOnce(&mut Options, T)) -> Self {
        match value {
            Ok(value) => apply(&mut self.options, value),
            Err(error) => self.names = self.names.and(Err(error)),
        }
        self
    }

    pub(super) fn into_parts(self) -> Result<(Client, Vec<Name>, Options)> {
        let is_redlock = self.client.core().lane.single().is_none();
        if is_redlock && matches!(self.options.mode, Mode::Permits { .. }) {
            return Err(no_semaphores());
        }
        Ok((self.client, self.names?, self.options))
    }

    /// Gives up after waiting this long. Zero asks once.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.options.wait = Some(wait);
        self
    }

    /// How long the lock stays taken after its holder's last renewal: from 1 ms to 365 days.
    ///
    /// With the default of 10 s, a lease that was handed over after a short wait starts with under a
    /// second [`remaining`](Lease::remaining) and is renewed soon after. With a TTL set here, every
    /// lease starts with all of it.
    pub fn ttl(self, ttl: Duration) -> Self {
        self.set(Ttl::new("a TTL", ttl), |options, ttl| {
            (options.ttl, options.has_own_ttl) = (ttl, true)
        })
    }

    /// With `false`, the lease lapses after its TTL unless it is [extended](Guard::extend).
    pub fn renew(mut self, renew: bool) -> Self {
        self.options.renews = renew;
        self
    }

    /// Keeps the lock taken for at least this long after the grant, even if its holder releases it
    /// or dies. A job that several hosts start a few seconds apart then runs once.
    pub fn min_hold(self, time: Duration) -> Self {
        let time = (!time.is_zero()).then(|| Ttl::new("min_hold", time)).transpose();
        self.set(time, |options, time| options.min_hold = time)
    }

    /// Ends the lease this long after the grant, so that a holder that hangs cannot keep it.
    pub fn max_hold(self, time: Duration) -> Self {
        self.set(Ttl::new("max_hold", time), |options, time| options.max_hold = Some(time))
    }

    /// Up to 1,024 bytes that [`Client::status`] and waiters' errors show for this holder.
    pub fn label(self, label: impl AsRef<[u8]>) -> Self {
        let label = label.as_ref();
        let checked = if label.is_empty() { Ok(()) } else { keys::check_name("a label", label) };
        self.set(checked, |options, ()| options.label = label.into())
    }

    /// Shares the lock with other readers. A writer that waits is served in its turn.
    pub fn shared(mut self) -> Self {
        self.options.mode = Mode::Shared;
        self
    }

    /// Takes `count` permits, all or none, of a semaphore that has `limit`.
    ///
    /// All callers must give the same limit; [`Client::resize`] changes it while permits are held.
    pub fn permits(self, count: u32, limit: u32) -> Self {
        let checked = match count {
            0 => Err("a semaphore's caller must ask for at least 1 permit, not 0".into()),
            _ if count > limit => {
                Err(format!("{count} permits were asked for, but only {limit} exist"))
            }
            _ => Ok(Mode::Permits { count, limit }),
        };
        self.set(checked.map_err(Error::Invalid), |options, mode| options.mode = mode)
    }

    /// Enters again, at once, a lock that `owner` already holds.
    pub fn owner(mut self, owner: &Owner) -> Self {
        self.options.owner = Some(owner.clone());
        self
    }

    /// Calls `report` when the wait begins and when its reason changes, with the [`Error::Busy`] or
    /// [`Error::Recovering`] that giving up would return.
    pub fn on_wait(mut self, report: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.options.on_wait = Some(Arc::new(report));
        self
    }
}

impl Lock<Guard> {
    /// Waits for the lock. Waiters are served in the order that the server queued them.
    ///
    /// # Errors
    ///
    /// - [`Error::Busy`] or [`Error::Recovering`] if the [`wait`](Self::wait) runs out.
    /// - [`Error::Unavailable`] if the server does not answer by the end of the wait. With no
    ///   deadline that is `timeout` for the first answer, and a minute once it is waiting.
    /// - [`Error::Invalid`] for a bad name or setting, and [`Error::Refused`] if the server's
    ///   settings rule the lock out.
    ///
    /// # Cancel safety
    ///
    /// If dropped, it leaves the queue and passes on a lock that was just granted.
    pub async fn acquire(self) -> Result<Guard> {
        let (client, mut names, options) = self.into_parts()?;
        let (hold, is_new) =
            enter(&client, names.swap_remove(0), &options, options.patience()).await?;
        if is_new {
            acquire::commence(&hold, &options);
        }
        Ok(Guard::new(hold))
    }

    /// Takes the lock if it is free and nobody waits for it. `None` means busy, and nothing else.
    ///
    /// # Errors
    ///
    /// As for [`acquire`](Self::acquire), and [`Error::Recovering`] during a grace period.
    ///
    /// # Cancel safety
    ///
    /// As for [`acquire`](Self::acquire).
    pub async fn try_acquire(self) -> Result<Option<Guard>> {
        unless_busy(self.wait(Duration::ZERO).acquire().await)
    }

    /// Runs `work` under the lock, and drops it at its next await if the lease is lost.
    ///
    /// # Errors
    ///
    /// As for [`acquire`](Self::acquire), and [`Error::Lost`] if the lease did not last to the end
    /// of the work.
    ///
    /// # Cancel safety
    ///
    /// If dropped, the work is dropped first and then the lock is released.
    pub async fn run<F: Future>(self, work: impl FnOnce(Lease) -> F) -> Result<F::Output> {
        let guard = self.acquire().await?;
        let value =
            lease::while_valid(std::slice::from_ref(&*guard), work(Lease::clone(&guard))).await?;
        guard::conclude(value, guard.release().await)
    }

    /// Takes over the lease that was [detached](Guard::detach) to `token`, with its fence and mode.
    ///
    /// The lease gets this request's TTL unless it has longer left, and its renewal, `min_hold` and
    /// `max_hold`. Under Redlock its fence may rise. During a grace period this waits, as [`acquire`](Self::acquire) does.
    ///
    /// # Errors
    ///
    /// [`Error::Lost`] if `token` no longer holds the lock.
    ///
    /// # Cancel safety
    ///
    /// If dropped, the lease stays detached.
    pub async fn resume(self, token: Token) -> Result<Guard> {
        let (client, mut names, options) = self.into_parts()?;
        let hold = edit::resume(&client, names.swap_remove(0), token, &options, options.patience())
            .await?;
        hold.grant.state.lock().tenure = Tenure::resumed(hold.grant.name.bytes());
        acquire::commence(&hold, &options);
        let hold = Arc::new(hold);
        if let Some(owner) = &options.owner {
            owner.adopt(&hold);
        }
        Ok(Guard::new(hold))
    }
}

impl<G> Clone for Lock<G> {
    fn clone(&self) -> Self {
        let (client, names, options) =
            (self.client.clone(), self.names.clone(), self.options.clone());
        Self { client, names, options, guard: PhantomData }
    }
}

impl<G> fmt::Debug for Lock<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.names.iter().flatten().map(Name::printable).collect();
        f.debug_struct("Lock")
            .field("names", &names)
            .field("mode", &self.options.mode)
            .finish_non_exhaustive()
    }
}

/// A hold on `name`, and whether it is new and so has yet to commence.
pub(super) async fn enter(
    client: &Client,
    name: Name,
    options: &Options,
    patience: Patience,
) -> Result<(Arc<Hold>, bool)> {
    let Some(owner) = &options.owner else {
        return Ok((Arc::new(acquire::acquire(client, name, options, patience).await?), true));
    };
    let acquire = acquire::acquire(client, name.clone(), options, patience);
    Box::pin(owner.enter(client, (&name, options.mode), patience, acquire)).await
}

pub(crate) fn unless_busy<G>(acquired: Result<G>) -> Result<Option<G>> {
    match acquired {
        Err(Error::Busy { .. }) => Ok(None),
        other => other.map(Some),
    }
}

pub(super) fn no_semaphores() -> Error {
    Error::Invalid("redlock:// has no semaphores, because a majority cannot keep a limit".into())
}
