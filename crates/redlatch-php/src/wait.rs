//! Waits during which PHP still answers to signals.

use std::ops::ControlFlow;
use std::time::Duration;

use redlatch::Error;
use redlatch::internal::Pending;

use crate::engine::{self, Outcome};
use crate::fork::Local;

/// The longest that a signal goes unanswered.
const STEP: Duration = Duration::from_millis(25);

/// A signal handler that returns lets the wait go on. One that throws or exits ends it, as the time
/// limit does.
pub fn finish<T>(mut pending: Pending<T>) -> Outcome<T> {
    loop {
        let rest = match pending.step(STEP) {
            ControlFlow::Break(outcome) => return Ok(outcome?),
            ControlFlow::Continue(rest) => Local::new(rest),
        };
        engine::attend_to_signals()?;
        pending = rest.into_inner().ok_or_else(|| {
            Error::Invalid(
                "a signal handler forked, and the wait goes on only in the parent".into(),
            )
        })?;
    }
}
