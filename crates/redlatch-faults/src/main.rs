//! The fault suite: real servers are broken again and again under client processes, and the history
//! of what those saw is checked.
//!
//! A workload is a set of tasks in `client`, a variant of `history::Event` and a rule in `check`.

mod check;
mod client;
mod crowd;
mod deployments;
mod history;
mod run;
mod soak;
mod trade;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(about)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Inject faults and check the history. Exits 1 if a promise was broken.
    Run(run::Options),
    /// Check a saved history again.
    Check { file: PathBuf },
    #[command(hide = true)]
    Client {
        number: usize,
        url: String,
        seed: u64,
        #[arg(value_enum)]
        load: client::Load,
    },
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Run(options) => run::run(&options),
        Command::Check { file } => history::load(&file)
            .map(|history| check::report(&[(file.display().to_string(), history)])),
        Command::Client { number, url, seed, load } => {
            client::run(number, &url, seed, load).map(|()| true)
        }
    };
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("redlatch-faults: {error}");
            ExitCode::from(2)
        }
    }
}
