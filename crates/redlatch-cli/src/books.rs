//! What the commands for sales and ledgers share: numbers, pages, and how an answer is shown.

use std::ffi::OsString;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

use redlatch::{MAX_AMOUNT, Page};
use serde_json::{Value, json};

use crate::exit::{Exit, Outcome, REFUSED};
use crate::output::{print, print_json, say};

/// Reads a whole number. `12.50` and `1e3` are refused, not rounded or guessed at.
pub fn integer(text: &str) -> Result<i64, String> {
    let text = text.trim();
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err("it must be a whole number in plain digits, with no point, exponent or \
                    separator; give money in minor units, such as 1250 for 12.50"
            .into());
    }
    let number = text.parse().ok().filter(|number| (-MAX_AMOUNT..=MAX_AMOUNT).contains(number));
    number.ok_or_else(|| format!("it is beyond the limit of {MAX_AMOUNT}"))
}

pub fn count(text: &str) -> Result<u64, String> {
    integer(text)?.try_into().map_err(|_| "it must not be negative".into())
}

pub fn bytes(text: &Option<OsString>) -> Option<&[u8]> {
    text.as_ref().map(|text| text.as_bytes())
}

pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}

#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print JSON: one object, or one a line for a list
    #[arg(long, global = true)]
    pub json: bool,
}

impl Format {
    pub fn show(self, text: impl Display, value: Value) -> Outcome {
        if self.json { print_json(&value) } else { print(text) }
    }

    /// Ends the command with a refusal that belongs to the business, not to the machinery.
    pub fn refuse(self, reason: impl Into<String>, value: Value) -> Outcome {
        if self.json {
            print_json(&value)?;
        }
        Err(Exit::Failure(REFUSED, reason.into()))
    }

    pub fn trimmed(self, asked: u64, through: u64) -> Outcome {
        if through < asked {
            say("the rest does not exist yet, or a consumer group has not acknowledged it");
        }
        self.show(format_args!("trimmed through {through}"), json!({ "trimmed": through }))
    }

    pub fn deleted(self, existed: bool, what: &str) -> Outcome {
        let value = json!({ "deleted": existed });
        match existed {
            true => self.show("deleted", value),
            false => self.refuse(format!("there is no such {what}"), value),
        }
    }
}

/// Which part of a log to list.
#[derive(clap::Args)]
pub struct Range {
    /// Start after this number
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = count)]
    after: u64,

    /// List at most this many [default: all]
    #[arg(long, value_name = "N", value_parser = count)]
    count: Option<u64>,
}

impl Range {
    /// Shows each item up to the last that there was at the start. `show` gives its number.
    pub async fn list<T>(
        &self,
        fetch: impl AsyncFn(u64, usize) -> redlatch::Result<Page<T>>,
        show: impl Fn(T) -> Outcome<u64>,
    ) -> Outcome {
        let (mut after, mut left, mut end) = (self.after, self.count.unwrap_or(u64::MAX), u64::MAX);
        while left > 0 && after < end {
            let page = fetch(after, left.min(1000) as usize).await?;
            if page.trimmed > after {
                say(format_args!("numbers up to {} have been trimmed", page.trimmed));
            }
            end = if page.items.is_empty() { 0 } else { end.min(page.last) };
            for item in page.items {
                (after, left) = (show(item)?, left - 1);
            }
        }
        Ok(())
    }
}
