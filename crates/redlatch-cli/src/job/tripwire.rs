//! Has the kernel kill the job if this process and its watchdog are both killed.
//!
//! Only those two hold this pipe. When the last of them dies its ends close one after the other,
//! and Linux signals the owner of the end that is still open. Elsewhere it does nothing.

use std::io::{self, PipeReader, PipeWriter};

use nix::unistd::Pid;

pub struct Tripwire(PipeReader, PipeWriter);

impl Tripwire {
    pub fn new() -> io::Result<Self> {
        io::pipe().map(|(reader, writer)| Self(reader, writer))
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self(self.0.try_clone()?, self.1.try_clone()?))
    }

    /// Makes the process group `job` the one to be killed. It is async-signal-safe.
    #[cfg(target_os = "linux")]
    pub fn aim_at(&self, job: Pid) -> io::Result<()> {
        use std::os::fd::AsRawFd;

        use nix::libc::{F_SETFL, F_SETOWN, O_ASYNC, SIGKILL, c_int, fcntl};
        const F_SETSIG: c_int = 10;

        let settings = [(F_SETOWN, -job.as_raw()), (F_SETSIG, SIGKILL), (F_SETFL, O_ASYNC)];
        for end in [self.0.as_raw_fd(), self.1.as_raw_fd()] {
            for (setting, value) in settings {
                // SAFETY: the descriptor is open, and each of these settings takes an integer.
                nix::errno::Errno::result(unsafe { fcntl(end, setting, value) })?;
            }
        }
        Ok(())
    }

    #[cfg(not(target_os = "linux"))]
    pub fn aim_at(&self, _: Pid) -> io::Result<()> {
        Ok(())
    }
}
