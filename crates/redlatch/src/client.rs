//! The handle through which everything is done.

use std::fmt;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use rand::RngExt;

use crate::backend::{self, Backend, Batcher, Wakes, persist};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::host::{self, Driver, Moment};
use crate::lock::{GuardSet, Keeper, Lane, Lock, Vigil, Waiters};
use crate::store::Stores;

/// A connection to a backend, for async code on tokio.
///
/// Clones are cheap and share connections, and their concurrent calls travel in batches, so make
/// one and clone it. Broken connections are replaced as needed. Dropping the last clone and guard
/// finishes the releases under way, which blocks for at most the configured `timeout`.
#[derive(Clone)]
pub struct Client {
    /// Padded, since every call reads it while other threads count their clones.
    handle: Arc<CachePadded<Handle>>,
}

/// Counts users' clones and guards. Background work holds only the [`Core`].
struct Handle {
    core: Arc<Core>,
    /// The runtime of a blocking client.
    driver: Option<Driver>,
}

pub(crate) struct Core {
    pub config: Arc<Config>,
    pub lane: Lane,
    pub waiters: Arc<Waiters>,
    pub keeper: Keeper,
    pub stores: Stores,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.core.keeper.close(self.core.config.timeout);
    }
}

impl Client {
    /// Connects to the backend that a URL or a [`Config`] names.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for a malformed URL, [`Error::Unavailable`] if the server cannot be
    /// reached, and [`Error::Refused`] for a wrong password, an untrusted certificate, or a server
    /// or file that is unfit.
    ///
    /// # Cancel safety
    ///
    /// If dropped, its connections close.
    pub async fn connect(config: impl TryInto<Config, Error: Into<Error>>) -> Result<Self> {
        let config = config.try_into().map_err(Into::into)?;
        Self::assemble(
            config,
            |config, wakes| async move { backend::connect(&config, wakes).await },
        )
        .await
    }

    /// A client on the backends that `open` gives: one, or one for each server of a Redlock.
    pub(crate) async fn assemble<F>(
        config: Config,
        open: impl FnOnce(Arc<Config>, Wakes) -> F,
    ) -> Result<Self>
    where
        F: Future<Output = Result<Vec<Arc<dyn Backend>>>>,
    {
        config.check()?;
        let (config, mut rng) = (Arc::new(config), host::rng());
        let waiters = Arc::new(Waiters::new(&config.keys, rng.random()));
        let wakes = waiters.clone();
        let backends = open(config.clone(), Arc::new(move |wake| wakes.wake(wake))).await?;
        let (lane, keeper) = (Lane::new(&config, backends), Keeper::new(&config, rng));
        let core = Arc::new(Core { config, lane, waiters, keeper, stores: Stores::new() });
        Ok(Self { handle: Arc::new(Handle { core, driver: None }.into()) })
    }

    /// Makes a client that was just connected on `driver` a blocking one.
    pub(crate) fn driven_by(mut self, driver: Driver) -> Self {
        if let Some(handle) = Arc::get_mut(&mut self.handle) {
            handle.driver = Some(driver);
        }
        self
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.handle.core
    }

    /// The way to the server for a `feature`, such as "sale", that cannot span several.
    pub(crate) fn only_server(&self, feature: &str) -> Result<&Arc<Batcher>> {
        self.core().lane.batcher().ok_or_else(|| {
            Error::Invalid(format!(
                "a {feature} needs one copy of its data, and redlock:// has several; use a URL for \
                 one server, Sentinel or a cluster"
            ))
        })
    }

    pub(crate) fn driver(&self) -> Option<&Driver> {
        self.handle.driver.as_ref()
    }

    /// Whether a task spawned here and now would run without further help.
    pub(crate) fn has_running_runtime(&self) -> bool {
        self.handle.driver.is_none() && tokio::runtime::Handle::try_current().is_ok()
    }

    /// Starts a request for the lock called `name`: from 1 to 1,024 bytes of any kind.
    pub fn lock(&self, name: impl AsRef<[u8]>) -> Lock {
        Lock::new(self.clone(), [name])
    }

    /// Starts a request for several locks, all or none. Callers cannot deadlock, whatever order
    /// they list the names in.
    pub fn lock_all(&self, names: impl IntoIterator<Item: AsRef<[u8]>>) -> Lock<GuardSet> {
        Lock::new(self.clone(), names)
    }

    /// Waits until the server's grace period, if it is in one, is over.
    ///
    /// # Errors
    ///
    /// [`Error::Refused`] if it never stops evicting keys; [`Error::Unavailable`].
    ///
    /// # Cancel safety
    ///
    /// It only watches.
    pub async fn ready(&self) -> Result<()> {
        let (core, mut vigil) = (self.core(), Vigil::default());
        loop {
            let recovery =
                persist(Moment::now() + core.config.timeout, || core.lane.recovery()).await;
            match recovery.map_err(|failure| core.lane.unavailable(failure))? {
                Some(recovery) => tokio::time::sleep(vigil.watch(core, recovery)?).await,
                None => return Ok(()),
            }
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("server", &self.core().lane.address())
            .finish_non_exhaustive()
    }
}
