//! The same API for threads, with no runtime of the caller's.
//!
//! Each call runs the async code on the calling thread. Calls from several threads share
//! connections and batches. Leases are renewed in the background, but nothing can stop a thread, so
//! long work must [ask](crate::Lease::check) whether its lease still stands.
//!
//! These calls panic inside an async runtime; use [`crate::Client`] there.
//!
//! ```
//! let client = redlatch::blocking::Client::connect("memory:")?;
//! let fence = client.lock("report").run(|lease| lease.fence())?;
//! # Ok::<(), redlatch::Error>(())
//! ```

/// Writes methods that block on those of the async type in `self.$field`.
macro_rules! blocking {
    ($field:ident: $type:path; $(fn $name:ident($($arg:ident: $kind:ty),*) -> $output:ty;)*) => {$(
        #[doc = concat!("See [`", stringify!($type), "::", stringify!($name), "`].")]
        pub fn $name(&self, $($arg: $kind),*) -> Result<$output> {
            block_on(&self.client, self.$field.$name($($arg),*))
        }
    )*};
}

mod ledger;
mod lock;
#[cfg(feature = "internal")]
pub(crate) mod pending;
mod sale;
mod script;

pub use self::ledger::Ledger;
pub use self::lock::{Guard, GuardSet};
pub use self::sale::Sale;
use crate::host::Driver;
use crate::{Config, Error, Lock, Result, Status, Token};

fn driver() -> Result<Driver> {
    Driver::new().map_err(|error| Error::Unavailable {
        server: "this machine".into(),
        reason: format!("a runtime could not start: {error}"),
    })
}

fn block_on<F: Future>(client: &crate::Client, future: F) -> F::Output {
    client.driver().expect("blocking types are made only from blocking clients").block_on(future)
}

/// A connection to a backend, for threads. Each method is described on [`crate::Client`].
#[derive(Debug, Clone)]
pub struct Client(crate::Client);

impl Client {
    /// See [`crate::Client::connect`].
    pub fn connect(config: impl TryInto<Config, Error: Into<Error>>) -> Result<Self> {
        let driver = driver()?;
        let client = driver.block_on(crate::Client::connect(config))?;
        Ok(Self(client.driven_by(driver)))
    }

    /// See [`crate::Client::lock`].
    pub fn lock(&self, name: impl AsRef<[u8]>) -> Lock<Guard> {
        self.0.lock(name).cast()
    }

    /// See [`crate::Client::lock_all`].
    pub fn lock_all(&self, names: impl IntoIterator<Item: AsRef<[u8]>>) -> Lock<GuardSet> {
        self.0.lock_all(names).cast()
    }

    /// See [`crate::Client::ready`].
    pub fn ready(&self) -> Result<()> {
        block_on(&self.0, self.0.ready())
    }

    /// See [`crate::Client::status`].
    pub fn status(&self, name: impl AsRef<[u8]>) -> Result<Status> {
        block_on(&self.0, self.0.status(name))
    }

    /// See [`crate::Client::list`].
    pub fn list(&self, pattern: impl AsRef<[u8]>) -> Result<Vec<Status>> {
        block_on(&self.0, self.0.list(pattern))
    }

    /// See [`crate::Client::holds`].
    pub fn holds(&self, name: impl AsRef<[u8]>, token: Token) -> Result<bool> {
        block_on(&self.0, self.0.holds(name, token))
    }

    /// See [`crate::Client::break_lock`].
    pub fn break_lock(
        &self,
        name: impl AsRef<[u8]>,
        value: Option<&[u8]>,
    ) -> Result<Option<Status>> {
        block_on(&self.0, self.0.break_lock(name, value))
    }

    /// See [`crate::Client::resize`].
    pub fn resize(&self, name: impl AsRef<[u8]>, limit: u32) -> Result<bool> {
        block_on(&self.0, self.0.resize(name, limit))
    }
}
