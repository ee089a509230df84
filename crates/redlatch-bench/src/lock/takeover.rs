//! How soon a waiter has the lock once a dead holder's lease has run out.

use std::time::{Duration, Instant};

use crate::harness::{Bench, percentile, report};

const TTL: Duration = Duration::from_millis(100);

pub fn run(bench: &Bench) {
    let url = bench.server().url();
    let (holder, waiter) = (bench.client(&url), bench.client(&url));
    let delay = |_| {
        bench.runtime.block_on(async {
            let expires = Instant::now() + TTL;
            holder.lock("orphan").ttl(TTL).acquire().await.unwrap().detach().unwrap();
            let taken = waiter.lock("orphan").run(async |_| Instant::now()).await.unwrap();
            taken.checked_duration_since(expires).expect("two holders").as_secs_f64() * 1000.0
        })
    };
    let mut delays: Vec<_> = (0..40).map(delay).collect();
    let rows =
        [("median, ms", percentile(&mut delays, 0.5)), ("worst, ms", percentile(&mut delays, 1.0))];
    report("From a dead holder's expiry to the waiter's grant", &rows);
}
