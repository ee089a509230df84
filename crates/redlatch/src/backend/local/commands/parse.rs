//! Numbers as Redis reads and writes them.

use super::{Result, error};

/// Only the one plain spelling: no `+`, no leading zero, no space.
pub(super) fn integer(word: &[u8]) -> Result<i64> {
    let number = str::from_utf8(word).ok().and_then(|text| text.parse::<i64>().ok());
    number
        .filter(|&number| itoa::Buffer::new().format(number).as_bytes() == word)
        .ok_or_else(|| error("value is not an integer or out of range"))
}

pub(super) fn count(word: &[u8]) -> Result<i64> {
    let count = integer(word).ok().filter(|&count| count >= 0);
    count.ok_or_else(|| error("value is out of range, must be positive"))
}

pub(super) fn float(word: &[u8]) -> Result<f64> {
    let number = str::from_utf8(word).ok().and_then(|text| text.parse::<f64>().ok());
    number.filter(|number| !number.is_nan()).ok_or_else(|| error("value is not a valid float"))
}

/// The shortest text that reads back as `number`.
pub(in super::super) fn format_float(number: f64) -> String {
    match number.abs() {
        0.0 | 1e-4..1e17 | f64::INFINITY => number.to_string(),
        1.0.. => format!("{number:e}").replace('e', "e+"),
        _ => format!("{number:e}").to_lowercase(),
    }
}

pub(super) fn add(number: i64, step: i64) -> Result<i64> {
    number.checked_add(step).ok_or_else(|| error("increment or decrement would overflow"))
}

/// The text of the sum of `old`, or zero, and `step`.
pub(super) fn add_floats(old: Option<&[u8]>, step: f64) -> Result<String> {
    let sum = old.map_or(Ok(0.0), float)? + step;
    if !sum.is_finite() {
        return Err(error("increment would produce NaN or Infinity"));
    }
    // Redis adds with more precision and then rounds, which makes 0.1 and 0.2 come to 0.3.
    let rounded = if sum.fract() == 0.0 { sum } else { float(format!("{sum:.14e}").as_bytes())? };
    Ok(rounded.to_string())
}

/// The first and last of `size` places that `start` and `stop` cover, if they cover any.
pub(super) fn indexes(start: i64, stop: i64, size: i64) -> Option<(i64, i64)> {
    let place = |index: i64| if index < 0 { index + size } else { index };
    let (first, last) = (place(start).max(0), place(stop).min(size - 1));
    (first <= last).then_some((first, last))
}

/// How a command states an expiry.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expiry {
    Seconds,
    Millis,
    AtSeconds,
    AtMillis,
}

impl Expiry {
    pub fn from_option(option: &[u8]) -> Option<Self> {
        match option {
            b"EX" => Some(Self::Seconds),
            b"PX" => Some(Self::Millis),
            b"EXAT" => Some(Self::AtSeconds),
            b"PXAT" => Some(Self::AtMillis),
            _ => None,
        }
    }

    /// The milliseconds in its unit, and the time that it counts from.
    pub fn scale(self, now: i64) -> (i64, i64) {
        match self {
            Self::Seconds => (1000, now),
            Self::Millis => (1, now),
            Self::AtSeconds => (1000, 0),
            Self::AtMillis => (1, 0),
        }
    }

    /// The time in milliseconds that `word` stands for. The number must be at least `least`.
    pub fn time(self, word: &[u8], least: i64, now: i64) -> Result<i64> {
        let (unit, from) = self.scale(now);
        let number = Some(integer(word)?).filter(|&number| number >= least);
        let time = number.and_then(|number| number.checked_mul(unit)?.checked_add(from));
        time.ok_or_else(|| error("invalid expire time"))
    }
}
