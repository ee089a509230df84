//! `redlatch list`: a line for each lock that is held.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use redlatch::{Status, printable};
use unicode_width::UnicodeWidthStr;

use crate::backend::Backend;
use crate::exit::Outcome;
use crate::output::{print, print_json};
use crate::view;

/// A longer cell pushes the rest of its own row along, instead of widening every row.
const WIDEST_COLUMN: usize = 48;

type Row = [String; 5];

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
        let heading = ["NAME", "STATE", "LEFT", "WAITERS", "HOLDER"].map(String::from);
        let rows: Vec<Row> = [heading].into_iter().chain(locks.iter().map(row)).collect();
        print(table(&rows))
    }
}

fn row(lock: &Status) -> Row {
    let left = lock.remaining.map_or("-".into(), view::time);
    [printable(&lock.name), view::state(lock), left, lock.waiters.to_string(), view::holders(lock)]
}

fn table(rows: &[Row]) -> String {
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: [usize; 5] = std::array::from_fn(|column| widest(column).min(WIDEST_COLUMN));
    let line = |row: &Row| {
        let pad = |(cell, width): (&String, usize)| {
            format!("{cell}{:1$}  ", "", width.saturating_sub(cell.width()))
        };
        row.iter().zip(widths).map(pad).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
