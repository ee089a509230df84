//! A pub/sub connection. The task that reads the socket hands each message on itself.

use redis::Value;
use tokio::io::{AsyncWriteExt, WriteHalf};
use tokio::sync::mpsc;

use super::connection::{Task, auth};
use super::dial::{Dialer, Stream};
use super::errors;
use crate::backend::{Failure, Fate, Wake, Wakes};
use crate::config::{Address, Login};

pub(super) struct Listener {
    writer: WriteHalf<Box<dyn Stream>>,
    /// All that the server sends but messages.
    answers: mpsc::UnboundedReceiver<Value>,
    reader: Task,
}

impl Listener {
    pub async fn open(
        dialer: &Dialer,
        address: &Address,
        login: &Login,
        wakes: Wakes,
    ) -> Result<Self, Failure> {
        let (stream, _) =
            dialer.dial(address).await.map_err(|error| errors::unreachable(&error))?;
        let (mut incoming, writer) = tokio::io::split(stream);
        let (answer, answers) = mpsc::unbounded_channel();
        let reader = Task::spawn(async move {
            let mut decoder = Default::default();
            while let Ok(value) = redis::parse_redis_value_async(&mut decoder, &mut incoming).await
            {
                match value.as_sequence() {
                    Some([Value::BulkString(kind), _, Value::BulkString(message)])
                        if kind == b"message" =>
                    {
                        wakes(Wake::Message(message));
                    }
                    _ => drop(answer.send(value)),
                }
            }
            drop(answer);
            wakes(Wake::Disconnected);
        });
        let mut listener = Self { writer, answers, reader };
        if let Some(auth) = auth(login)
            && let Value::ServerError(error) = listener.ask(&auth).await?
        {
            return Err(errors::login_refused(&error));
        }
        Ok(listener)
    }

    /// A listener must be dropped if this is cancelled, since its answer would go to the next call.
    pub async fn subscribe(&mut self, channel: &[u8]) -> Result<(), Failure> {
        errors::checked(self.ask(redis::cmd("SUBSCRIBE").arg(channel)).await?).map(drop)
    }

    async fn ask(&mut self, command: &redis::Cmd) -> Result<Value, Failure> {
        let closed = || Failure::new(Fate::NotRun, "the connection closed");
        self.writer.write_all(&command.get_packed_command()).await.map_err(|_| closed())?;
        self.writer.flush().await.map_err(|_| closed())?;
        self.answers.recv().await.ok_or_else(closed)
    }

    pub fn is_open(&self) -> bool {
        !self.answers.is_closed() && !self.reader.has_ended()
    }

    pub async fn closed(&mut self) {
        while self.answers.recv().await.is_some() {}
    }
}
