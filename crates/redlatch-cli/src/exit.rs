//! The exit statuses, and which failure gets which.

use std::io;

use nix::sys::signal::Signal;
use redlatch::Error;

pub const REFUSED: u8 = 1;
pub const USAGE: u8 = 2;
pub const UNAVAILABLE: u8 = 69;
pub const SYSTEM: u8 = 71;
pub const BUSY: u8 = 75;
pub const LOST: u8 = 76;
pub const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;

/// How a subcommand ends, other than by simply succeeding.
#[derive(Debug)]
pub enum Exit {
    /// With this status, after this line on standard error.
    Failure(u8, String),
    /// With this status, in silence.
    Status(u8),
    /// By this signal. A shell tells that from a status, and leaves a loop on Ctrl-C only then.
    Signal(Signal),
}

pub type Outcome<T = ()> = Result<T, Exit>;

impl Exit {
    pub fn usage(message: impl Into<String>) -> Self {
        Self::Failure(USAGE, message.into())
    }
}

/// The status by which a shell reports death by `signal`.
pub fn signalled(signal: i32) -> u8 {
    128 + signal as u8
}

impl From<Error> for Exit {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::NotFound(_) | Error::Script { .. } => REFUSED,
            Error::Invalid(_) => USAGE,
            Error::Busy { .. } => BUSY,
            Error::Lost { .. } => LOST,
            _ => UNAVAILABLE,
        };
        Self::Failure(status, error.to_string())
    }
}

impl From<io::Error> for Exit {
    fn from(error: io::Error) -> Self {
        Self::Failure(SYSTEM, format!("a system call failed: {error}"))
    }
}
