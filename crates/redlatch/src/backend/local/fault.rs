//! Trouble with the store itself, as opposed to an error of a script.

use std::io;

use rusqlite::ErrorCode;

use crate::backend::{Failure, Fate};

pub(super) type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Debug, Clone)]
pub(super) struct Fault(Failure);

impl Fault {
    pub fn new(fate: Fate, reason: impl Into<Box<str>>) -> Self {
        Self(Failure::new(fate, reason))
    }

    pub fn refused(reason: impl Into<Box<str>>) -> Self {
        Self::new(Fate::Refused, reason)
    }

    pub fn damaged(detail: impl std::fmt::Display) -> Self {
        Self::refused(format!(
            "the file is damaged ({detail}) and was left as it is; restore it, or delete it to \
             start afresh"
        ))
    }

    pub fn busy() -> Self {
        Self::new(
            Fate::NotRun,
            "another process is in the middle of a call on the file; it may be stopped",
        )
    }

    fn full() -> Self {
        Self::refused("the disk is full; nothing was changed")
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        fault.0
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::busy(),
            Some(ErrorCode::DiskFull) => Self::full(),
            Some(ErrorCode::SystemIoFailure) => Self::refused(
                "the file cannot be read or written: the disk is full, over a quota or failing",
            ),
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                Self::refused("this user must be able to write to the file and to its directory")
            }
            Some(ErrorCode::TooBig | ErrorCode::OutOfMemory) => Self::refused(error.to_string()),
            _ => Self::damaged(error),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::full(),
            io::ErrorKind::NotFound => Self::refused("the file's directory does not exist"),
            _ => Self::refused(format!("the file or one beside it cannot be used: {error}")),
        }
    }
}

impl From<mlua::Error> for Fault {
    fn from(error: mlua::Error) -> Self {
        Self::refused(format!("Lua failed: {error}"))
    }
}
