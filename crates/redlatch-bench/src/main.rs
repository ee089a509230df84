//! Side-by-side benchmarks of Redlatch and its peers, on servers that it starts itself.
//!
//! Sides take turns within each round, so that a noisy moment falls on all of them alike, and the
//! tables show the median of the rounds.

mod atomic;
mod charts;
mod command;
mod harness;
mod lock;
mod matrix;
mod operations;
mod outage;
mod php;
mod server;
mod targets;

use clap::Parser;
use clap::builder::PossibleValuesParser;

use self::harness::Bench;

type Scenario = (&'static str, fn(&Bench));

/// The first two read this process's memory.
const SCENARIOS: &[Scenario] = &[
    ("held", lock::held::run),
    ("outage", outage::run),
    ("many", lock::uncontended::many_tasks),
    ("one", lock::uncontended::one_task),
    ("contended", lock::contended::run),
    ("takeover", lock::takeover::run),
    ("permits", lock::permits::rate),
    ("crowds", lock::permits::crowds),
    ("replica", lock::deployments::replica),
    ("cluster", lock::deployments::cluster),
    ("redlock", lock::deployments::redlock),
    ("local", lock::local::run),
    ("sale", atomic::rates::sale),
    ("transfer", atomic::rates::transfer),
    ("rollback", atomic::rates::rollback),
    ("latency", atomic::latency::published),
    ("ceiling", atomic::latency::ceiling),
    ("growth", atomic::growth::run),
    ("metrics", operations::metrics),
    ("scan", operations::scan),
    ("command", command::run),
    ("php", php::locks),
    ("fpm", php::memory),
    ("matrix", matrix::run),
];

/// Benchmarks Redlatch beside its peers
#[derive(Parser)]
struct Options {
    /// What to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(SCENARIOS.iter().map(|scenario| scenario.0)))]
    scenarios: Vec<String>,
    /// The length of one side's turn; a cell of the matrix gets an eighth of it
    #[arg(long, default_value = "2s", value_parser = redlatch::internal::parse_duration)]
    time: std::time::Duration,
    /// The turns that each side gets
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// URL settings for Redlatch, such as grace=0 [default: none]
    #[arg(long, default_value = "", hide_default_value = true)]
    settings: String,
    /// Time only the cells of the matrix whose "BACKEND / FEATURE / INTERFACE" has this text
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Draw the charts in this directory
    #[arg(long, value_name = "DIR")]
    charts: Option<std::path::PathBuf>,
    /// Acts as the other process of the `local` scenario, on this file
    #[arg(long, hide = true)]
    partner: Option<std::path::PathBuf>,
    /// Acts as one turn of the `metrics` scenario: RECORDER TASKS URL
    #[arg(long, hide = true, num_args = 3)]
    metered: Vec<String>,
}

fn main() {
    let options = Options::parse();
    if let Some(file) = &options.partner {
        return lock::local::partner(file);
    }
    let bench = Bench::new(&options);
    if let [recorder, tasks, url] = &options.metered[..] {
        return operations::metered_turn(&bench, recorder, tasks.parse().unwrap(), url);
    }
    for (name, run) in SCENARIOS {
        if options.scenarios.is_empty() || options.scenarios.iter().any(|wanted| wanted == name) {
            run(&bench);
        }
    }
    targets::rank(&bench);
}
