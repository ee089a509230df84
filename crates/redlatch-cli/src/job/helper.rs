//! A forked copy of this process that does one small thing, and a socket to it.
//!
//! It takes no signals unless it asks for them, and must end when its socket closes.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, setpgid};

pub struct Helper {
    /// Nothing once it has been reaped.
    pid: Option<Pid>,
    pub socket: UnixStream,
}

impl Helper {
    /// Runs `life` in a new process and process group. That process keeps open whatever is open
    /// now, so start it before any connection.
    ///
    /// # Safety
    ///
    /// `life` must make only async-signal-safe calls.
    pub unsafe fn start(life: impl FnOnce(&UnixStream)) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // SAFETY: the child makes only async-signal-safe calls, and never returns from here.
        let forked = unsafe { fork() };
        if let Ok(ForkResult::Child) = forked {
            drop(socket);
            life(&far_end);
            // SAFETY: it skips the exit handlers and buffers, which belong to the parent.
            unsafe { nix::libc::_exit(0) }
        }
        mask.thread_set_mask()?;
        let ForkResult::Parent { child } = forked? else { unreachable!("the child has exited") };
        setpgid(child, child)?;
        Ok(Self { pid: Some(child), socket })
    }

    /// Notes that the child `pid` has been reaped, and returns whether it was this one.
    pub fn reaped(&mut self, pid: Pid) -> bool {
        self.pid.take_if(|own| *own == pid).is_some()
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = self.pid {
            let _ = kill(pid, signal);
        }
    }

    /// Closes its socket and waits for it to end. What it wrote can still be read.
    pub fn close(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Write);
        self.signal(Signal::SIGCONT);
        if let Some(pid) = self.pid.take() {
            let _ = waitpid(pid, None);
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.close();
    }
}
