//! The bytes that a client has allocated and not freed. Unlike its resident memory, they leave out
//! what the allocator keeps after a burst, so they tell a leak from that.

use std::alloc::System;
use std::io::{self, Write};
use std::time::Duration;

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::history::{self, Event};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// Prints them several times a second.
pub async fn report(mut stopped: watch::Receiver<()>) -> io::Result<()> {
    while timeout(Duration::from_millis(200), stopped.changed()).await.is_err() {
        let stats = ALLOCATOR.stats();
        let bytes = stats.bytes_allocated.saturating_sub(stats.bytes_deallocated);
        io::stdout().write_all(history::line(&Event::Heap(bytes as u64)).as_bytes())?;
    }
    Ok(())
}
