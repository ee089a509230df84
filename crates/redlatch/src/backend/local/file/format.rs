//! Makes a new store, and tells one from any other file.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use super::super::fault::{Fault, Result};
use super::super::store::{self, Store};
use super::{beside, private, remove};

/// Refuses a file that is neither empty nor ours, before SQLite can change it or add files to it.
pub(super) fn check_header(path: &Path) -> Result<()> {
    let mut header = Vec::new();
    File::open(path)?.take(100).read_to_end(&mut header)?;
    let number = |at: usize| header.get(at..)?.first_chunk().copied().map(i32::from_be_bytes);
    match (header.starts_with(b"SQLite format 3\0"), number(68), number(60)) {
        _ if header.is_empty() => Ok(()),
        (true, Some(store::APPLICATION_ID), Some(version)) => store::check_version(version),
        (true, None, _) => Err(Fault::damaged("it is cut short")),
        (true, ..) => Err(Fault::refused(
            "the file is another program's SQLite database, and was left as it is",
        )),
        _ => Err(Fault::refused(
            "the file is not a Redlatch store, or is damaged, and was left as it is",
        )),
    }
}

pub(super) fn connect(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Ok(Connection::open_with_flags(path, flags)?)
}

/// Puts a new store in place of the empty file, in one step.
pub(super) fn create(path: &Path) -> Result<()> {
    let draft = beside(path, "-new");
    let write = || -> Result<()> {
        let file = private().truncate(true).open(&draft)?;
        let db = connect(&draft)?;
        db.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")?;
        Store::format(&db)?;
        db.execute_batch("PRAGMA journal_mode = WAL")?;
        drop(db);
        file.sync_all()?;
        remove(&beside(path, "-wal"))?;
        Ok(fs::rename(&draft, path)?)
    };
    write().inspect_err(|_| drop(remove(&draft)))
}
