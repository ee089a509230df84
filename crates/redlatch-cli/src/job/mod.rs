//! Runs a job as a process group that exists only while its lease is valid.
//!
//! Nothing here knows of locks or servers: a lease is a time left and a signal of loss.

#![allow(unsafe_code, reason = "this is the process boundary")]

mod control;
mod helper;
mod schedule;
pub mod signals;
mod terminal;
mod tripwire;
mod watchdog;
mod witness;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use self::control::Control;
pub use self::schedule::Schedule;
use self::schedule::{Deadline, now};
use self::signals::Signals;
pub use self::terminal::Terminal;
pub use self::watchdog::Watchdog;

/// How often to look whether a process group has gone, which no event tells.
const GROUP_POLL: Duration = Duration::from_millis(5);
/// How long the rest of the group may outlast its leader: time for a `tee` to finish writing, or
/// for a daemon to leave the group.
const LINGER: Duration = Duration::from_secs(1);

/// How a job ended.
pub enum Ending {
    /// By itself, or by a signal from elsewhere.
    Finished(ExitStatus),
    /// By Ctrl-C.
    Interrupted,
    /// It was stopped because its lease was ending.
    OutOfTime,
    /// It was not started, because too little of its lease was left.
    TooLate,
    /// It was killed because its watchdog had been.
    Unguarded,
    /// The command could not be run.
    NotStarted(io::Error),
}

/// What one job is run with.
pub struct Supervisor<'a, F> {
    pub watchdog: &'a mut Watchdog,
    pub signals: &'a mut Signals,
    pub terminal: Terminal,
    pub schedule: Schedule,
    /// What is left of the lease.
    pub remaining: F,
}

impl<F: Fn() -> Duration> Supervisor<'_, F> {
    /// Runs `command` until its whole process group is gone. It is stopped once `lost` completes.
    pub async fn run(mut self, command: Command, lost: impl Future) -> io::Result<Ending> {
        // Orphans become our children, so they are reaped even where init does not do it.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_child_subreaper(true)?;
        let mut children = signals::listen(Signal::SIGCHLD)?;
        self.signals.catch(&control::CAUGHT)?;

        let mut deadline = self.schedule.deadline(&self.remaining);
        let job = match self.spawn(command, deadline) {
            Ok(job) => job,
            Err(error) => {
                self.watchdog.dismiss();
                self.terminal.witness = None;
                self.terminal.reclaim(None);
                let too_late = error.kind() == io::ErrorKind::TimedOut;
                return Ok(if too_late { Ending::TooLate } else { Ending::NotStarted(error) });
            }
        };

        let mut control = Control::new(job, self.terminal);
        let mut lost = std::pin::pin!(lost);
        let (mut is_lost, mut unguarded) = (false, false);
        let mut leftovers: Option<Leftovers> = None;
        let status = loop {
            let tick = if leftovers.is_some() { GROUP_POLL } else { self.schedule.tick() };
            tokio::select! {
                biased;
                _ = &mut lost, if !is_lost => {
                    (is_lost, deadline) = (true, deadline.hastened(self.schedule.kill_after));
                }
                signal = self.signals.next() => control.received(signal),
                _ = children.recv() => {}
                () = tokio::time::sleep(tick.min(self.schedule.tick())) => {}
            }
            let mut stopped_by = None;
            while let Some((pid, status)) = wait_any() {
                match status.stopped_signal() {
                    Some(signal) if pid == job => stopped_by = Signal::try_from(signal).ok(),
                    Some(_) => {}
                    None if pid == job => leftovers = Some(Leftovers::new(status)),
                    None if self.watchdog.reaped(pid) => unguarded = !self.watchdog.has_struck(),
                    None => control.reaped(pid),
                }
            }
            control.relay(leftovers.is_some());
            if let Some(leftovers) = &mut leftovers {
                let is_stopping = is_lost || self.watchdog.has_struck();
                if is_gone(job) || leftovers.press(job, self.schedule.kill_after, is_stopping) {
                    break leftovers.status;
                }
            }
            // A lease that is lost between two looks has no time left, and is hastened instead.
            if !is_lost && !(self.remaining)().is_zero() {
                deadline = self.schedule.deadline(&self.remaining);
            }
            self.watchdog.set(job, deadline);
            // The watchdog may be frozen or dead, so it is not left to do this alone.
            if unguarded || now() >= deadline.kill {
                is_lost |= !unguarded;
                let _ = killpg(job, Signal::SIGKILL);
            } else if leftovers.is_none() && !self.watchdog.has_struck() {
                control.attend(stopped_by).await;
            }
        };
        self.watchdog.dismiss();

        let interrupted = control.finish() && status.signal() == Some(libc::SIGINT);
        Ok(if is_lost || self.watchdog.has_struck() {
            Ending::OutOfTime
        } else if unguarded {
            Ending::Unguarded
        } else if interrupted {
            Ending::Interrupted
        } else {
            Ending::Finished(status)
        })
    }

    fn spawn(&self, mut command: Command, deadline: Deadline) -> io::Result<Pid> {
        self.watchdog.guard(&mut command, deadline)?;
        self.terminal.pass_to(&mut command)?;
        Ok(Pid::from_raw(command.spawn()?.id().cast_signed()))
    }
}

/// What is left of a job's group after its leader has exited. It must not outlast the lock.
struct Leftovers {
    status: ExitStatus,
    since: Duration,
    terminated: bool,
}

impl Leftovers {
    fn new(status: ExitStatus) -> Self {
        Self { status, since: now(), terminated: false }
    }

    /// Sends the signal that is due. Returns true once even KILL has had time to work, since what
    /// is left then is dead but unreaped, or beyond our rights.
    fn press(&mut self, job: Pid, kill_after: Duration, is_stopping: bool) -> bool {
        let waited = now().saturating_sub(self.since);
        if waited >= LINGER && !is_stopping && !std::mem::replace(&mut self.terminated, true) {
            terminate(job);
            crate::output::say(
                "ending the processes that the job left behind; `wait` for them in the job, or \
                 start them with setsid",
            );
        }
        if waited >= LINGER + kill_after {
            let _ = killpg(job, Signal::SIGKILL);
        }
        waited >= 2 * LINGER + kill_after
    }
}

/// Sends TERM to a group, and wakes it in case it is stopped.
fn terminate(group: Pid) {
    let _ = killpg(group, Signal::SIGTERM);
    let _ = killpg(group, Signal::SIGCONT);
}

fn is_gone(group: Pid) -> bool {
    killpg(group, None) == Err(Errno::ESRCH)
}

/// A child that has ended or stopped. `nix` would reap and then lose one that a real-time signal
/// ended.
fn wait_any() -> Option<(Pid, ExitStatus)> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::WUNTRACED) };
    (pid > 0).then(|| (Pid::from_raw(pid), ExitStatus::from_raw(status)))
}
