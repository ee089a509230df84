//! Which backend to use and how. One URL says it all; the methods offer the same settings.
//!
//! No error or `Debug` output from here holds a password.

pub(crate) mod duration;
mod target;
mod url;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use self::target::{Address, Login, Target};
use crate::error::{Error, Result};
use crate::keys::{self, Keys};

/// A backend and its settings, parsed from a URL.
///
/// ```
/// use std::time::Duration;
///
/// let config = "redis://127.0.0.1:6379/2?prefix=shop:"
///     .parse::<redlatch::Config>()?
///     .timeout(Duration::from_secs(1));
/// # Ok::<(), redlatch::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Config {
    pub(crate) target: Target,
    pub(crate) tls: bool,
    pub(crate) db: i64,
    pub(crate) login: Login,
    pub(crate) sentinel_login: Login,
    pub(crate) keys: Keys,
    pub(crate) timeout: Duration,
    pub(crate) grace: Duration,
    pub(crate) slow_wait: Duration,
    pub(crate) replicas: Option<u32>,
    pub(crate) accept_eviction: bool,
    pub(crate) accept_data_loss: bool,
    pub(crate) tls_ca: Option<PathBuf>,
    pub(crate) tls_cert: Option<PathBuf>,
    pub(crate) tls_key: Option<PathBuf>,
}

/// A risk that Redlatch refuses to run unless it is accepted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Accept {
    /// Go on granting locks while the server evicts keys. An evicted lock can get a second holder.
    Eviction,
    /// Create sales and ledgers on a server that may lose them.
    DataLoss,
}

impl Config {
    fn new(target: Target) -> Self {
        Self {
            target,
            tls: false,
            db: 0,
            login: Login::default(),
            sentinel_login: Login::default(),
            keys: Keys::new(b""),
            timeout: Duration::from_secs(3),
            grace: Duration::from_secs(10),
            slow_wait: Duration::from_millis(500),
            replicas: None,
            accept_eviction: false,
            accept_data_loss: false,
            tls_ca: None,
            tls_cert: None,
            tls_key: None,
        }
    }

    /// The embedded engine on the file at `path`: `local:PATH` without the escaping.
    pub fn local(path: impl Into<PathBuf>) -> Self {
        Self::new(Target::Local(path.into()))
    }

    /// Puts `prefix` before every key and channel. The default is none.
    #[must_use]
    pub fn prefix(mut self, prefix: impl AsRef<[u8]>) -> Self {
        self.keys = Keys::new(prefix.as_ref());
        self
    }

    /// The longest that one call may take, retries included; 3 s by default. A request that has no
    /// answer after a third of it is sent again.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How long a server grants nothing after a restart, a failover or an eviction; 10 s by
    /// default. All clients of a name must agree on it. Zero turns these checks off.
    #[must_use]
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// How long a wait for a lock may last before it is counted as slow, and a `tracing` warning
    /// names the holder; 500 ms by default. Zero turns that off.
    #[must_use]
    pub fn slow_wait(mut self, slow_wait: Duration) -> Self {
        self.slow_wait = slow_wait;
        self
    }

    /// Counts a write only once exactly this many replicas have it. By default Redlatch waits for
    /// every replica it knows of, and on a shortfall asks whether the server is still the primary.
    #[must_use]
    pub fn replicas(mut self, replicas: u32) -> Self {
        self.replicas = Some(replicas);
        self
    }

    /// Accepts a risk. Call it once for each.
    #[must_use]
    pub fn accept(mut self, risk: Accept) -> Self {
        match risk {
            Accept::Eviction => self.accept_eviction = true,
            Accept::DataLoss => self.accept_data_loss = true,
        }
        self
    }

    /// The ACL user.
    #[must_use]
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.login.user = Some(user.into());
        self
    }

    /// The password of the data servers.
    #[must_use]
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.login.password = Some(password.into());
        self
    }

    /// The ACL user of the sentinels.
    #[must_use]
    pub fn sentinel_user(mut self, user: impl Into<String>) -> Self {
        self.sentinel_login.user = Some(user.into());
        self
    }

    /// The password of the sentinels. The data servers' password is never sent to them.
    #[must_use]
    pub fn sentinel_password(mut self, password: impl Into<String>) -> Self {
        self.sentinel_login.password = Some(password.into());
        self
    }

    /// Trusts the certificate authorities in this PEM file, in place of the system's.
    #[must_use]
    pub fn tls_ca(mut self, path: impl Into<PathBuf>) -> Self {
        self.tls_ca = Some(path.into());
        self
    }

    /// Presents this client certificate and its private key, both PEM files.
    #[must_use]
    pub fn tls_client(mut self, cert: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.tls_cert = Some(cert.into());
        self.tls_key = Some(key.into());
        self
    }

    /// How long one attempt waits for its answer.
    pub(crate) fn patience(&self) -> Duration {
        self.timeout / 3
    }

    /// Refuses settings that are out of range or contradict each other.
    pub(crate) fn check(&self) -> Result<()> {
        const DAY: Duration = Duration::from_secs(86_400);
        let prefix = self.keys.prefix();
        let has_tls_files = self.tls_ca.is_some() || self.tls_cert.is_some();
        let has_sentinels = matches!(self.target, Target::Sentinel { .. });
        let problem = if !(Duration::from_millis(10)..=DAY).contains(&self.timeout) {
            "timeout must be between 10 ms and 1 day"
        } else if !self.grace.is_zero() && !(Duration::from_millis(100)..=DAY).contains(&self.grace)
        {
            "grace must be 0, or between 100 ms and 1 day"
        } else if prefix.len() > keys::MAX_NAME {
            "the prefix must be at most 1024 bytes long"
        } else if prefix.contains(&b'{') && keys::hash_tag(prefix).is_none() {
            "the first { in a prefix must open a whole hash tag, such as {shop}"
        } else if self.tls_cert.is_some() != self.tls_key.is_some() {
            "tls_cert and tls_key must be given together"
        } else if has_tls_files && !self.tls {
            "TLS files are set, but the URL's scheme has no TLS; use its TLS form, such as rediss://"
        } else if self.sentinel_login != Login::default() && !has_sentinels {
            "sentinel_user and sentinel_password need a redis+sentinel:// URL"
        } else if self.login.user.is_some() && self.login.password.is_none() {
            "the URL has a user but no password; write USER:PASSWORD@, or :PASSWORD@ for the default user"
        } else {
            return Ok(());
        };
        Err(Error::Invalid(problem.into()))
    }
}

impl TryFrom<&str> for Config {
    type Error = Error;

    fn try_from(url: &str) -> Result<Self> {
        url.parse()
    }
}

impl TryFrom<&String> for Config {
    type Error = Error;

    fn try_from(url: &String) -> Result<Self> {
        url.parse()
    }
}

impl TryFrom<String> for Config {
    type Error = Error;

    fn try_from(url: String) -> Result<Self> {
        url.parse()
    }
}

/// Lets a [`Config`] stand wherever a URL can.
impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}
