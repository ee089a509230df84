//! Publish and subscribe.
//!
//! A subscriber to a file's store reads a named pipe, which the store lists under its channel. The
//! kernel refuses to open a pipe that nobody reads, so a killed subscriber is not counted. Messages
//! wait for the commit: no one hears of a change that is then rolled back.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use nix::libc::{O_NONBLOCK, PIPE_BUF};
use nix::sys::stat::Mode;
use rand::RngExt;
use rusqlite::Connection;
use tokio::net::unix::pipe;
use tokio::sync::oneshot;

use super::fault::Result;
use crate::backend::{Wake, Wakes};
use crate::host;

/// In place of a length: the message was too long to be written in one piece.
const MISSED: u16 = u16::MAX;

/// A store's subscribers.
pub(super) enum Post {
    Memory(Vec<Weak<Listener>>),
    /// The directory of the pipes.
    Pipes(PathBuf),
}

pub(super) struct Listener {
    channel: Vec<u8>,
    wakes: Wakes,
}

/// A message for one subscriber.
pub(super) enum Letter {
    Memory(Arc<Listener>, Vec<u8>),
    Pipe(PathBuf, Vec<u8>),
}

/// Lasts until it is dropped.
pub(super) struct Subscription {
    listener: Arc<Listener>,
    pipe: Option<Pipe>,
}

struct Pipe {
    path: PathBuf,
    owner: u32,
    unread: Option<File>,
    /// Dropping it ends the task that reads.
    reader: Option<oneshot::Sender<()>>,
}

/// Opened for both, a pipe neither ends for its reader nor raises SIGPIPE in its writer.
fn open(pipe: &Path, also_to_read: bool) -> std::io::Result<File> {
    OpenOptions::new().read(also_to_read).write(true).custom_flags(O_NONBLOCK).open(pipe)
}

/// The pipes that `query` lists and someone reads. The rest are removed.
fn live_pipes(
    db: &Connection,
    directory: &Path,
    query: &str,
    params: impl rusqlite::Params,
) -> Result<Vec<PathBuf>> {
    let mut query = db.prepare_cached(query)?;
    let ids: Vec<i64> = query.query_map(params, |row| row.get(0))?.collect::<Result<_, _>>()?;
    let mut live = Vec::new();
    for id in ids {
        let path = directory.join(id.to_string());
        match open(&path, false).map_err(|error| error.raw_os_error()) {
            Err(Some(nix::libc::ENXIO | nix::libc::ENOENT)) => {
                let _ = fs::remove_file(path);
                db.prepare_cached("DELETE FROM subscribers WHERE pipe = ?")?.execute([id])?;
            }
            _ => live.push(path),
        }
    }
    Ok(live)
}

impl Post {
    pub fn in_memory() -> Self {
        Self::Memory(Vec::new())
    }

    pub fn subscribe(
        &mut self,
        db: &Connection,
        channel: Vec<u8>,
        wakes: Wakes,
    ) -> Result<Subscription> {
        let listener = Arc::new(Listener { channel, wakes });
        let directory = match self {
            Self::Pipes(directory) => &*directory,
            Self::Memory(listeners) => {
                listeners.retain(|listener| listener.strong_count() > 0);
                listeners.push(Arc::downgrade(&listener));
                return Ok(Subscription { listener, pipe: None });
            }
        };
        // Each newcomer clears up after more than one that has gone.
        live_pipes(db, directory, "SELECT pipe FROM subscribers ORDER BY random() LIMIT 8", [])?;

        let id = host::rng().random_range(0..i64::MAX);
        let path = directory.join(id.to_string());
        fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR).map_err(std::io::Error::from)?;
        let mut pipe = Pipe { path, owner: std::process::id(), unread: None, reader: None };
        pipe.unread = Some(open(&pipe.path, true)?);
        db.execute("INSERT INTO subscribers VALUES (?, ?)", (id, &listener.channel))?;
        Ok(Subscription { listener, pipe: Some(pipe) })
    }

    /// A letter for each live subscriber of `channel`.
    pub fn address(&self, db: &Connection, channel: &[u8], message: &[u8]) -> Result<Vec<Letter>> {
        Ok(match self {
            Self::Memory(listeners) => (listeners.iter().filter_map(Weak::upgrade))
                .filter(|listener| listener.channel == channel)
                .map(|listener| Letter::Memory(listener, message.to_vec()))
                .collect(),
            Self::Pipes(directory) => {
                let query = "SELECT pipe FROM subscribers WHERE channel = ?";
                let pipes = live_pipes(db, directory, query, [channel])?;
                pipes.into_iter().map(|pipe| Letter::Pipe(pipe, frame(message))).collect()
            }
        })
    }
}

fn frame(message: &[u8]) -> Vec<u8> {
    match u16::try_from(message.len()) {
        Ok(length) if message.len() + 2 <= PIPE_BUF => [&length.to_le_bytes(), message].concat(),
        _ => MISSED.to_le_bytes().to_vec(),
    }
}

impl Letter {
    /// A letter that finds the pipe full is lost, which a waiter's next check makes good.
    pub fn deliver(self) {
        match self {
            Self::Memory(listener, message) => (listener.wakes)(Wake::Message(&message)),
            Self::Pipe(pipe, frame) => {
                let _ = open(&pipe, true).and_then(|mut pipe| pipe.write(&frame));
            }
        }
    }
}

impl Subscription {
    pub fn channel(&self) -> &[u8] {
        &self.listener.channel
    }

    /// Starts to read, on the current runtime.
    pub fn listen(mut self) -> Option<Self> {
        if let Some(pipe) = &mut self.pipe {
            let receiver = pipe::Receiver::from_file(pipe.unread.take()?).ok()?;
            let (reader, dropped) = oneshot::channel();
            let wakes = Arc::clone(&self.listener.wakes);
            pipe.reader = Some(reader);
            host::spawn(async move {
                tokio::select! {
                    _ = dropped => {}
                    _ = read(receiver, &wakes) => wakes(Wake::Disconnected),
                }
            });
        }
        Some(self)
    }

    /// False once its runtime has ended, or its pipe was removed with the rest of the store.
    pub fn is_live(&self) -> bool {
        self.pipe.as_ref().is_none_or(|pipe| {
            pipe.reader.as_ref().is_some_and(|reader| !reader.is_closed()) && pipe.path.exists()
        })
    }
}

async fn read(pipe: pipe::Receiver, wakes: &Wakes) -> std::io::Result<()> {
    use tokio::io::AsyncReadExt;
    let (mut pipe, mut message) = (tokio::io::BufReader::new(pipe), Vec::new());
    loop {
        match pipe.read_u16_le().await? {
            MISSED => wakes(Wake::Disconnected),
            length => {
                message.resize(length.into(), 0);
                pipe.read_exact(&mut message).await?;
                wakes(Wake::Message(&message));
            }
        }
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        if self.owner == std::process::id() {
            let _ = fs::remove_file(&self.path);
        } else {
            std::mem::forget(self.reader.take());
        }
    }
}
