//! The record of what a script did, as `lua/script/trace.lua` keeps it.

use super::Value;
use crate::error::{Result, printable};

/// What a script did, and how it ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Trace {
    /// Its commands and log lines, in order, up to its end or its error.
    pub steps: Vec<Step>,
    /// What [`Client::eval`](crate::Client::eval) would have given.
    pub result: Result<Value>,
}

/// One thing that a script did.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// A `redis.call` or `redis.pcall`.
    Command {
        /// The command and its arguments.
        words: Vec<Vec<u8>>,
        /// Its reply, or its error in words that are safe to print.
        reply: Result<Value, String>,
    },
    /// A `redis.log`.
    Log {
        /// From 0 for `LOG_DEBUG` to 3 for `LOG_WARNING`.
        level: u8,
        /// What was logged.
        text: Vec<u8>,
    },
    /// This many steps followed the 10,000 that are kept.
    Omitted(u64),
}

pub(super) fn bytes(value: Value) -> Vec<u8> {
    redis::from_redis_value(value).unwrap_or_default()
}

pub(super) fn step(value: Value) -> Option<Step> {
    let mut items = value.into_sequence().ok()?.into_iter();
    let (kind, words) = (bytes(items.next()?), items.next()?.into_sequence().ok()?);
    let words: Vec<_> = words.into_iter().map(bytes).collect();
    Some(match (&kind[..], items.next().unwrap_or(Value::Nil)) {
        (b"call", reply) => Step::Command { words, reply: Ok(reply) },
        (b"fail", message) => Step::Command { words, reply: Err(printable(&bytes(message))) },
        (b"log", Value::Int(level)) => Step::Log { level: level as u8, text: words.join(&b' ') },
        (_, count) => Step::Omitted(redis::from_redis_value(count).ok()?),
    })
}
