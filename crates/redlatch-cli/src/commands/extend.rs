//! `redlatch extend`: makes a token's lease end at a new time.

use std::time::Duration;

use redlatch::internal::parse_duration;

use super::release::Detached;
use crate::backend::Backend;
use crate::exit::Outcome;

#[derive(clap::Args)]
pub struct Extend {
    #[command(flatten)]
    lease: Detached,

    /// How long the lease lasts from now, which may be less than it had left
    #[arg(long, value_name = "DUR", value_parser = parse_duration, allow_hyphen_values = true)]
    ttl: Duration,
}

impl Extend {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        let guard = self.lease.resume(backend, |lock| lock.ttl(self.ttl)).await?;
        let extended = guard.extend(self.ttl).await;
        // Also after a failure, since dropping the guard would release the lock.
        guard.detach()?;
        Ok(extended?)
    }
}
