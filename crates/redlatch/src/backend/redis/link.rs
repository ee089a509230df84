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
use super::shared::SharedWork;
use crate::backend::{Failure, Fate};

/// After this long unused, a connection's socket is looked at before a call is trusted to it.
const IDLE: Duration = Duration::from_millis(2);

/// Holds the current connection, with whatever `C` keeps beside it.
pub(super) struct Link<C> {
    /// With the time when it was last handed out.
    current: Mutex<Option<(Arc<C>, Instant)>>,
    opening: SharedWork<Result<(), Failure>>,
}

impl<C> Default for Link<C> {
    fn default() -> Self {
        Self { current: None.into(), opening: SharedWork::default() }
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
        let mut own = None;
        let connect = || async {
            let connection = own.insert(Arc::new(open().await?)).clone();
            let _old = self.current.lock().replace((connection, Instant::now()));
            Ok(())
        };
        let shared = self.opening.run(deadline, |attempt| attempt.ended >= asked, connect).await;
        shared.unwrap_or_else(|| Err(Failure::new(Fate::NotRun, "timed out connecting")))?;
        let ended = || Failure::new(Fate::NotRun, "a new connection ended at once");
        own.or_else(|| self.usable(asked)).ok_or_else(ended)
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
