//! Real servers and a fault proxy for tests and benchmarks.
//!
//! Everything here is synchronous and runs on threads of its own, so it serves plain and async
//! tests alike. What cannot be set up panics: a test never passes by being skipped.

pub mod cluster;
pub mod durable;
mod php;
mod port;
mod process;
mod proxy;
pub mod replica;
pub mod sentinel;
mod server;
mod tls;

use std::time::{Duration, Instant};

pub use php::Php;
pub use port::free_port;
pub use proxy::{Counter, Match, Proxy, Rule};
pub use server::{Server, ServerBuilder};
pub use tls::Tls;

/// How long a test waits for something that should happen. It allows for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Blocks until `condition` holds, and panics with `what` if it does not within [`PATIENCE`].
///
/// It blocks the thread, so tasks on a single-threaded runtime do not run meanwhile.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        let pause = start.elapsed() / 10;
        std::thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(20)));
    }
}
