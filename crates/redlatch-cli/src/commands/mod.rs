//! The subcommands, a file each.

mod acquire;
mod bench;
mod break_lock;
mod demo;
mod doctor;
mod eval;
mod exporter;
mod extend;
mod ledger;
mod list;
mod manual;
mod release;
mod run;
mod sale;
mod slowlog;
mod status;
mod top;

use crate::backend::Backend;
use crate::exit::Outcome;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a command while holding a lock
    Run(run::Run),
    /// Show who holds a lock, for how long, and how many wait
    Status(status::Status),
    /// List the locks that are held
    List(list::List),
    /// Take a lock, leave it held, and print its token
    Acquire(acquire::Acquire),
    /// Give a token's lease a new time to live
    Extend(extend::Extend),
    /// Release the lock that a token holds
    Release(release::Release),
    /// Take a lock from its holders and hand it to the next waiter
    Break(break_lock::Break),
    /// Run a Lua script, if you like all-or-nothing
    Eval(eval::Eval),
    /// Sell a limited stock to a crowd
    Sale(sale::Sale),
    /// Keep balances and move amounts between them
    Ledger(ledger::Ledger),
    /// Watch a crowd race for a small stock; it needs no server
    Demo(demo::Demo),
    /// Check whether the server is fit for locks, and say how to mend it
    Doctor(doctor::Doctor),
    /// Watch holders, queues and rates, live
    Top(top::Top),
    /// Show the script calls that held a server up
    Slowlog(slowlog::Slowlog),
    /// Serve Prometheus metrics about the servers and their locks
    Exporter(exporter::Exporter),
    /// Measure how fast locks are on this backend; it puts the server under load
    Bench(bench::Bench),
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Print the man page
    Man(manual::Man),
}

impl Command {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        match self {
            Self::Run(command) => command.execute(backend).await,
            Self::Status(command) => command.execute(backend).await,
            Self::List(command) => command.execute(backend).await,
            Self::Acquire(command) => command.execute(backend).await,
            Self::Extend(command) => command.execute(backend).await,
            Self::Release(command) => command.execute(backend).await,
            Self::Break(command) => command.execute(backend).await,
            Self::Eval(command) => command.execute(backend).await,
            Self::Sale(command) => command.execute(backend).await,
            Self::Ledger(command) => command.execute(backend).await,
            Self::Demo(command) => command.execute(backend).await,
            Self::Doctor(command) => command.execute(backend).await,
            Self::Top(command) => command.execute(backend).await,
            Self::Slowlog(command) => command.execute(backend).await,
            Self::Exporter(command) => command.execute(backend).await,
            Self::Bench(command) => command.execute(backend).await,
            Self::Completions(command) => command.execute(),
            Self::Man(command) => command.execute(),
        }
    }
}
