//! Durations as people type them.

use std::time::Duration;

use crate::error::{Error, Result, printable};

/// Reads a duration as URLs and the command write it: `500ms`, `1.5s`, `2m`, `1h`, `3d`, or a bare
/// number of seconds.
///
/// # Errors
///
/// [`Error::Invalid`] for anything else, negative durations included.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let text = text.trim();
    let bare = text.bytes().all(|b| b.is_ascii_digit() || b == b'.');
    let parsed = if bare {
        text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
    } else if text.contains('M') {
        // The parser reads `5M` as months, where people mean minutes.
        None
    } else {
        humantime::parse_duration(text).ok()
    };
    parsed.ok_or_else(|| {
        Error::Invalid(format!(
            "\"{}\" is not a duration; write it like 500ms, 1.5s, 2m, 1h or 3d",
            printable(text.as_bytes())
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_and_bare_seconds_are_read() {
        let cases = [("500ms", 500), ("1.5s", 1500), ("2m", 120_000), ("1h", 3_600_000)];
        let more = [("3d", 259_200_000), ("7", 7000), (".25", 250), ("0", 0), (" 1s\r\n", 1000)];
        for (text, millis) in cases.into_iter().chain(more) {
            assert_eq!(parse_duration(text).unwrap(), Duration::from_millis(millis), "{text}");
        }
    }

    #[test]
    fn ambiguous_and_negative_durations_are_refused() {
        for text in ["", "-1", "-1s", "1,5s", "5M", "1e3", "inf", "1.2.3", "soon", "9e99d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
