//! `redlatch release`: ends the lease that a token holds.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use redlatch::{Guard, Lock, Token};

use crate::backend::Backend;
use crate::exit::Outcome;
use crate::grace::past_grace;

/// Names a lease that another process took.
#[derive(clap::Args)]
pub struct Detached {
    /// The lock
    name: OsString,

    /// What `acquire` printed
    #[arg(long)]
    token: String,
}

impl Detached {
    /// Takes the lease over, with what `settings` adds to the request.
    pub async fn resume(
        &self,
        backend: &Backend,
        settings: impl FnOnce(Lock) -> Lock,
    ) -> Outcome<Guard> {
        // Parsed here, since a usage error would quote it.
        let token: Token = self.token.parse()?;
        let client = backend.connect().await?;
        let lock = settings(client.lock(self.name.as_bytes()).renew(false));
        let resume = async |lock: Lock| lock.resume(token).await;
        Ok(past_grace(&client, lock, Some(Duration::ZERO), resume).await?)
    }
}

#[derive(clap::Args)]
pub struct Release {
    #[command(flatten)]
    lease: Detached,
}

impl Release {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        Ok(self.lease.resume(backend, |lock| lock).await?.release().await?)
    }
}
