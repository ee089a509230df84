//! The cost of keeping many locks.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use nix::sys::resource::{UsageWho, getrusage};

use crate::harness::{Bench, report};
use crate::server::cpu_seconds;

const LOCKS: usize = 100_000;
const HOLD: Duration = Duration::from_secs(30);

/// The most memory that this process has had resident, in bytes.
fn peak_memory() -> f64 {
    getrusage(UsageWho::RUSAGE_SELF).unwrap().max_rss() as f64 * 1024.0
}

pub fn run(bench: &Bench) {
    let server = bench.server();
    let client = bench.client(&server.url());
    let memory = peak_memory();
    let acquires =
        stream::iter(0..LOCKS).map(|n| client.lock(format!("order:payment:{n}")).acquire());
    let guards: Vec<_> =
        bench.runtime.block_on(acquires.buffer_unordered(256).map(Result::unwrap).collect());

    let (cpu, started) = (cpu_seconds(server), Instant::now());
    std::thread::sleep(HOLD);
    let load = (cpu_seconds(server) - cpu) / started.elapsed().as_secs_f64();
    let memory = peak_memory() - memory;

    let releases = stream::iter(guards).map(redlatch::Guard::release).buffer_unordered(256);
    let lost = bench
        .runtime
        .block_on(releases.filter(|released| std::future::ready(released.is_err())).count());
    let rows = [
        ("lost", lost as f64),
        ("client memory at its peak, bytes each", memory / LOCKS as f64),
        ("renewal, % of a server core", load * 100.0),
    ];
    report("100,000 locks held for 30 s", &rows);
}
