//! Writes to the standard streams. Results go to standard output and everything else to standard
//! error, and a reader that has gone away is no cause for a message.

use std::fmt::Display;
use std::io::{self, Write};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::exit::{Exit, Outcome, SYSTEM};
use crate::job::signals::without_ttou;

/// Prints a result and a newline.
pub fn print(text: impl Display) -> Outcome {
    let mut out = io::stdout().lock();
    let written = out.write_all(format!("{text}\n").as_bytes()).and_then(|()| out.flush());
    written.map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Exit::Signal(Signal::SIGPIPE),
        _ => Exit::Failure(SYSTEM, format!("cannot write to standard output: {error}")),
    })
}

/// Prints `value` on one line. JSON allows some raw control characters that a terminal obeys, so
/// those are escaped as well.
pub fn print_json(value: &Value) -> Outcome {
    let mut text = String::new();
    for character in value.to_string().chars() {
        match character.is_control() {
            true => text += &format!("\\u{:04x}", u32::from(character)),
            false => text.push(character),
        }
    }
    print(text)
}

/// Tells the user something, in one write so that the job's output cannot split it.
pub fn say(message: impl Display) {
    let _ = without_ttou(|| io::stderr().write_all(format!("redlatch: {message}\n").as_bytes()));
}
