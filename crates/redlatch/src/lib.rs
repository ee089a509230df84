//! Distributed locks and atomic operations on Redis and Valkey.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> redlatch::Result<()> {
//! let client = redlatch::Client::connect("memory:").await?; // or redis://HOST:PORT
//!
//! let guard = client.lock("order:payment:123").acquire().await?;
//! println!("working under fence {}", guard.fence());
//! guard.release().await?; // an error if the lease was lost; dropping releases too
//! # Ok(()) }
//! ```
//!
//! Start from [`Client`], or from [`blocking::Client`] in code that has no async runtime. Work that
//! needs no lock is in [`script`], [`sale`] and [`ledger`].
//!
//! The cargo features `local` (for `local:` and `memory:`) and `tls` are on by default.

#![warn(missing_docs)]

mod backend;
pub mod blocking;
mod client;
mod config;
mod error;
mod host;
#[cfg(feature = "internal")]
mod inspect;
#[cfg(feature = "internal")]
#[doc(hidden)]
pub mod internal;
mod keys;
pub mod ledger;
mod lock;
pub mod metrics;
pub mod sale;
pub mod script;
#[cfg(all(test, feature = "local"))]
mod sim;
mod store;

pub use client::Client;
pub use config::{Accept, Config};
pub use error::{Cause, Error, Loss, Result};
pub use lock::{Fence, Guard, GuardSet, Holder, Lease, Lock, Mode, Owner, State, Status, Token};
pub use script::Script;
pub use store::{MAX_AMOUNT, Page};

/// The examples in the manual are compiled, and run where they have a `main`.
#[cfg(all(doctest, feature = "local"))]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../../../README.zh-CN.md")]
    struct ChineseReadme;
    #[doc = include_str!("../../../docs/getting-started.md")]
    struct GettingStarted;
    #[doc = include_str!("../../../docs/locks.md")]
    struct Locks;
    #[doc = include_str!("../../../docs/sales.md")]
    struct Sales;
    #[doc = include_str!("../../../docs/ledgers.md")]
    struct Ledgers;
    #[doc = include_str!("../../../docs/practice.md")]
    struct Practice;
}
