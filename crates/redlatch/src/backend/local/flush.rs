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
    commits: AtomicU64,
    flushes: Mutex<Flushes>,
}

#[derive(Default)]
struct Flushes {
    /// The commits that a flush has covered.
    through: u64,
    /// The last that a failed one covered. The system reports a lost write only once.
    failed: Option<(u64, String)>,
}

impl Log {
    pub fn new(file: File) -> Arc<Self> {
        Arc::new(Self { file, commits: 0.into(), flushes: Mutex::default() })
    }

    fn flush(&self, commit: u64) -> Result<(), String> {
        let mut flushes = self.flushes.lock();
        if flushes.through < commit {
            flushes.through = self.commits.load(SeqCst);
            if let Err(error) = self.file.sync_data() {
                flushes.failed = Some((flushes.through, error.to_string()));
            }
        }
        let failed = flushes.failed.as_ref().filter(|(through, _)| commit <= *through);
        failed.map_or(Ok(()), |(_, why)| Err(why.clone()))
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

    /// Lets the other callers on this runtime commit first, so that they share the flush.
    pub async fn finish(mut self) -> Result<()> {
        if self.log.is_some() && self.flush == Flush::Now {
            tokio::task::yield_now().await;
        }
        self.finish_now()
    }

    pub fn finish_now(&mut self) -> Result<()> {
        let flushed = match self.log.take() {
            Some((log, commit)) if self.flush == Flush::Now => log.flush(commit),
            Some((log, commit)) => host::thread("redlatch-flush", move || drop(log.flush(commit)))
                .map_err(|error| error.to_string()),
            None => Ok(()),
        };
        self.mail.drain(..).for_each(Letter::deliver);
        flushed.map_err(|why| Fault::new(Fate::Unknown, format!("the flush failed: {why}")))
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
    fn a_failed_flush_fails_every_commit_that_it_covered() {
        // A pipe cannot be flushed.
        let log = Log::new(std::os::fd::OwnedFd::from(std::io::pipe().unwrap().1).into());
        let commit = || Chores::new(Some(&log), Flush::Now, Vec::new());
        let (mut first, mut second) = (commit(), commit());
        assert!(first.finish_now().is_err());
        assert_eq!(log.flushes.lock().through, 2);
        assert!(second.finish_now().is_err());
    }
}
