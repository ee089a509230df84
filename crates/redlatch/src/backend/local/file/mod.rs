//! A store's file and those beside it: opening them, and noticing when they are deleted or replaced.
//!
//! | Suffix | Holds |
//! |---|---|
//! | `-wal`, `-shm` | SQLite's log and its index |
//! | `-lock` | whose turn it is, and which file and log were last opened together |
//! | `-wake/` | the subscribers' pipes |

mod door;
mod format;
mod presence;

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use rusqlite::config::DbConfig;

use self::door::Door;
pub(super) use self::door::Turn;
use self::format::{check_header, connect, create};
use self::presence::Presence;
use super::engine::Engine;
use super::fault::{Fault, Result};
use super::flush::Log;
use super::store::{self, Store};
use super::wake::Post;

/// The log is folded into the file at this many pages. Each fold costs three flushes, and the first
/// process to open the file reads the whole log.
const LOG_PAGES: u64 = 2000;
const LOG_BYTES: u64 = LOG_PAGES * store::PAGE_SIZE * 3 / 2;
/// So that one also folds a log of this size, which takes less than reading it many times over.
const LOG_BYTES_ALONE: u64 = LOG_BYTES / 12;

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

fn remove(path: &Path) -> std::io::Result<()> {
    fs::remove_file(path).or_else(|e| if e.kind() == ErrorKind::NotFound { Ok(()) } else { Err(e) })
}

/// The one name of the file at `path`, which is created empty if it is missing.
pub(super) fn resolve(path: &Path) -> Result<PathBuf> {
    if !path.try_exists()? {
        private().open(path)?;
    }
    if !path.metadata()?.is_file() {
        return Err(Fault::refused("it is not a regular file; name a file, as in local:locks.db"));
    }
    Ok(path.canonicalize()?)
}

/// Tells a file from a later one of the same name, even if that gets the same inode.
fn identity(path: &Path) -> String {
    let describe = |file: Metadata| {
        let born = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        format!("{}@{}", file.ino(), born.unwrap_or_default().as_nanos())
    };
    path.metadata().map(describe).unwrap_or_default()
}

/// A file that this process has open, so that its inode cannot be reused.
struct Held(PathBuf, u64);

impl Held {
    fn new(path: PathBuf) -> Result<Self> {
        let inode = path.metadata()?.ino();
        Ok(Self(path, inode))
    }

    fn is_current(&self) -> bool {
        self.0.metadata().is_ok_and(|file| file.ino() == self.1)
    }
}

/// The files under an open engine.
pub(super) struct Files {
    held: [Held; 3],
    pub log: Arc<Log>,
}

impl Files {
    pub fn are_current(&self) -> bool {
        self.held.iter().all(Held::is_current)
    }
}

/// What a process keeps of a file while its engine is closed and reopened.
pub(super) struct Place {
    path: PathBuf,
    door: Option<Door>,
    presence: Option<Presence>,
}

/// This process's turn, which ends when it is dropped.
pub(super) struct Entry<'a> {
    path: &'a Path,
    door: &'a Door,
    presence: &'a mut Option<Presence>,
}

impl Place {
    pub fn new(path: PathBuf) -> Self {
        Self { path, door: None, presence: None }
    }

    pub fn enter(&mut self, turn: Turn) -> Result<Option<Entry<'_>>> {
        if self.presence.is_none() {
            check_header(&resolve(&self.path)?)?;
        }
        let door = loop {
            let door = match self.door.take() {
                Some(door) => door,
                None => Door::open(beside(&self.path, "-lock"))?,
            };
            if !door.enter(turn)? {
                self.door = Some(door);
                return Ok(None);
            }
            if door.is_current() {
                break self.door.insert(door);
            }
        };
        Ok(Some(Entry { path: &self.path, door, presence: &mut self.presence }))
    }
}

impl Entry<'_> {
    /// The process must have no other engine on the file.
    pub fn open(&mut self) -> Result<Engine> {
        let (path, log, index) = (self.path, beside(self.path, "-wal"), beside(self.path, "-shm"));
        check_header(&resolve(path)?)?;
        if path.metadata()?.len() == 0 {
            self.door.write_note("")?;
            create(path)?;
        }
        let note = self.door.note()?;
        if note
            .split_once(' ')
            .is_some_and(|was| was.0 != identity(path) && was.1 == identity(&log))
        {
            return Err(Fault::refused(
                "the file was replaced, but the -wal file beside it belongs to the old one; delete \
                 that, or put the old file back",
            ));
        }
        let log_size = log.metadata().map(|log| log.len());
        if log_size.is_err() {
            remove(&index)?;
        }

        let db = connect(path)?;
        // Closing must not touch the log: by then its name may be another store's.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        // Only a program that does not use the door can be in the way.
        db.busy_timeout(Duration::ZERO)?;
        db.execute_batch(&format!(
            "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = {LOG_PAGES};
             PRAGMA journal_size_limit = {LOG_BYTES}"
        ))?;
        let pipes = beside(path, "-wake");
        let mut store = Store::new(db, Post::Pipes(pipes.clone()))?;
        let presence = Presence::open(path);
        let longest = if presence.has_company() { LOG_BYTES } else { LOG_BYTES_ALONE };
        if log_size.is_ok_and(|size| size > longest) {
            // Processes that each write once never get to start the log afresh.
            store.checkpoint();
        }

        let files = [identity(path), identity(&log)].join(" ");
        if note != files {
            if self.presence.is_some() || presence.has_company() {
                store.note_forgetting()?;
                // The store no longer lists these pipes. Their readers see them gone, and subscribe again.
                let _ = fs::remove_dir_all(pipes);
            }
            self.door.write_note(&files)?;
        }
        *self.presence = Some(presence.announce());

        let held = [Held::new(path.into())?, Held::new(log.clone())?, Held::new(index)?];
        Engine::new(store, Some(Files { held, log: Log::new(File::open(log)?) }))
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.door.leave();
    }
}
