//! Gets commits onto the disk. One flush serves all that were made before it began.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;

use super::fault::{Fault, Result};
use super::store::Flush;
use super::wake::Letter;
use crate::backend::Fate;
use crate::host;

/// SQLite's log. Flushing it makes every commit so far survive a power cut.
pub(super) struct Log {
    file: File,
    pid: u32,
    commits: AtomicU64,
    flushes: Mutex<Flushes>,
}

#[derive(Default)]
struct Flushes {
    /// The commits that a flush has covered.
    through: u64,
    /// Why one failed. The system reports a lost write only once, but SQLite recovers no commit
    /// that follows a gap in its log.
    failed: Option<String>,
}

impl Log {
    pub fn new(file: File) -> Arc<Self> {
        Arc::new(Self {
            file,
            pid: std::process::id(),
            commits: 0.into(),
            flushes: Mutex::default(),
        })
    }

    fn flush(&self, commit: u64) -> Result<(), String> {
        let mut flushes = self.flushes.lock();
        if flushes.through < commit && flushes.failed.is_none() {
            let covered = self.commits.load(SeqCst);
            match self.file.sync_data() {
                Ok(()) => flushes.through = covered,
                Err(error) => flushes.failed = Some(error.to_string()),
            }
        }
        flushes.failed.clone().filter(|_| flushes.through < commit).map_or(Ok(()), Err)
    }
}

/// What is left to do for committed transactions. It waits until the turn has ended, so that a slow
/// disk holds up nobody else, and whoever is woken finds the file free. Dropping it does it too.
pub(super) struct Chores {
    /// With the number of the commit.
    log: Option<(Arc<Log>, u64)>,
    flush: Flush,
    mail: Vec<Letter>,
}

impl Chores {
    pub fn new(log: Option<&Arc<Log>>, flush: Flush, mail: Vec<Letter>) -> Self {
        let log = log.filter(|_| flush != Flush::Never);
        Self {
            log: log.map(|log| (log.clone(), log.commits.fetch_add(1, SeqCst) + 1)),
            flush,
            mail,
        }
    }

    /// Does now what other calls depend on, while they are still kept out.
    pub fn end_turn(&mut self) -> Result<()> {
        if self.flush == Flush::InTurn { self.flush() } else { Ok(()) }
    }

    /// Does what must not wait for the caller to be polled.
    pub fn post(&mut self) -> Result<()> {
        if self.flush == Flush::Now && self.mail.is_empty() { Ok(()) } else { self.finish_now() }
    }

    /// Lets the other callers on this runtime commit first, so that they share the flush.
    pub async fn finish(mut self) -> Result<()> {
        if self.log.is_some() && self.flush == Flush::Now {
            tokio::task::yield_now().await;
        }
        self.finish_now()
    }

    pub fn finish_now(&mut self) -> Result<()> {
        let flushed = self.flush();
        self.mail.drain(..).for_each(Letter::deliver);
        flushed
    }

    fn flush(&mut self) -> Result<()> {
        // A forked child may drop a call that it inherited.
        let flushed = match self.log.take().filter(|(log, _)| log.pid == std::process::id()) {
            Some((log, commit)) if self.flush >= Flush::Now => log.flush(commit),
            Some((log, commit)) => host::thread("redlatch-flush", move || drop(log.flush(commit)))
                .map_err(|error| error.to_string()),
            None => Ok(()),
        };
        let cure = "check the disk, then restart this program";
        flushed.map_err(|why| Fault::new(Fate::Unknown, format!("a flush failed: {why}; {cure}")))
    }
}

impl Drop for Chores {
    fn drop(&mut self) {
        let _ = self.finish_now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_flush_serves_the_commits_before_it_and_a_failed_one_fails_all_later_ones() {
        let log = Log::new(tempfile::tempfile().unwrap());
        let commit = || Chores::new(Some(&log), Flush::Now, Vec::new());
        let (mut first, mut second) = (commit(), commit());
        first.finish_now().unwrap();
        log.flushes.lock().failed = Some("lost".into());
        assert!(second.finish_now().is_ok());
        assert!(commit().finish_now().is_err());
    }

    #[test]
    fn only_a_flush_that_no_other_call_depends_on_is_left_to_the_caller() {
        // A pipe cannot be flushed.
        let log = Log::new(std::os::fd::OwnedFd::from(std::io::pipe().unwrap().1).into());
        let mut data = Chores::new(Some(&log), Flush::Now, Vec::new());
        assert!(data.end_turn().is_ok() && data.post().is_ok() && data.finish_now().is_err());
        assert!(Chores::new(Some(&log), Flush::InTurn, Vec::new()).end_turn().is_err());
    }
}
