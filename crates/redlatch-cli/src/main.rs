//! The `redlatch` command. It reads arguments and reports outcomes; the library does the locking.

mod backend;
mod books;
mod commands;
mod exit;
mod grace;
mod inherited;
mod job;
mod output;
mod request;
mod view;

use std::process::ExitCode;

use clap::Parser;
use clap::error::ContextKind;

use crate::exit::{Exit, Outcome};

// Loading the unwinder as a shared library would slow every start.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
#[allow(unsafe_code, reason = "it declares nothing")]
unsafe extern "C" {}

const EXIT_STATUSES: &str = "Exit status:
  0    success (for run, any status may also be the job's own)
  1    a sale or ledger said no, there is no such thing, a script failed, or doctor found a failure
  2    bad usage or input
  69   the server is unreachable, or refused
  71   a system call failed on this machine
  75   the lock is busy, or the wait ran out
  76   the lease was lost";

/// Run jobs under distributed locks on Redis and Valkey, or on one machine with no server
#[derive(Parser)]
#[command(name = "redlatch", version, after_help = EXIT_STATUSES)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,

    #[command(flatten)]
    backend: backend::Backend,
}

fn main() -> ExitCode {
    ExitCode::from(match parse().and_then(execute) {
        Ok(()) => 0,
        Err(Exit::Status(status)) => status,
        Err(Exit::Failure(status, message)) => {
            output::say(message);
            status
        }
        Err(Exit::Signal(signal)) => {
            job::signals::take_default(signal, nix::unistd::getpid());
            exit::signalled(signal as i32)
        }
    })
}

fn parse() -> Outcome<Cli> {
    Cli::try_parse().map_err(|error| {
        // A usage error quotes the argument at fault, and a URL may hold a password.
        let quoted = error.context().map(|(_, value)| value.to_string());
        if quoted.into_iter().any(|text| text.contains("://")) {
            return Exit::usage("a URL is in the wrong place; give it with --url, or see --help");
        }
        if error.get(ContextKind::InvalidArg).is_some_and(|it| it.to_string() == "<COMMAND>...") {
            return Exit::usage("put -- before the command, as in: redlatch run NAME -- COMMAND");
        }
        error.exit()
    })
}

fn execute(cli: Cli) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(cli.command.execute(&cli.backend));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
