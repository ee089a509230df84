//! Hears what the terminal sends to the job's process group.
//!
//! While the job has the terminal, Ctrl-C reaches its group alone, yet the script that started us
//! must get it too, whatever the job makes of it. So a helper joins that group and reports.

use std::ffi::{c_int, c_void};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::{Pid, dup2_stdout, getpid, setpgid};

use super::helper::Helper;

const REPORTED: [Signal; 3] = [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP];

pub struct Witness(pub Helper);

impl Witness {
    pub fn start() -> io::Result<Self> {
        // SAFETY: `watch` makes only async-signal-safe calls.
        unsafe { Helper::start(|socket| drop(watch(socket))) }.map(Self)
    }

    /// Makes `command` wait, before it runs, until the witness is in its process group.
    pub fn follow(&self, command: &mut Command) -> io::Result<()> {
        let mut socket = self.0.socket.try_clone()?;
        let invite = move || {
            socket.write_all(&getpid().as_raw().to_ne_bytes())?;
            socket.read_exact(&mut [0])?;
            // The setting is shared with the parent, which from now on only polls.
            socket.set_nonblocking(true)
        };
        // SAFETY: `invite` makes only async-signal-safe calls.
        unsafe { command.pre_exec(invite) };
        Ok(())
    }

    /// The next signal that the job's group has had from anyone but us.
    pub fn heard(&self) -> Option<Signal> {
        let mut number = [0];
        (&self.0.socket).read_exact(&mut number).ok()?;
        Signal::try_from(c_int::from(number[0])).ok()
    }
}

/// The witness's whole life.
fn watch(mut socket: &UnixStream) -> io::Result<()> {
    let mut job = [0; 4];
    socket.read_exact(&mut job)?;
    setpgid(getpid(), Pid::from_raw(i32::from_ne_bytes(job)))?;
    socket.write_all(&[0])?;

    dup2_stdout(socket)?;
    let action = SigAction::new(SigHandler::SigAction(report), SaFlags::empty(), SigSet::empty());
    for signal in REPORTED {
        // SAFETY: `report` makes only async-signal-safe calls.
        unsafe { sigaction(signal, &action) }?;
    }
    SigSet::from_iter(REPORTED).thread_unblock()?;
    socket.read_exact(&mut [0])
}

extern "C" fn report(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`, and the byte outlives the write.
    unsafe {
        if (*info).si_pid() != libc::getppid() {
            libc::write(libc::STDOUT_FILENO, [signal as u8].as_ptr().cast(), 1);
        }
    }
}
