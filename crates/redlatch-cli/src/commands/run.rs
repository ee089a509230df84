//! `redlatch run`: takes the locks, supervises the job, and releases them when all of it is gone.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use redlatch::internal::{parse_duration, printable, promise_that_forks_exec};
use redlatch::{Client, Error, GuardSet, Lease, Lock, Loss};

use crate::backend::Backend;
use crate::exit::{self, CANNOT_RUN, Exit, LOST, NOT_FOUND, Outcome};
use crate::inherited::{Held, Inherited};
use crate::job::signals::Signals;
use crate::job::{Ending, Schedule, Supervisor, Terminal, Watchdog};
use crate::output::say;
use crate::request::Request;

const DEFAULT_TTL: Duration = Duration::from_secs(10);

const DETAILS: &str = "DUR reads like 500ms, 1.5s, 2m, 1h or 3d; a bare number is seconds.

The job gets REDLATCH_NAME, REDLATCH_FENCE and REDLATCH_TOKEN. If the lease cannot be kept, its whole
process group gets TERM, then KILL, and is gone before the lease ends.

Exit status: the job's own (128+N for a signal, 126 or 127 if it cannot be run); 75 busy;
76 lease lost; 69 server unreachable or refused; 2 usage.";

#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub struct Run {
    #[command(flatten)]
    request: Request,

    /// How long the lock stays taken if this host dies; the job may run longer [default: 10s]
    #[arg(long, value_name = "DUR", value_parser = parse_duration, allow_hyphen_values = true)]
    ttl: Option<Duration>,

    /// Keep the lock at least this long, even if the job ends sooner
    #[arg(long, value_name = "DUR", value_parser = parse_duration, allow_hyphen_values = true)]
    min_hold: Option<Duration>,

    /// Stop the job so that it is gone this long after the grant
    #[arg(long, value_name = "DUR", value_parser = parse_duration, allow_hyphen_values = true)]
    max_hold: Option<Duration>,

    /// The time between TERM and KILL, up to a third of --ttl and of --max-hold [default: a fifth]
    #[arg(long, value_name = "DUR", value_parser = parse_duration, allow_hyphen_values = true)]
    kill_after: Option<Duration>,

    /// The lock; several are taken all or none
    #[arg(value_name = "NAME", required = true)]
    names: Vec<OsString>,

    /// The job and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Run {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        let ttl = self.ttl();
        let schedule = Schedule::new(self.max_hold.unwrap_or(ttl).min(ttl), self.kill_after);
        let inherited = Inherited::from_environment();
        // An outer run kills this process just before its own lease ends, so the job must not linger.
        let last_words = if inherited.is_nested() { Duration::ZERO } else { schedule.kill_after };
        // In this order, so that the terminal's helper does not hold the watchdog's socket open.
        let terminal = Terminal::open()?;
        let mut watchdog = Watchdog::start(last_words)?;
        promise_that_forks_exec();
        let client = backend.connect().await?;

        let (mut held, mut missing) = (Vec::new(), Vec::new());
        for name in self.names.iter().map(|name| name.as_bytes()) {
            match inherited.find(&client, name, self.request.mode()).await? {
                Some(outer) => held.push(outer),
                None => missing.push(name),
            }
        }
        if missing.is_empty() {
            // The job takes our place in the outer job's process group, which is already guarded.
            drop((client, watchdog, terminal));
            return Err(self.cannot_run(&self.job(&inherited, &held).exec()));
        }

        let mut signals = Signals::ending()?;
        let taking =
            self.request.take(&client, self.lock(&client, &missing), Lock::<GuardSet>::acquire);
        let guards = signals.unless_ended(taking).await?;
        let (granted, leases) = (Instant::now(), guards.leases());
        held.extend(leases.iter().map(Held::from));

        let remaining = || leases.iter().map(Lease::remaining).min().unwrap_or_default();
        let supervisor = Supervisor {
            watchdog: &mut watchdog,
            signals: &mut signals,
            terminal,
            schedule,
            remaining,
        };
        let ending = supervisor.run(self.job(&inherited, &held), guards.lost()).await?;
        let exit = match ending {
            Ending::OutOfTime => return Err(self.out_of_time(leases, granted, schedule)),
            Ending::TooLate => {
                let why = "too little of its lease was left; raise --ttl or --max-hold";
                return Err(Exit::Failure(LOST, format!("the job was not started: {why}")));
            }
            Ending::Unguarded => {
                Exit::Failure(LOST, "the job was stopped: its watchdog was killed".into())
            }
            Ending::NotStarted(error) => self.cannot_run(&error),
            Ending::Interrupted => Exit::Signal(Signal::SIGINT),
            Ending::Finished(status) => Exit::Status(match status.signal() {
                Some(signal) => exit::signalled(signal),
                None => status.code().unwrap_or_default() as u8,
            }),
        };
        match guards.release().await {
            Ok(()) => {}
            Err(lost @ Error::Lost { .. }) => return Err(lost.into()),
            Err(error) => say(format_args!("the lock may stay taken until its TTL ends: {error}")),
        }
        Err(exit)
    }

    /// The default grows to make room for a long `--kill-after`.
    fn ttl(&self) -> Duration {
        let needed = self.kill_after.unwrap_or_default().saturating_mul(3);
        self.ttl.unwrap_or(DEFAULT_TTL.max(needed))
    }

    fn lock(&self, client: &Client, names: &[&[u8]]) -> Lock<GuardSet> {
        // With its TTL stated, a lease starts with all of it, which the schedule relies on.
        let lock =
            client.lock_all(names).ttl(self.ttl()).min_hold(self.min_hold.unwrap_or_default());
        match self.max_hold {
            Some(time) => lock.max_hold(time),
            None => lock,
        }
    }

    fn job(&self, inherited: &Inherited, held: &[Held]) -> Command {
        let mut job = Command::new(&self.command[0]);
        job.args(&self.command[1..]);
        let lease_of = |name: &OsString| held.iter().find(|held| held.name == name.as_bytes());
        inherited.export(&self.names.iter().filter_map(lease_of).collect::<Vec<_>>(), &mut job);
        job
    }

    fn cannot_run(&self, error: &io::Error) -> Exit {
        let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
        let program = printable(self.command[0].as_bytes());
        let is_there = program.contains('/') && Path::new(&self.command[0]).exists();
        let why = match status {
            NOT_FOUND if is_there => {
                "its interpreter is missing, or its #! line ends in CRLF".into()
            }
            _ => error.to_string(),
        };
        Exit::Failure(status, format!("cannot run \"{program}\": {why}"))
    }

    fn out_of_time(&self, leases: &[Lease], granted: Instant, schedule: Schedule) -> Exit {
        let name = leases.iter().min_by_key(|lease| lease.remaining()).map(Lease::name);
        let name = printable(name.unwrap_or_default());
        let is_overdue =
            |max_hold| granted.elapsed() + schedule.notice() + schedule.tick() >= max_hold;
        let why = match leases.iter().find_map(|lease| lease.check().err()) {
            Some(lost @ Error::Lost { reason: Loss::Removed | Loss::Expired, .. }) => {
                lost.to_string()
            }
            _ if self.max_hold.is_some_and(is_overdue) => {
                format!("\"{name}\" reached its --max-hold")
            }
            _ => format!("the lease on \"{name}\" was not renewed in time"),
        };
        Exit::Failure(LOST, format!("the job was stopped: {why}"))
    }
}
