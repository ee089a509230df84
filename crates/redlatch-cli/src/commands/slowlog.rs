//! `redlatch slowlog`: the script calls that held a server up.

use std::cmp::Reverse;

use redlatch::internal::inspect::{Inspector, SlowCall};
use redlatch::internal::printable;
use serde_json::json;

use crate::backend::Backend;
use crate::exit::{Exit, Outcome, UNAVAILABLE};
use crate::output::{print, print_json, say};
use crate::view;

#[derive(clap::Args)]
pub struct Slowlog {
    /// The most calls to show, latest first
    #[arg(short = 'n', long, default_value_t = 25)]
    count: usize,

    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

impl Slowlog {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        let (nodes, unlisted) = Inspector::new(backend.config()?)?.nodes().await;
        if nodes.is_empty() {
            return Err(
                unlisted.map_or(Exit::usage("the embedded engine has no slow log"), Exit::from)
            );
        }
        let (mut calls, mut problems) = (Vec::new(), Vec::from_iter(&unlisted));
        for node in &nodes {
            match &node.slow_calls {
                Ok(found) => calls.extend(found.iter().map(|call| (&*node.address, call))),
                Err(problem) => problems.push(problem),
            }
        }
        calls.sort_by_key(|(_, call)| Reverse((call.time, call.id)));
        calls.truncate(self.count);
        if self.json {
            print_json(&calls.iter().map(json).collect())?;
        } else if !calls.is_empty() {
            let heading = ["TIME", "TOOK", "SERVER", "CLIENT", "SCRIPT", "KEYS"];
            print(view::table(heading, calls.iter().map(row)).join("\n"))?;
        }
        problems.iter().for_each(say);
        if problems.is_empty() { Ok(()) } else { Err(Exit::Status(UNAVAILABLE)) }
    }
}

fn time(call: &SlowCall) -> String {
    humantime::format_rfc3339_seconds(call.time).to_string()
}

fn json(&(server, call): &(&str, &SlowCall)) -> serde_json::Value {
    let keys: Vec<_> = call.keys.iter().map(|key| String::from_utf8_lossy(key)).collect();
    json!({
        "time": time(call),
        "took_us": call.duration.as_micros() as u64,
        "server": server,
        "client": call.client,
        "script": call.script,
        "key_count": call.key_count,
        "keys": keys,
    })
}

fn row(&(server, call): &(&str, &SlowCall)) -> [String; 6] {
    // A lock's own key says more than the side keys around it.
    let keys = || call.keys.iter().map(|key| printable(key));
    let key = keys().find(|key| !key.contains("redlatch:{")).or_else(|| keys().next());
    let keys = match (key.unwrap_or("-".into()), call.key_count) {
        (key, 0 | 1) => key,
        (key, count) => format!("{key} and {} more", count - 1),
    };
    let took = format!("{:.1?}", call.duration);
    [time(call), took, server.into(), call.client.clone(), call.script.clone(), keys]
}
