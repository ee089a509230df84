//! `redlatch bench`: how fast locks are on the user's own backend.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hdrhistogram::Histogram;
use redlatch::internal::inspect::Scratch;
use redlatch::{Client, Config, Error};
use serde_json::json;

use crate::backend::Backend;
use crate::exit::{Exit, Outcome};
use crate::job::signals::Signals;
use crate::output::{print, print_json, say};
use crate::view;

/// The callers that want one name.
const RIVALS: u32 = 8;
/// How long past its end a run waits for the calls under way.
const OVERTIME: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Bench {
    /// How long to measure, over all three runs; from 100ms to 10m
    #[arg(long, value_name = "DUR", default_value = "6s", value_parser = redlatch::internal::parse_duration)]
    time: Duration,

    /// The callers at once in the run that measures throughput
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    tasks: u32,

    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

struct Run {
    names: &'static str,
    tasks: u32,
    per_second: f64,
    /// Of one lock and unlock, in microseconds.
    latency: Histogram<u64>,
}

impl Bench {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        if !(Duration::from_millis(100)..=Duration::from_secs(600)).contains(&self.time) {
            return Err(Exit::usage("--time must be from 100ms to 10m"));
        }
        let (scratch, mut signals) = (Scratch::new(backend.config()?), Signals::ending()?);
        let config: Config = scratch.config();
        let client = signals.unless_ended(async { Ok(Client::connect(config).await?) }).await?;
        let runs = signals.unless_ended(self.measure(&client)).await;
        // Dropping it blocks until its releases are done, and some of them need this thread.
        let _ = tokio::task::spawn_blocking(|| drop(client)).await;
        let cleared = scratch.clear().await;
        let runs = runs?;
        if self.json {
            print_json(&runs.iter().map(Run::json).collect())?;
        } else {
            let heading = ["NAMES", "TASKS", "LOCKS/S", "MEDIAN", "99%", "WORST"];
            print(view::table(heading, runs.iter().map(Run::row)).join("\n"))?;
        }
        Ok(cleared?)
    }

    async fn measure(&self, client: &Client) -> Outcome<Vec<Run>> {
        match client.lock("first").try_acquire().await {
            Err(recovering @ Error::Recovering { .. }) => say(recovering),
            first => drop(first?),
        }
        client.ready().await?;
        let mut runs = Vec::new();
        for (names, tasks) in [("distinct", 1), ("distinct", self.tasks), ("one", RIVALS)] {
            runs.push(Run::measure(client, names, tasks, self.time / 3).await?);
        }
        Ok(runs)
    }
}

impl Run {
    async fn measure(
        client: &Client,
        names: &'static str,
        tasks: u32,
        time: Duration,
    ) -> Outcome<Self> {
        let latency = RefCell::new(Histogram::<u64>::new(3).expect("3 digits are in its range"));
        let started = Instant::now();
        let task = async |task: u32| {
            for turn in 0u64.. {
                let name = if names == "one" { "one".into() } else { format!("{task}:{turn}") };
                let asked = Instant::now();
                let wait = (time + OVERTIME).saturating_sub(asked - started);
                client.lock(name).wait(wait).acquire().await?.release().await?;
                // It grows as needed.
                let _ = latency.borrow_mut().record(asked.elapsed().as_micros() as u64);
                if started.elapsed() >= time {
                    break;
                }
                // The embedded engine never makes a caller wait, and a signal must be seen.
                tokio::task::coop::consume_budget().await;
            }
            Ok::<(), Error>(())
        };
        let mut running: FuturesUnordered<_> = (0..tasks).map(task).collect();
        while running.next().await.transpose()?.is_some() {}
        drop(running);
        let latency = latency.into_inner();
        let per_second = latency.len() as f64 / started.elapsed().as_secs_f64();
        Ok(Self { names, tasks, per_second, latency })
    }

    /// The median, the 99th percentile and the worst.
    fn micros(&self) -> [u64; 3] {
        [0.5, 0.99, 1.0].map(|share| self.latency.value_at_quantile(share))
    }

    fn row(&self) -> [String; 6] {
        let [median, most, worst] = self.micros().map(|it| format!("{:.2}ms", it as f64 / 1e3));
        let rate = format!("{:.0}", self.per_second);
        [self.names.into(), self.tasks.to_string(), rate, median, most, worst]
    }

    fn json(&self) -> serde_json::Value {
        let [median, most, worst] = self.micros();
        json!({
            "names": self.names,
            "tasks": self.tasks,
            "locks": self.latency.len(),
            "per_second": self.per_second.round(),
            "median_us": median,
            "p99_us": most,
            "worst_us": worst,
        })
    }
}
