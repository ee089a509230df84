//! A lock's status as text and as JSON. Neither shows a token, and any bytes are safe in both.

use std::time::Duration;

use redlatch::{Holder, Mode, State, Status, printable};
use serde_json::{Value, json};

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
