//! Why a call has no result, sorted by what the caller may do next.

use crate::error::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    /// It did not run, and may on another try: no connection, BUSY, LOADING, READONLY, TRYAGAIN.
    NotRun,
    /// It ran, but its result does not count: replicas lack it, or the server forgot meanwhile.
    Unconfirmed,
    /// It may have run, and may still run later.
    Unknown,
    /// The server answered with an error that another try would meet too. A script that failed
    /// keeps its earlier writes.
    Refused,
}

#[derive(Debug, Clone)]
pub(crate) struct Failure {
    pub fate: Fate,
    /// The server's error code, such as `NOPERM`; empty if the server gave none.
    pub code: Box<str>,
    /// What happened and, where there is one, the cure. It holds no secret.
    pub reason: Box<str>,
}

impl Failure {
    pub fn new(fate: Fate, reason: impl Into<Box<str>>) -> Self {
        Self { fate, code: "".into(), reason: reason.into() }
    }

    pub fn coded(fate: Fate, code: &str, reason: impl Into<Box<str>>) -> Self {
        Self { fate, code: code.into(), reason: reason.into() }
    }

    /// Whether one member of a batch may have caused it, so that the others could succeed alone.
    pub fn may_be_one_members(&self) -> bool {
        matches!(&*self.code, "NOPERM" | "TRYAGAIN" | "ASK")
    }

    /// Whether the server could not be reached, or gave no answer at all.
    pub fn is_outage(&self) -> bool {
        self.code.is_empty() && matches!(self.fate, Fate::NotRun | Fate::Unknown)
    }

    /// Whether the server does not let this user run the command, or has no such command.
    pub fn is_forbidden(&self) -> bool {
        matches!(&*self.code, "NOPERM" | "ERR")
    }

    /// The same failure, of a call that it kept from running or that is undone.
    pub fn without_effect(self) -> Self {
        if self.fate == Fate::Refused { self } else { Self { fate: Fate::NotRun, ..self } }
    }

    pub fn into_error(self, server: &str) -> Error {
        let (server, reason) = (server.to_owned(), self.reason.into_string());
        match self.fate {
            Fate::NotRun => Error::Unavailable { server, reason },
            Fate::Unconfirmed | Fate::Unknown => Error::Unknown { server, reason, id: None },
            Fate::Refused => Error::Refused { server, reason },
        }
    }
}
