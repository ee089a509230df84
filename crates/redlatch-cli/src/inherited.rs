//! The leases of the `run`s around this one, passed down in the environment.
//!
//! The environment only says what to ask: a lease is re-entered if the server confirms its token.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use redlatch::internal::printable;
use redlatch::{Client, Lease, Mode, Token};

use crate::exit::{Exit, Outcome};

/// Words of the form `NAME_IN_HEX:TOKEN:FENCE:MODE`, outermost first.
const VARIABLE: &str = "REDLATCH_HELD";

/// One lock that a job runs under.
#[derive(Clone)]
pub struct Held {
    pub name: Vec<u8>,
    token: Token,
    fence: u64,
    mode: String,
}

fn mode_word(mode: Mode) -> String {
    match mode {
        Mode::Shared => "shared".into(),
        Mode::Permits { limit, .. } => format!("permits={limit}"),
        _ => "exclusive".into(),
    }
}

impl From<&Lease> for Held {
    fn from(lease: &Lease) -> Self {
        let (name, mode) = (lease.name().into(), mode_word(lease.mode()));
        Self { name, token: lease.token(), fence: lease.fence().get(), mode }
    }
}

impl Held {
    fn parse(word: &str) -> Option<Self> {
        let mut fields = word.split(':');
        Some(Self {
            name: hex::decode(fields.next()?).ok()?,
            token: fields.next()?.parse().ok()?,
            fence: fields.next()?.parse().ok()?,
            mode: fields.next()?.into(),
        })
    }

    fn word(&self) -> String {
        format!("{}:{}:{}:{}", hex::encode(&self.name), self.token, self.fence, self.mode)
    }
}

pub struct Inherited(Vec<Held>);

impl Inherited {
    pub fn from_environment() -> Self {
        let words = std::env::var(VARIABLE).unwrap_or_default();
        Self(words.split_whitespace().filter_map(Held::parse).collect())
    }

    pub fn is_nested(&self) -> bool {
        !self.0.is_empty()
    }

    /// The outer lease that serves a request for `name` in `mode`, if there is one.
    pub async fn find(&self, client: &Client, name: &[u8], mode: Mode) -> Outcome<Option<Held>> {
        for held in self.0.iter().rev().filter(|held| held.name == name) {
            if !client.holds(name, held.token).await? {
                continue;
            }
            let wanted = mode_word(mode);
            if held.mode == wanted || held.mode == mode_word(Mode::Exclusive) {
                return Ok(Some(held.clone()));
            }
            return Err(Exit::usage(format!(
                "an outer run holds \"{}\" as {}, so this one would wait for ever to have it as \
                 {wanted}",
                printable(name),
                held.mode
            )));
        }
        Ok(None)
    }

    /// Tells `job` of `held`, its own locks in the order that they were named, and of the outer ones.
    pub fn export(&self, held: &[&Held], job: &mut Command) {
        if let Some(first) = held.first() {
            job.env("REDLATCH_NAME", OsStr::from_bytes(&first.name));
            job.env("REDLATCH_FENCE", first.fence.to_string());
            job.env("REDLATCH_TOKEN", first.token.to_string());
        }
        let fences: Vec<_> = held.iter().map(|held| held.fence.to_string()).collect();
        job.env("REDLATCH_FENCES", fences.join(" "));
        let is_outer = |held: &Held| self.0.iter().any(|outer| outer.token == held.token);
        let all = self.0.iter().chain(held.iter().copied().filter(|held| !is_outer(held)));
        job.env(VARIABLE, all.map(Held::word).collect::<Vec<_>>().join(" "));
    }
}
