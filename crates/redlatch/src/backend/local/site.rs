//! One store as this process sees it, and the taking of turns on it.
//!
//! A call whose turn it is runs on its caller's thread. Any other is handed whole to a thread that
//! waits in the kernel, so the file is never held for a task that nobody polls, and a caller can
//! give up on a process that is frozen.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::engine::Engine;
use super::fault::{Fault, Result};
use super::file::{Place, Turn};
use super::flush::Chores;
use super::registry::{Handle, delay_forks};
use crate::backend::{Failure, Fate};
use crate::host;

/// Calls that may wait for the thread. While another process is frozen in its turn, those that have
/// given up stay among them.
const BACKLOG: usize = 1 << 16;

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Site {
    pid: u32,
    /// `None` for a store in memory. The mutex is the turn among this process's threads.
    file: Option<(PathBuf, Mutex<Place>)>,
    engine: Mutex<Option<Engine>>,
    porter: Mutex<Option<mpsc::Sender<Job>>>,
    /// Jobs that the porter has not finished. Nothing overtakes them.
    queued: AtomicUsize,
}

impl Site {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self {
            pid: std::process::id(),
            file: path.map(|path| (path.clone(), Mutex::new(Place::new(path)))),
            engine: Mutex::new(None),
            porter: Mutex::new(None),
            queued: AtomicUsize::new(0),
        }
    }

    pub fn path(&self) -> Option<&PathBuf> {
        self.file.as_ref().map(|(path, _)| path)
    }

    pub fn is_inherited(&self) -> bool {
        self.pid != std::process::id()
    }

    /// Closes the file until the next call.
    pub fn close(&self) {
        *self.engine.lock() = None;
    }

    /// Reports a store that cannot be opened. One that is busy is left to the first call.
    pub fn check(&self) -> Result<()> {
        self.enter(Turn::IfFree, |_| Ok(()))?.map_or(Ok(()), |(_, mut chores)| chores.finish_now())
    }

    /// Runs `work` in this process's turn; `None` if the turn is not free and was not waited for.
    fn enter<T>(
        &self,
        turn: Turn,
        work: impl FnOnce(&mut Engine) -> Result<T>,
    ) -> Result<Option<(T, Chores)>> {
        let mut place = match (&self.file, turn) {
            (None, _) => None,
            (Some((_, place)), Turn::Wait) => Some(place.lock()),
            (Some((_, place)), Turn::IfFree) => match place.try_lock() {
                Some(place) if self.queued.load(Ordering::Acquire) == 0 => Some(place),
                _ => return Ok(None),
            },
        };
        let entry = match place.as_mut().map(|place| place.enter(turn)).transpose()? {
            Some(None) => return Ok(None),
            entry => entry.flatten(),
        };
        let (result, chores) = {
            let (_no_fork, mut slot, mut entry) = (delay_forks(), self.engine.lock(), entry);
            let engine = match (slot.take().filter(Engine::is_current), &mut entry) {
                (Some(engine), _) => engine,
                (None, Some(entry)) => entry.open()?,
                (None, None) => Engine::in_memory()?,
            };
            let engine = slot.insert(engine);
            let (result, mut chores) = (work(engine), engine.take_chores());
            (chores.end_turn().and(result), chores)
        };
        drop(place);
        result.map(|done| Some((done, chores)))
    }

    fn hand_over(&self, job: Job) -> Result<()> {
        if self.queued.load(Ordering::Acquire) >= BACKLOG {
            return Err(Fault::busy());
        }
        let mut porter = self.porter.lock();
        let sender = match porter.take() {
            Some(sender) => sender,
            None => {
                let (sender, jobs) = mpsc::channel::<Job>();
                host::thread("redlatch-local", move || jobs.into_iter().for_each(|job| job()))?;
                sender
            }
        };
        self.queued.fetch_add(1, Ordering::AcqRel);
        // If the thread is gone, the job's caller is told and the next job starts another.
        *porter = sender.send(job).is_ok().then_some(sender);
        Ok(())
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if let Some(engine) = self.engine.get_mut() {
            engine.tidy();
        }
    }
}

impl Handle {
    /// Runs `work` on the engine, unless its turn does not come within `patience`.
    pub async fn visit<T: Send + 'static>(
        &self,
        patience: Duration,
        work: impl FnOnce(&mut Engine) -> Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        if self.is_inherited() {
            let reason = "this client was made before a fork; connect again in the child";
            return Err(Failure::new(Fate::Refused, reason));
        }
        // Nothing below need ever wait, and a loop of calls must not keep other tasks from running.
        tokio::task::coop::consume_budget().await;

        let unclaimed = Arc::new(Mutex::new(Some(work)));
        let claim = Arc::downgrade(&unclaimed);
        let attempt = move |engine: &mut Engine| {
            let work = claim.upgrade().and_then(|work| work.lock().take());
            work.ok_or_else(Fault::busy)?(engine)
        };
        if let Some((done, chores)) = self.enter(Turn::IfFree, &attempt)? {
            chores.finish().await?;
            return Ok(done);
        }

        let (site, (answer, mut answered)) = (self.clone(), oneshot::channel());
        self.hand_over(Box::new(move || {
            let result =
                if answer.is_closed() { Ok(None) } else { site.enter(Turn::Wait, attempt) };
            site.queued.fetch_sub(1, Ordering::AcqRel);
            drop(site);
            let result = result.and_then(|mut done| {
                done.iter_mut().try_for_each(|(_, chores)| chores.post()).map(|()| done)
            });
            let _ = answer.send(result);
        }))?;
        let result = match tokio::time::timeout(patience, &mut answered).await {
            Ok(result) => result,
            Err(_) if unclaimed.lock().take().is_some() => Ok(Ok(None)),
            Err(_) => answered.await,
        };
        let result =
            result.map_err(|_| Failure::new(Fate::Unknown, "the engine's thread ended"))?;
        let (done, chores) = result?.ok_or_else(Fault::busy)?;
        chores.finish().await?;
        Ok(done)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_behind_one_that_is_stuck_are_turned_away_once_the_backlog_is_full() {
        let (site, (unstick, stuck)) = (Site::new(None), mpsc::channel::<()>());
        site.hand_over(Box::new(move || _ = stuck.recv())).unwrap();
        let offers = (0..2 * BACKLOG).map(|_| site.hand_over(Box::new(|| ())));
        assert_eq!(offers.filter(Result::is_ok).count(), BACKLOG - 1);
        drop(unstick);
    }
}
