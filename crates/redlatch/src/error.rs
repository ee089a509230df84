//! The outcomes other than success. Each has a variant of its own, and none holds a secret.

use std::fmt;
use std::time::Duration;

/// The result of a Redlatch call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call did not succeed.
///
/// Names and labels in these fields have their control characters escaped, so an error is safe to
/// print.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The caller's input cannot be used. Nothing changed.
    #[error("{0}")]
    Invalid(String),

    /// Someone else has the lock, and the wait, if any, ran out.
    #[error("lock \"{name}\" is held by {holder}")]
    Busy {
        /// The lock's name.
        name: String,
        /// Who had it when last asked, in words.
        holder: String,
    },

    /// The lease ended before its holder released it. Someone else may have had the lock since.
    #[error("the lease on \"{name}\" was lost: {reason}")]
    Lost {
        /// The lock's name.
        name: String,
        /// What ended the lease.
        reason: Loss,
    },

    /// The server may have forgotten live locks, and grants none until its grace period is over.
    #[error(
        "{server} is recovering from {cause} and grants no lock for {left:.1?} more, so that \
         earlier leases can run out (in development, add grace=0 to the URL)"
    )]
    Recovering {
        /// The server's address.
        server: String,
        /// What may have made it forget.
        cause: Cause,
        /// What is left of the grace period.
        left: Duration,
    },

    /// The server could not be reached or could not serve the call in time. The call had no
    /// effect, or the client undoes it.
    #[error("{server} is unavailable: {reason}")]
    Unavailable {
        /// The server's address.
        server: String,
        /// The last failure.
        reason: String,
    },

    /// The call was sent and no answer came: it may or may not have taken effect.
    #[error(
        "{server} did not answer, so the call may or may not have taken effect: {reason}{}",
        ask_again(id.as_deref())
    )]
    Unknown {
        /// The server's address.
        server: String,
        /// The last failure.
        reason: String,
        /// For a change to a sale or ledger, the id with which repeating it settles the matter.
        id: Option<Vec<u8>>,
    },

    /// The server or its settings rule the call out, and trying again will not help: a wrong
    /// password, an untrusted certificate, a missing ACL right, no memory left, a damaged file.
    #[error("{server} refused: {reason}")]
    Refused {
        /// The server's address.
        server: String,
        /// What is wrong, and how to mend it.
        reason: String,
    },

    /// There is no such sale, reservation, ledger or account. Nothing changed.
    #[error("there is no {0}")]
    NotFound(String),

    /// A user's script did not compile, or ended with an error.
    #[error("script \"{name}\" failed{}: {message}", at_line(*line))]
    Script {
        /// The script's name.
        name: String,
        /// The line of its source, if the error was raised on one.
        line: Option<u32>,
        /// What went wrong.
        message: String,
    },
}

fn ask_again(id: Option<&[u8]>) -> String {
    let advice = |id| format!("; to find out, repeat it with the id \"{}\"", printable(id));
    id.map(advice).unwrap_or_default()
}

fn at_line(line: Option<u32>) -> String {
    line.map(|line| format!(" at line {line}")).unwrap_or_default()
}

/// What ended a lease.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// Its time ran out before a renewal was confirmed.
    Expired,
    /// It was held for its `max_hold`.
    MaxHold,
    /// The server no longer lists it: it was broken, deleted, or released elsewhere.
    Removed,
    /// Its guard released or detached it.
    Released,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Expired => "its time ran out before it could be renewed",
            Self::MaxHold => "it reached its maximum hold time",
            Self::Removed => "the server no longer lists this holder",
            Self::Released => "it was already released",
        })
    }
}

/// What may have made a server forget live locks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The server started recently.
    Restart,
    /// A replica was promoted.
    Promotion,
    /// The server evicted keys.
    Eviction,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Restart => "a restart",
            Self::Promotion => "a failover",
            Self::Eviction => "evicting keys (maxmemory-policy noeviction prevents this)",
        })
    }
}

/// Users' bytes as text that cannot move a terminal's cursor or end a log line.
///
/// Control characters, quotes, backslashes and bytes that are not UTF-8 are escaped as in Rust.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.extend(chunk.valid().escape_debug());
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text.replace("\\'", "'")
}
