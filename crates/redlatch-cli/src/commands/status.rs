//! `redlatch status`: one lock in full.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use redlatch::State;
use redlatch::internal::printable;

use crate::backend::Backend;
use crate::exit::Outcome;
use crate::output::{print, print_json};
use crate::view;

#[derive(clap::Args)]
pub struct Status {
    /// The lock
    name: OsString,

    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        let status = backend.connect().await?.status(self.name.as_bytes()).await?;
        if self.json {
            return print_json(&view::json(&status));
        }
        let mut lines = vec![("lock", printable(&status.name)), ("state", view::state(&status))];
        if status.state != State::Free {
            lines.push(("time left", status.remaining.map_or("no expiry".into(), view::time)));
        }
        for holder in &status.holders {
            lines.push(("holder", format!("{}, fence {}", view::holder(holder), holder.fence)));
        }
        if let unlisted @ 1.. = status.holder_count.saturating_sub(status.holders.len() as u64) {
            lines.push(("holder", format!("{unlisted} more")));
        }
        lines.push((
            "waiters",
            match status.waiters {
                0 => "0".into(),
                count => format!("{count}, the first for {}", view::time(status.longest_wait)),
            },
        ));
        let lines: Vec<_> = lines.iter().map(|(key, value)| format!("{key:<10} {value}")).collect();
        print(lines.join("\n"))
    }
}
