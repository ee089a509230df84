//! What happened on one deployment, as lines of JSON.
//!
//! All times are µs on the machine's monotonic clock, which every process shares.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use nix::time::ClockId;
use serde::{Deserialize, Serialize};

use crate::soak::Usage;
use crate::trade::Answer;
use crate::trade::books::Books;

pub fn now() -> u64 {
    let now = ClockId::CLOCK_MONOTONIC.now().expect("the monotonic clock can be read");
    Duration::from(now).as_micros() as u64
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A client process was started.
    Client(usize),
    Lease(Lease),
    Fault(Fault),
    Answer(Answer),
    Usage(Usage),
    /// The bytes that a client has in use. They enter the history only as part of a `Usage`.
    Heap(u64),
    /// The sale and the ledger at the end.
    Books(Books),
}

/// A span in which a client saw its lease as valid. Both ends were read before a check that passed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lease {
    pub client: usize,
    pub name: String,
    pub mode: Mode,
    pub fence: u64,
    pub from: u64,
    pub until: u64,
    /// It ended before its holder was done.
    pub lost: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Exclusive,
    Shared,
    /// One permit of this many.
    Semaphore(u32),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fault {
    pub kind: String,
    pub began: u64,
    pub healed: u64,
}

pub fn leases(history: &[Event]) -> impl Iterator<Item = &Lease> {
    history.iter().filter_map(|event| if let Event::Lease(it) = event { Some(it) } else { None })
}

pub fn faults(history: &[Event]) -> impl Iterator<Item = &Fault> {
    history.iter().filter_map(|event| if let Event::Fault(it) = event { Some(it) } else { None })
}

pub fn answers(history: &[Event]) -> impl Iterator<Item = &Answer> {
    history.iter().filter_map(|event| if let Event::Answer(it) = event { Some(it) } else { None })
}

pub fn usages(history: &[Event]) -> impl Iterator<Item = &Usage> {
    history.iter().filter_map(|event| if let Event::Usage(it) = event { Some(it) } else { None })
}

pub fn line(event: &Event) -> String {
    serde_json::to_string(event).expect("an event is plain data") + "\n"
}

pub fn save(history: &[Event], file: &Path) -> io::Result<()> {
    fs::write(file, history.iter().map(line).collect::<String>()).map_err(|it| about(file, it))
}

pub fn load(file: &Path) -> io::Result<Vec<Event>> {
    let text = fs::read_to_string(file).map_err(|error| about(file, error))?;
    let events = serde_json::Deserializer::from_str(&text).into_iter();
    events.collect::<Result<_, _>>().map_err(|error| about(file, error))
}

fn about(file: &Path, error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{}: {error}", file.display()))
}
