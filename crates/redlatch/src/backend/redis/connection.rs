//! One multiplexed connection, and the slot that holds the current one.
//!
//! A connection that timed out or broke is never used for a new call. Nothing here counts on a
//! background task having run, because the runtime may have been idle since the last call.

use std::io::ErrorKind;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, Pipeline, RedisConnectionInfo, Value};
use socket2::Socket;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use super::dial::Dialer;
use super::errors;
use crate::backend::{Failure, Fate};
use crate::config::{Address, Login};

/// After this long unused, a connection's socket is looked at before a call is trusted to it.
const IDLE: Duration = Duration::from_millis(2);

/// A task that ends with its owner.
pub(super) struct Task(JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }

    /// Also true once its runtime is gone.
    pub fn has_ended(&self) -> bool {
        self.0.is_finished()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub(super) fn auth(login: &Login) -> Option<Cmd> {
    Some(redis::cmd("AUTH").arg(&login.user).arg(login.password.as_ref()?).take())
}

pub(super) struct Connection {
    multiplexed: MultiplexedConnection,
    driver: Task,
    socket: Socket,
    retired: AtomicBool,
}

impl Connection {
    /// Connects, then logs in and sends `first` in one round trip. Returns the replies to `first`.
    pub async fn open(
        dialer: &Dialer,
        address: &Address,
        login: &Login,
        first: Vec<Cmd>,
        deadline: Instant,
    ) -> Result<(Self, Vec<Value>), Failure> {
        let (stream, socket) = timeout_at(deadline, dialer.dial(address))
            .await
            .map_err(|_| connect_timed_out())?
            .map_err(|error| errors::unreachable(&error))?;
        let (multiplexed, driver) = MultiplexedConnection::new_with_config(
            &RedisConnectionInfo::default().set_skip_set_lib_name(),
            stream,
            AsyncConnectionConfig::new().set_response_timeout(None),
        )
        .await
        .map_err(|error| errors::before_sending(errors::broken(&error)))?;
        let connection =
            Self { multiplexed, driver: Task::spawn(driver), socket, retired: false.into() };

        let mut pipeline = Pipeline::new();
        for command in auth(login).into_iter().chain(first) {
            pipeline.add_command(command);
        }
        if pipeline.is_empty() {
            return Ok((connection, Vec::new()));
        }
        let mut replies = connection.send(&pipeline, deadline).await.map_err(|mut failure| {
            if failure.fate == Fate::Unknown && Instant::now() < deadline {
                failure.reason = format!("{}; {}", failure.reason, dialer.hint).into();
            }
            errors::before_sending(failure)
        })?;
        if login.password.is_some()
            && let Value::ServerError(error) = replies.remove(0)
        {
            return Err(errors::login_refused(&error));
        }
        Ok((connection, replies))
    }

    /// One reply for each command, errors among them.
    pub async fn send(
        &self,
        pipeline: &Pipeline,
        deadline: Instant,
    ) -> Result<Vec<Value>, Failure> {
        let mut multiplexed = self.multiplexed.clone();
        let replies = multiplexed.send_packed_commands(pipeline, 0, pipeline.len());
        let failure = match timeout_at(deadline, replies).await {
            Ok(Ok(replies)) => return Ok(replies),
            Ok(Err(error)) => errors::broken(&error),
            Err(_) => Failure::new(Fate::Unknown, "timed out waiting for an answer"),
        };
        self.retire();
        Err(failure)
    }

    pub async fn ask<T: redis::FromRedisValue>(
        &self,
        command: Cmd,
        deadline: Instant,
    ) -> Result<T, Failure> {
        let mut replies = self.send(Pipeline::new().add_command(command), deadline).await?;
        errors::parsed(replies.pop().unwrap_or_default())
    }

    /// Keeps new calls away. Those in flight go on.
    pub fn retire(&self) {
        self.retired.store(true, Relaxed);
    }

    /// Whether the server has sent nothing, as it should when nothing is in flight. Under TLS even
    /// a close starts with data.
    fn is_silent(&self) -> bool {
        let peeked = self.socket.peek(&mut [MaybeUninit::uninit()]);
        peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

/// Waits for a turn at shared work, for half of the time left. The caller then goes ahead without
/// one, because the future that has it may belong to someone who has stopped polling.
pub(super) async fn turn<T>(
    work: &tokio::sync::Mutex<T>,
    deadline: Instant,
) -> Option<tokio::sync::MutexGuard<'_, T>> {
    tokio::time::timeout((deadline - Instant::now()) / 2, work.lock()).await.ok()
}

fn connect_timed_out() -> Failure {
    Failure::new(Fate::NotRun, "timed out connecting")
}

/// Holds the current connection, with whatever `C` keeps beside it.
pub(super) struct Link<C> {
    /// With the time when it was last handed out.
    current: Mutex<Option<(Arc<C>, Instant)>>,
    /// Held while connecting. It keeps the last failure for those who waited behind it.
    opening: tokio::sync::Mutex<Option<(Failure, Instant)>>,
}

impl<C> Default for Link<C> {
    fn default() -> Self {
        Self { current: None.into(), opening: None.into() }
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
        let last = turn.as_deref_mut().unwrap_or(&mut unshared);
        if let Some(connection) = self.usable(asked) {
            return Ok(connection);
        }
        if let Some((failure, _)) = last.as_ref().filter(|(_, at)| *at > asked) {
            return Err(failure.clone());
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
        if connection.retired.load(Relaxed)
            || connection.driver.has_ended()
            || (is_idle && !connection.is_silent())
        {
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
