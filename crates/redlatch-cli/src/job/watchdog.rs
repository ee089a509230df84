//! A second process that ends the job on time, even if this one is killed or frozen.
//!
//! It has a process group of its own and takes no signals. It is told a deadline that each renewal
//! moves on, and stops the job when that passes or when its socket closes. The job announces itself
//! between fork and exec, so it never runs unguarded.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpid};

use super::helper::Helper;
use super::schedule::{Deadline, LONGEST_SLEEP, now};
use super::tripwire::Tripwire;

/// The job's process group, then the two times of a [`Deadline`] in nanoseconds.
type Message = [[u8; 8]; 3];

fn tell(mut socket: &UnixStream, job: Pid, deadline: Deadline) -> io::Result<()> {
    let nanos = |time: Duration| i64::try_from(time.as_nanos()).unwrap_or(i64::MAX);
    let numbers = [job.as_raw().into(), nanos(deadline.term), nanos(deadline.kill)];
    let message: Message = numbers.map(i64::to_ne_bytes);
    socket.write_all(message.as_flattened())
}

fn hear(mut socket: &UnixStream) -> io::Result<(Pid, Deadline)> {
    let mut message = Message::default();
    socket.read_exact(message.as_flattened_mut())?;
    let [job, term, kill] = message.map(u64::from_ne_bytes);
    let [term, kill] = [term, kill].map(Duration::from_nanos);
    Ok((Pid::from_raw(job as i32), Deadline { term, kill }))
}

pub struct Watchdog {
    /// If a panic drops it while the job runs, the watchdog takes that for our death.
    helper: Helper,
    tripwire: Tripwire,
    has_struck: bool,
}

impl Watchdog {
    /// Forks the watchdog. If this process dies, the job has `kill_after` between TERM and KILL.
    ///
    /// Call it before any thread or connection exists: the watchdog would keep a connection open
    /// after this process had died.
    pub fn start(kill_after: Duration) -> io::Result<Self> {
        let tripwire = Tripwire::new()?;
        // SAFETY: `watch` makes only async-signal-safe calls.
        let helper = unsafe { Helper::start(|socket| watch(socket, kill_after)) }?;
        helper.socket.set_nonblocking(true)?;
        Ok(Self { helper, tripwire, has_struck: false })
    }

    /// Makes `command` start as a guarded process group, or fail with `TimedOut` if it is too late.
    pub fn guard(&self, command: &mut Command, deadline: Deadline) -> io::Result<()> {
        let (socket, tripwire) = (self.helper.socket.try_clone()?, self.tripwire.try_clone()?);
        let announce = move || {
            tripwire.aim_at(getpid())?;
            tell(&socket, getpid(), deadline)?;
            if now() < deadline.term { Ok(()) } else { Err(Errno::ETIMEDOUT.into()) }
        };
        // SAFETY: `announce` makes only async-signal-safe calls, and does not allocate.
        unsafe { command.process_group(0).pre_exec(announce) };
        Ok(())
    }

    /// Moves the deadline. Once the job has had its TERM, it can only be moved closer.
    pub fn set(&self, job: Pid, deadline: Deadline) {
        // A full socket leaves an earlier deadline in force, and a dead watchdog is seen by `wait`.
        let _ = tell(&self.helper.socket, job, deadline);
    }

    /// Whether it has begun to stop the job. It says so before it sends any signal.
    pub fn has_struck(&mut self) -> bool {
        self.has_struck |= matches!((&self.helper.socket).read(&mut [0]), Ok(1));
        self.has_struck
    }

    /// Notes that the child `pid` has been reaped, and returns whether it was the watchdog.
    pub fn reaped(&mut self, pid: Pid) -> bool {
        self.helper.reaped(pid)
    }

    /// Ends the watchdog, without waiting for it. Only for when the job is gone.
    pub fn dismiss(&self) {
        self.helper.signal(Signal::SIGKILL);
    }
}

/// The watchdog's whole life.
fn watch(mut socket: &UnixStream, kill_after: Duration) {
    // Not "redlatch", so that killing every process of that name leaves this one to act.
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_name(c"lease-watchdog");
    if socket.set_nonblocking(true).is_err() {
        return;
    }
    let (mut job, mut deadline) = (None, Deadline::NEVER);
    let (mut orphaned, mut struck) = (false, false);
    loop {
        while !orphaned {
            match hear(socket) {
                Ok((_, new)) if struck => deadline.kill = deadline.kill.min(new.kill),
                Ok((group, new)) => (job, deadline) = (Some(group), new),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(_) => (orphaned, deadline) = (true, deadline.hastened(kill_after)),
            }
        }
        if now() >= deadline.term {
            let Some(job) = job else { return };
            if !std::mem::replace(&mut struck, true) {
                let _ = socket.write(&[1]);
                super::terminate(job);
            }
            if now() >= deadline.kill {
                let _ = killpg(job, Signal::SIGKILL);
                return;
            }
            if super::is_gone(job) {
                return;
            }
        }
        let pause = match struck {
            true => deadline.kill.saturating_sub(now()).min(super::GROUP_POLL),
            false => deadline.term.saturating_sub(now()).min(LONGEST_SLEEP),
        };
        let timeout = PollTimeout::try_from(pause.as_micros().div_ceil(1000));
        let news = &mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)];
        let _ = poll(if orphaned { &mut [] } else { news }, timeout.unwrap_or(PollTimeout::ZERO));
    }
}
