//! Turns on a file, between processes.
//!
//! SQLite's own lock can only be polled, and lets a busy process starve the rest. This one is waited
//! for in the kernel, which also frees it when its holder dies. A process waits at the turnstile and
//! then at the door, so the one that has just left cannot get back in ahead of it.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{self, flock, off_t};

use super::Held;

const TURNSTILE: off_t = 0;
const DOOR: off_t = 1;

#[derive(Clone, Copy)]
pub(in super::super) enum Turn {
    IfFree,
    Wait,
}

/// A lock of `kind` on one byte of a file.
pub(super) fn byte(kind: impl TryInto<libc::c_short>, at: off_t) -> flock {
    let (l_type, l_whence) = (kind.try_into().unwrap_or_default(), libc::SEEK_SET as _);
    flock { l_type, l_whence, l_start: at, l_len: 1, l_pid: 0 }
}

pub(super) fn is_free(probe: &flock) -> bool {
    probe.l_type == byte(libc::F_UNLCK, 0).l_type
}

pub(super) struct Door {
    file: File,
    held: Held,
}

impl Door {
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let file = super::private().open(&path)?;
        Ok(Self { held: Held(path, file.metadata()?.ino()), file })
    }

    pub fn is_current(&self) -> bool {
        self.held.is_current()
    }

    /// Whether the turn is now this process's.
    pub fn enter(&self, turn: Turn) -> io::Result<bool> {
        let entered = match turn {
            Turn::IfFree => {
                let mut probe = byte(libc::F_WRLCK, TURNSTILE);
                fcntl(&self.file, FcntlArg::F_GETLK(&mut probe))?;
                if !is_free(&probe) {
                    return Ok(false);
                }
                fcntl(&self.file, FcntlArg::F_SETLK(&byte(libc::F_WRLCK, DOOR)))
            }
            Turn::Wait => {
                let wait = |at| fcntl(&self.file, FcntlArg::F_SETLKW(&byte(libc::F_WRLCK, at)));
                let entered = wait(TURNSTILE).and_then(|_| wait(DOOR));
                self.unlock(TURNSTILE);
                entered
            }
        };
        match entered {
            Ok(_) => Ok(true),
            // The kernel sees a deadlock where two processes' threads merely cross on two files.
            Err(Errno::EAGAIN | Errno::EACCES | Errno::EDEADLK | Errno::EINTR) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }

    pub fn leave(&self) {
        self.unlock(DOOR);
    }

    fn unlock(&self, at: off_t) {
        let _ = fcntl(&self.file, FcntlArg::F_SETLK(&byte(libc::F_UNLCK, at)));
    }

    /// The line that the file holds.
    pub fn note(&self) -> io::Result<String> {
        let mut note = [0; 128];
        let length = self.file.read_at(&mut note, 0)?;
        Ok(String::from_utf8_lossy(&note[..length]).into_owned())
    }

    pub fn write_note(&self, note: &str) -> io::Result<()> {
        self.file.write_all_at(note.as_bytes(), 0)?;
        self.file.set_len(note.len() as u64)
    }
}
