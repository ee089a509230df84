//! One multiplexed connection. Once it has timed out or broken, it takes no new call.

use std::io::ErrorKind;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, Pipeline, RedisConnectionInfo, Value};
use socket2::Socket;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use super::dial::Dialer;
use super::errors;
use crate::backend::{Failure, Fate};
use crate::config::{Address, Login};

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
            .map_err(|_| Failure::new(Fate::NotRun, dialer.silence))?
            .map_err(|error| errors::unreachable(&error))?;
        let (multiplexed, driver) = MultiplexedConnection::new_with_config(
            &RedisConnectionInfo::default().set_skip_set_lib_name(),
            stream,
            AsyncConnectionConfig::new().set_response_timeout(None),
        )
        .await
        .map_err(|error| errors::broken(&error).without_effect())?;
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
            failure.without_effect()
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

    pub fn is_retired(&self) -> bool {
        self.retired.load(Relaxed) || self.driver.has_ended()
    }

    /// Whether the server has sent nothing, as it should when nothing is in flight. Under TLS even
    /// a close starts with data.
    pub fn is_silent(&self) -> bool {
        let peeked = self.socket.peek(&mut [MaybeUninit::uninit()]);
        peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}
