//! What the library reports through the `metrics` facade.
//!
//! Install a global recorder, before or after connecting, and every client reports to it. Handles
//! are kept for the life of the process, so do not give the recorder an idle timeout. With no
//! recorder, nothing is timed or allocated. `docs/operations.md` lists the metrics.

mod chain;
mod group;
mod lock;

use std::cell::Cell;
use std::sync::OnceLock;

use ::metrics::{Counter, Histogram, IntoF64, Unit, counter, gauge, histogram};

use self::chain::Chain;
pub use self::group::Grouping;
use self::group::Groups;
pub(crate) use self::lock::{Tenure, Wait};
use crate::backend::{Failure, Fate, Lua};
use crate::error::Error;

/// Bucket bounds that suit the histograms whose names end in `_seconds`.
pub const SECONDS_BUCKETS: &[f64] =
    &[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0];

/// Bucket bounds that suit `redlatch_batch_size`.
pub const BATCH_BUCKETS: &[f64] = &[1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0];

static GROUPING: OnceLock<Grouping> = OnceLock::new();

/// Sets how this process groups names. It says `false`, and does nothing, once a grouping is in use.
#[must_use]
pub fn set_grouping(grouping: Grouping) -> bool {
    GROUPING.set(grouping).is_ok()
}

/// The process's handles.
struct Meter {
    groups: Groups,
    batches: Chain<String, Histogram>,
    renewals: [Counter; 3],
    retries: [Counter; 3],
}

/// `None` until a recorder is installed.
#[inline]
fn meter() -> Option<&'static Meter> {
    static METER: OnceLock<Meter> = OnceLock::new();
    METER.get().or_else(|| has_recorder().then(|| METER.get_or_init(Meter::new)))
}

/// The facade does not say whether it has a recorder, but only a live handle asks for its value.
fn has_recorder() -> bool {
    struct One<'a>(&'a Cell<bool>);
    impl IntoF64 for One<'_> {
        fn into_f64(self) -> f64 {
            self.0.set(true);
            1.0
        }
    }
    let was_asked = Cell::new(false);
    gauge!("redlatch_info", "version" => env!("CARGO_PKG_VERSION")).set(One(&was_asked));
    was_asked.get()
}

impl Meter {
    fn new() -> Self {
        describe();
        Self {
            groups: Groups::new(*GROUPING.get_or_init(Grouping::default)),
            batches: Chain::default(),
            renewals: ["renewed", "gone", "failed"]
                .map(|outcome| counter!("redlatch_renewals_total", "outcome" => outcome)),
            retries: ["not_run", "unconfirmed", "unknown"]
                .map(|reason| counter!("redlatch_retries_total", "reason" => reason)),
        }
    }
}

fn describe() {
    ::metrics::describe_gauge!("redlatch_info", "The library's version");
    for (name, help) in [
        ("redlatch_acquires_total", "Requests for a lock, by how they ended"),
        ("redlatch_slow_waits_total", "Waits for a lock that passed slow_wait"),
        ("redlatch_leases_lost_total", "Leases that ended before their holders released them"),
        ("redlatch_renewals_total", "Attempts to renew a lease"),
        ("redlatch_retries_total", "Calls sent again, by what became of the attempt before"),
        ("redlatch_sale_calls_total", "Changes asked of a sale, by their answers"),
        ("redlatch_ledger_calls_total", "Postings asked of a ledger, by their answers"),
    ] {
        ::metrics::describe_counter!(name, help);
    }
    for (name, unit, help) in [
        ("redlatch_wait_seconds", Unit::Seconds, "From a request for a lock to its end"),
        ("redlatch_hold_seconds", Unit::Seconds, "From a grant to its release or loss"),
        ("redlatch_batch_size", Unit::Count, "Operations that were sent together"),
    ] {
        ::metrics::describe_histogram!(name, unit, help);
    }
}

pub(crate) fn batch(script: &Lua, size: usize) {
    if let Some(meter) = meter() {
        let name = &*script.name;
        let new = || (name.into(), histogram!("redlatch_batch_size", "script" => name.to_owned()));
        meter.batches.find_or_add(|known| known == name, new).record(size as f64);
    }
}

/// `Ok` says whether the server still had the lease.
pub(crate) fn renewal(outcome: Result<bool, &Failure>) {
    if let Some(Meter { renewals: [renewed, gone, failed], .. }) = meter() {
        outcome.map_or(failed, |is_held| if is_held { renewed } else { gone }).increment(1);
    }
}

pub(crate) fn retry(after: Fate) {
    if let Some(Meter { retries: [not_run, unconfirmed, unknown], .. }) = meter() {
        match after {
            Fate::NotRun | Fate::Refused => not_run.increment(1),
            Fate::Unconfirmed => unconfirmed.increment(1),
            Fate::Unknown => unknown.increment(1),
        }
    }
}

/// Counts the answer to a `call` on the sale or ledger called `name`.
pub(crate) fn answer(
    metric: &'static str,
    name: &[u8],
    call: &'static str,
    answer: Result<&'static str, &Error>,
) {
    if let Some(meter) = meter() {
        let (group, outcome) = (meter.groups.of(name), answer.unwrap_or_else(outcome));
        let key = [metric, call, outcome];
        let new = || {
            let label = group.label.clone();
            (key, counter!(metric, "group" => label, "call" => call, "outcome" => outcome))
        };
        group.answers.find_or_add(|known| *known == key, new).increment(1);
    }
}

fn outcome(error: &Error) -> &'static str {
    match error {
        Error::Busy { .. } => "busy",
        Error::Lost { .. } => "lost",
        Error::Recovering { .. } => "recovering",
        Error::Unavailable { .. } => "unavailable",
        Error::Unknown { .. } => "unknown",
        Error::Refused { .. } => "refused",
        Error::Invalid(_) | Error::NotFound(_) | Error::Script { .. } => "invalid",
    }
}
