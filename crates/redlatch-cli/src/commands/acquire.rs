//! `redlatch acquire`: takes a lock and leaves it to whoever has the token.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use redlatch::internal::parse_duration;
use redlatch::{Guard, Lock};

use crate::backend::Backend;
use crate::exit::Outcome;
use crate::job::signals::Signals;
use crate::output::print;
use crate::request::Request;

#[derive(clap::Args)]
pub struct Acquire {
    /// The lock
    name: OsString,

    /// How long the lease lasts; nothing renews it but `extend`
    #[arg(long, value_name = "DUR", value_parser = parse_duration, allow_hyphen_values = true)]
    ttl: Duration,

    #[command(flatten)]
    request: Request,
}

impl Acquire {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        let client = backend.connect().await?;
        let lock = client.lock(self.name.as_bytes()).ttl(self.ttl).renew(false);
        let taking = self.request.take(&client, lock, Lock::<Guard>::acquire);
        let guard = Signals::ending()?.unless_ended(taking).await?;
        // If the token cannot be written, nobody could release the lock, so the guard does.
        print(guard.token())?;
        guard.detach()?;
        Ok(())
    }
}
