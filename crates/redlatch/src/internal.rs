//! What the `redlatch` command and the PHP extension need beyond the library's API.
//!
//! They are built against one exact version, so anything here may change in any release.

use std::path::Path;

pub use crate::blocking::pending::{Pending, begin_acquire, begin_acquire_all, begin_ready};
use crate::config::Target;
pub use crate::config::duration::parse_duration;
pub use crate::error::printable;
use crate::ledger::Ledger;
use crate::lock::Mode;
use crate::{Config, Error, Lock, Loss, Result, State, blocking, keys};

/// What `doctor`, `exporter`, `slowlog`, `top` and `bench` are built on.
pub mod inspect {
    pub use crate::inspect::*;
}

/// The file of a `local:` backend.
pub fn local_path(config: &Config) -> Option<&Path> {
    if let Target::Local(path) = &config.target { Some(path) } else { None }
}

/// Whether this is `memory:`, which no other process shares.
pub fn is_memory(config: &Config) -> bool {
    config.target == Target::Memory
}

/// How far below zero `account` may go.
///
/// # Errors
///
/// As for [`Ledger::balance`], but a missing account has 0.
pub async fn overdraft(ledger: &Ledger, account: &[u8]) -> Result<i64> {
    ledger.overdraft(account).await
}

/// Promises that every child of this process runs another program before it does anything else, so
/// that a `local:` file need not be closed around a fork.
pub fn promise_that_forks_exec() {
    #[cfg(feature = "local")]
    crate::backend::local::keep_files_across_forks();
}

/// Resumes the exclusive lease that has this label, for callers that know a holder by a name of
/// their own and not by its token. `request` gives its other settings.
///
/// # Errors
///
/// [`Error::Lost`] if no such lease holds the lock; [`Error::Invalid`] for an empty label.
pub fn resume_labelled(
    client: &blocking::Client,
    name: &[u8],
    label: &[u8],
    request: impl FnOnce(Lock<blocking::Guard>) -> Lock<blocking::Guard>,
) -> Result<blocking::Guard> {
    keys::check_name("a label", label)?;
    let status = client.status(name)?;
    match status.holders.first() {
        Some(holder) if status.state == State::Held(Mode::Exclusive) && holder.label == label => {
            request(client.lock(name)).label(label).resume(holder.token)
        }
        _ => Err(Error::Lost { name: printable(name), reason: Loss::Removed }),
    }
}
