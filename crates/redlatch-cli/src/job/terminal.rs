//! Shares the terminal between the job's process group and ours.
//!
//! Only one group can have it. The job gets it from the start, unless we seem to be part of a
//! pipeline or in a script's background, where others in our group need it too. After that it goes
//! to whichever group was last stopped for touching it.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::stat::{SFlag, fstat};
use nix::unistd::{Pid, getpgrp, getpid, tcgetpgrp, tcsetpgrp};

use super::signals::without_ttou;
use super::witness::Witness;

/// The controlling terminal, if there is one.
pub struct Terminal {
    device: Option<File>,
    pub(super) witness: Option<Witness>,
    /// Whether the job should have it whenever we are in the foreground.
    pub(super) job_wants_it: bool,
}

impl Terminal {
    /// Call it before any connection is made, since it may fork.
    pub fn open() -> io::Result<Self> {
        let device = File::open("/dev/tty").ok();
        let witness = device.as_ref().map(|_| Witness::start()).transpose()?;
        let piped = is_pipe(io::stdout().as_fd()) || is_pipe(io::stderr().as_fd());
        let job_wants_it = !piped && (getpgrp() == getpid() || io::stdin().is_terminal());
        Ok(Self { device, witness, job_wants_it })
    }

    pub fn is_ours(&self) -> bool {
        self.belongs_to(getpgrp())
    }

    pub fn belongs_to(&self, group: Pid) -> bool {
        self.foreground() == Some(group)
    }

    fn foreground(&self) -> Option<Pid> {
        tcgetpgrp(self.device.as_ref()?).ok()
    }

    /// Makes `command` take the terminal before it runs, if it should have it.
    pub fn pass_to(&self, command: &mut Command) -> io::Result<()> {
        if let Some(witness) = &self.witness {
            witness.follow(command)?;
        }
        if let Some(device) = self.device.as_ref().filter(|_| self.job_wants_it && self.is_ours()) {
            let device = device.try_clone()?;
            let take = move || {
                give(&device, getpid());
                Ok(())
            };
            // SAFETY: `take` makes only async-signal-safe calls.
            unsafe { command.pre_exec(take) };
        }
        Ok(())
    }

    /// Gives the terminal to `job`, if it wants it and it is ours to give.
    pub fn offer(&self, job: Pid) {
        if let Some(device) = self.device.as_ref().filter(|_| self.job_wants_it && self.is_ours()) {
            give(device, job);
        }
    }

    /// Takes the terminal back from `job` or from a group that has gone, never from the shell.
    pub fn reclaim(&self, job: Option<Pid>) {
        if let (Some(device), Some(owner)) = (&self.device, self.foreground())
            && (Some(owner) == job || super::is_gone(owner))
        {
            give(device, getpgrp());
        }
    }
}

fn give(device: &File, group: Pid) {
    // It fails only if the terminal has hung up or the group has gone.
    let _ = without_ttou(|| tcsetpgrp(device, group));
}

fn is_pipe(stream: BorrowedFd) -> bool {
    let kind = fstat(stream).map(|stat| SFlag::from_bits_truncate(stat.st_mode) & SFlag::S_IFMT);
    kind.is_ok_and(|kind| kind == SFlag::S_IFIFO || kind == SFlag::S_IFSOCK)
}
