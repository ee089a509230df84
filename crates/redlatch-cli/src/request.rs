//! The options that `run` and `acquire` share.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use redlatch::internal::parse_duration;
use redlatch::{Client, Error, Lock, Mode};

use crate::exit::{BUSY, Exit, Outcome};
use crate::grace::past_grace;

#[derive(clap::Args)]
pub struct Request {
    /// Give up at once if the lock is busy
    #[arg(short, long, alias = "nonblock", conflicts_with = "wait")]
    no_wait: bool,

    /// Give up after waiting this long [default: wait for ever]
    #[arg(short, long, value_name = "DUR", value_parser = parse_duration, allow_hyphen_values = true)]
    wait: Option<Duration>,

    /// The exit status for giving up; 0 also silences the message
    #[arg(short = 'E', long, value_name = "CODE", default_value_t = BUSY)]
    conflict_exit_code: u8,

    /// Share the lock with other --shared holders
    #[arg(short, long, conflicts_with = "permits")]
    shared: bool,

    /// Be one of at most N holders at a time
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    permits: Option<u32>,

    /// Text that `status` and waiters show for this holder
    #[arg(long, value_name = "TEXT")]
    label: Option<OsString>,
}

impl Request {
    pub fn mode(&self) -> Mode {
        match self.permits {
            Some(limit) => Mode::Permits { count: 1, limit },
            None if self.shared => Mode::Shared,
            None => Mode::Exclusive,
        }
    }

    /// Applies these options to `lock`, and takes it with `acquire`.
    pub async fn take<G>(
        &self,
        client: &Client,
        lock: Lock<G>,
        acquire: impl AsyncFn(Lock<G>) -> redlatch::Result<G>,
    ) -> Outcome<G> {
        let lock = match self.mode() {
            Mode::Shared => lock.shared(),
            Mode::Permits { count, limit } => lock.permits(count, limit),
            _ => lock,
        };
        let lock = lock.label(self.label.as_deref().unwrap_or_default().as_bytes());
        let wait = if self.no_wait { Some(Duration::ZERO) } else { self.wait };
        past_grace(client, lock, wait, acquire).await.map_err(|error| {
            match (&error, self.conflict_exit_code) {
                (Error::Busy { .. }, 0) => Exit::Status(0),
                (Error::Busy { .. }, status) => Exit::Failure(status, error.to_string()),
                _ => error.into(),
            }
        })
    }
}
