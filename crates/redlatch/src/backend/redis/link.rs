//! The place of the current connection to one address, which is replaced when it is of no more use.
//!
//! Nothing here counts on a background task having run, because the runtime may have been idle since
//! the last call.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::connection::Connection;
use crate::backend::{Failure, Fate};

/// After this long unused, a connection's socket is looked at before a call is trusted to it.
const IDLE: Duration = Duration::from_millis(2);

/// Waits for a turn at shared work, for half of the time left. The caller then goes ahead without
/// one, because the future that has it may belong to someone who has stopped polling.
pub(super) async fn turn<T>(
    work: &tokio::sync::Mutex<T>,
    deadline: Instant,
) -> Option<tokio::sync::MutexGuard<'_, T>> {
    tokio::time::timeout((deadline - Instant::now()) / 2, work.lock()).await.ok()
}

/// Holds the current connection, with whatever `C` keeps beside it.
pub(super) struct Link<C> {
    /// With the time when it was last handed out.
    current: Mutex<Option<(Arc<C>, Instant)>>,
    /// Held while connecting. It keeps the last failure for those who waited behind it.
    opening: tokio::sync::Mutex<Option<(Failure, Instant)>>,
    /// When the latest attempt to connect began.
    began: Mutex<Option<Instant>>,
}

impl<C> Default for Link<C> {
    fn default() -> Self {
        Self { current: None.into(), opening: None.into(), began: None.into() }
    }
}

impl<C: Deref<Target = Connection>> Link<C> {
    /// The current connection, or else the one that `open` gives. Callers share one attempt.
    pub async fn get<F: Future<Output = Result<C, Failure>>>(
        &self,
        deadline: Instant,
        open: impl FnOnce() -> F,
    ) -> Result<Arc<C>, Failure> {
        let asked = Instant::now();
        if let Some(connection) = self.usable(asked) {
            return Ok(connection);
        }
        let (mut turn, mut unshared) = (turn(&self.opening, deadline).await, None);
        let has_turn = turn.is_some();
        let last = turn.as_deref_mut().unwrap_or(&mut unshared);
        if let Some(connection) = self.usable(asked) {
            return Ok(connection);
        }
        if let Some((failure, _)) = last.as_ref().filter(|(_, at)| *at > asked) {
            return Err(failure.clone());
        }
        {
            // Of those that tire of waiting, one tries for all, or a silent server would get a
            // connection from each.
            let mut began = self.began.lock();
            if !has_turn && began.is_some_and(|began| began > asked) {
                return Err(Failure::new(Fate::NotRun, "timed out connecting"));
            }
            *began = Some(Instant::now());
        }
        let opened = Box::pin(open()).await.map(Arc::new);
        match &opened {
            Ok(connection) => *self.current.lock() = Some((connection.clone(), Instant::now())),
            Err(failure) => *last = Some((failure.clone(), Instant::now())),
        }
        opened
    }

    pub fn retire(&self) {
        self.current.lock().iter().for_each(|(connection, _)| connection.retire());
    }

    fn usable(&self, now: Instant) -> Option<Arc<C>> {
        let mut current = self.current.lock();
        let (connection, used) = current.as_mut()?;
        let is_idle = now - *used > IDLE && Arc::strong_count(connection) == 1;
        if connection.is_retired() || (is_idle && !connection.is_silent()) {
            let old = current.take();
            // Dropping it can wake the client, which may call back.
            drop(current);
            drop(old);
            return None;
        }
        *used = now;
        Some(connection.clone())
    }
}
