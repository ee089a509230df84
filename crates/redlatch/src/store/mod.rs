//! What sales and ledgers share: their keys, their ids, their log, and how they are asked.
//!
//! Every request is safe to send twice and late. One that changes something names the store's
//! *life*, a number drawn at its creation, so it cannot reach a later store of the same name.
//! `lua/include/store.lua` is the other half.

mod admin;
mod answer;
mod log;
mod request;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rand::RngExt;
use rand::distr::Alphanumeric;
use rand::rngs::StdRng;

pub(crate) use self::answer::{Answer, Word};
pub use self::log::Page;
pub(crate) use self::log::{Position, Record};
pub(crate) use self::request::{Id, Operation};
use crate::backend::{Batcher, Call, Failure, Words};
use crate::error::{Error, Result, printable};
use crate::{Client, host, keys};

/// The greatest amount, balance, stock or quantity: 2^53 − 1, up to which a script counts exactly.
pub const MAX_AMOUNT: i64 = (1 << 53) - 1;

/// How many stores a client remembers the life of. Forgetting one costs a round trip.
const REMEMBERED: usize = 4096;

/// A sale or a ledger, as far as this module tells them apart.
pub(crate) struct Kind {
    pub noun: &'static str,
    /// The counter of its changes.
    pub metric: &'static str,
    /// The kinds of its side keys, in the order of the scripts' KEYS.
    pub keys: [&'static str; 7],
}

/// What one client knows of all its stores.
pub(crate) struct Stores {
    places: Mutex<HashMap<Vec<u8>, Arc<Place>>>,
    rng: Mutex<StdRng>,
}

impl Stores {
    pub fn new() -> Self {
        Self { places: Mutex::default(), rng: host::rng().into() }
    }

    /// 119 random bits, so that an order's id cannot be guessed.
    fn draw_id(&self) -> [u8; 20] {
        let mut rng = self.rng.lock();
        std::array::from_fn(|_| rng.sample(Alphanumeric))
    }

    fn draw_life(&self) -> u64 {
        self.rng.lock().random_range(1..=MAX_AMOUNT.unsigned_abs())
    }
}

/// Where one store is.
struct Place {
    head: Vec<u8>,
    keys: Words,
    slot: u16,
    /// The last that the server told of, or 0.
    life: AtomicU64,
}

impl Place {
    fn call(&self, life: impl AsRef<[u8]>) -> Call {
        let mut call = Call { slot: self.slot, keys: self.keys.clone(), args: Words::default() };
        call.args.push(life);
        call
    }

    fn life(&self) -> u64 {
        self.life.load(Relaxed)
    }

    fn learn(&self, life: u64) {
        self.life.store(life, Relaxed);
    }
}

/// One sale or ledger, which need not exist.
#[derive(Clone)]
pub(crate) struct Store {
    pub client: Client,
    kind: &'static Kind,
    name: Arc<[u8]>,
    place: Arc<Place>,
}

impl Store {
    pub fn new(client: &Client, kind: &'static Kind, name: &[u8]) -> Self {
        let core = client.core();
        let keys = &core.config.keys;
        // A name that is too long is refused by each call, before its keys are used.
        let short = &name[..name.len().min(keys::MAX_NAME)];
        let slot = keys::slot(&keys.lock(short));
        let mut places = core.stores.places.lock();
        if places.len() >= REMEMBERED {
            places.clear();
        }
        let place = places.entry(keys.side(slot, kind.keys[0], short)).or_insert_with_key(|head| {
            let mut words = Words::default();
            for side in kind.keys {
                words.push(keys.side(slot, side, short));
            }
            Arc::new(Place { head: head.clone(), keys: words, slot, life: 0.into() })
        });
        Self { client: client.clone(), kind, name: name.into(), place: place.clone() }
    }

    pub fn log_key(&self) -> &[u8] {
        self.place.keys.iter().nth(1).unwrap_or_default()
    }

    /// As in `sale "shoes"`.
    pub fn title(&self) -> String {
        format!("{} \"{}\"", self.kind.noun, printable(&self.name))
    }

    /// The way to the server, if the name is valid.
    fn batcher(&self) -> Result<&Arc<Batcher>> {
        if !(1..=keys::MAX_NAME).contains(&self.name.len()) {
            keys::check_name(&format!("a {}'s name", self.kind.noun), &self.name)?;
        }
        self.client.only_server(self.kind.noun)
    }

    fn error(&self, failure: Failure) -> Error {
        self.client.core().lane.error(failure)
    }

    /// The error for stored data that is not as Redlatch leaves it.
    pub fn damaged(&self, what: impl std::fmt::Display) -> Error {
        let server = self.client.core().lane.address();
        Error::Refused { server, reason: format!("{} {what}", self.title()) }
    }

    /// The error for an answer that is none of a call's outcomes.
    pub fn refusal(&self, answer: Answer) -> Error {
        match answer.word {
            Word::Missing => Error::NotFound(self.title()),
            Word::Format => self.damaged("is stored in a format that this version cannot read"),
            Word::Remains => self.damaged("has lost some of its keys; delete it first"),
            Word::Reused => Error::Invalid(format!(
                "{} has already seen this id with other arguments; nothing changed",
                self.title()
            )),
            word => self.damaged(format_args!("gave an answer that does not fit: {word:?}")),
        }
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.title())
    }
}

/// Refuses a number outside `least..=MAX_AMOUNT`; `what` is as in "an amount".
pub(crate) fn check_number(what: &str, number: impl Into<i128>, least: i64) -> Result<()> {
    let number = number.into();
    if (least.into()..=MAX_AMOUNT.into()).contains(&number) {
        return Ok(());
    }
    Err(Error::Invalid(format!("{what} must be from {least} to {MAX_AMOUNT}, not {number}")))
}

/// A time span in ms, from 1 ms to ten years.
pub(crate) fn check_span(what: &str, span: Duration) -> Result<u64> {
    let millis = u64::try_from(span.as_millis()).ok();
    let millis = millis.filter(|millis| (1..=3650 * 86_400_000).contains(millis));
    millis.ok_or_else(|| Error::Invalid(format!("{what} must be from 1 ms to 3650 days")))
}

/// The server's time in ms, where 0 stands for none.
pub(crate) fn time(millis: u64) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis)).filter(|_| millis > 0)
}
