//! `redlatch break`: an operator ends someone else's lease.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use redlatch::internal::printable;

use crate::backend::Backend;
use crate::exit::Outcome;
use crate::output::print;
use crate::view;

#[derive(clap::Args)]
pub struct Break {
    /// The lock
    name: OsString,

    /// Only if its key has exactly this value; another program's key needs it
    #[arg(long, allow_hyphen_values = true)]
    value: Option<OsString>,
}

impl Break {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        let (name, value) = (self.name.as_bytes(), self.value.as_deref().map(OsStrExt::as_bytes));
        let broken = backend.connect().await?.break_lock(name, value).await?;
        let name = printable(name);
        print(match broken {
            Some(was) => format!("broke \"{name}\", which was held by {}", view::holders(&was)),
            None => format!("\"{name}\" was already free"),
        })
    }
}
