//! A lock's status as text and as JSON. Neither shows a token, and any bytes are safe in both.

use std::time::Duration;

use redlatch::internal::printable;
use redlatch::{Holder, Mode, State, Status};
use serde_json::{Value, json};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub fn json(status: &Status) -> Value {
    let (mode, limit) = match status.state {
        State::Free => (None, None),
        State::Foreign => (Some("foreign"), None),
        State::Held(Mode::Shared) => (Some("shared"), None),
        State::Held(Mode::Permits { limit, .. }) => (Some("semaphore"), Some(limit)),
        State::Held(_) => (Some("exclusive"), None),
    };
    let holder = |holder: &Holder| {
        let fields = json!({
            "host": holder.host,
            "pid": holder.pid,
            "fence": holder.fence.get(),
            "permits": holder.permits,
            "left_ms": millis(holder.remaining),
        });
        with_bytes(fields, "label", &holder.label)
    };
    let fields = json!({
        "held": mode.is_some(),
        "mode": mode,
        "limit": limit,
        "left_ms": status.remaining.map(millis),
        "holder_count": status.holder_count,
        "holders": status.holders.iter().map(holder).collect::<Value>(),
        "waiters": status.waiters,
        "longest_wait_ms": millis(status.longest_wait),
    });
    with_bytes(fields, "name", &status.name)
}

/// Adds `bytes` as text, and also in hexadecimal if the text cannot be exact.
pub fn with_bytes(mut object: Value, field: &str, bytes: &[u8]) -> Value {
    object[field] = String::from_utf8_lossy(bytes).into();
    if str::from_utf8(bytes).is_err() {
        object[format!("{field}_hex")] = hex::encode(bytes).into();
    }
    object
}

pub fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}

pub fn state(status: &Status) -> String {
    match status.state {
        State::Free => "free".into(),
        State::Foreign => "held by another program".into(),
        State::Held(Mode::Shared) => "shared".into(),
        State::Held(Mode::Permits { limit, .. }) => format!("semaphore of {limit}"),
        State::Held(_) => "exclusive".into(),
    }
}

pub fn holder(holder: &Holder) -> String {
    let mut text = format!("pid {} on {}", holder.pid, printable(holder.host.as_bytes()));
    if !holder.label.is_empty() {
        text += &format!(" ({})", printable(&holder.label));
    }
    text
}

/// The first holder, and how many more there are.
pub fn holders(status: &Status) -> String {
    let first = status.holders.first().map_or_else(|| "another program".into(), holder);
    match status.holder_count {
        0 | 1 => first,
        count => format!("{first} and {} more", count - 1),
    }
}

/// A time to the precision that a person wants.
pub fn time(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{}ms", time.as_millis()),
        1..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

/// A lock's name, state, time left, waiters and holder.
pub fn row(lock: &Status) -> [String; 5] {
    let left = lock.remaining.map_or("-".into(), time);
    let holder = if lock.state == State::Free { "-".into() } else { holders(lock) };
    [printable(&lock.name), state(lock), left, lock.waiters.to_string(), holder]
}

/// A longer cell pushes the rest of its own row along, instead of widening every row.
pub const WIDEST_COLUMN: usize = 48;

/// The lines of a table, its heading first.
pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<_> = [heading.map(String::from)].into_iter().chain(rows).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(|column| widest(column).min(WIDEST_COLUMN));
    let line = |row: &[String; N]| {
        let pad = |(cell, width): (&String, usize)| {
            format!("{cell}{:1$}  ", "", width.saturating_sub(cell.width()))
        };
        row.iter().zip(widths).map(pad).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// As much of `text` as fits in `columns`.
pub fn clip(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.into();
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < columns
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
