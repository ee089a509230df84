//! `redlatch list`: a line for each lock that is held.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use crate::backend::Backend;
use crate::exit::Outcome;
use crate::output::{print, print_json};
use crate::view;

#[derive(clap::Args)]
pub struct List {
    /// The names to show, as a glob with *, ? and [a-z]
    #[arg(default_value = "*")]
    pattern: OsString,

    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

impl List {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        let locks = backend.connect().await?.list(self.pattern.as_bytes()).await?;
        if self.json {
            return print_json(&locks.iter().map(view::json).collect());
        }
        if locks.is_empty() {
            return Ok(());
        }
        let heading = ["NAME", "STATE", "LEFT", "WAITERS", "HOLDER"];
        print(view::table(heading, locks.iter().map(view::row)).join("\n"))
    }
}
