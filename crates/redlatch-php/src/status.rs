//! What a server says of a lock.

use redlatch::{Mode, State, Status};

use crate::engine::{Bytes, Record, records};

records! {
    LockStatus {
        name: Bytes,
        state: &'static str,
        limit: Option<u32>,
        remaining: Option<f64>,
        holder_count: u64,
        holders: Vec<Holder>,
        waiters: u64,
        longest_wait: f64,
    }
    Holder { host: String, pid: u32, label: Bytes, fence: u64, permits: u32, remaining: f64 }
}

pub fn declare() -> ext_php_rs::error::Result<()> {
    LockStatus::declare()?;
    Holder::declare()
}

pub fn mode_name(mode: Mode) -> &'static str {
    match mode {
        Mode::Exclusive => "exclusive",
        Mode::Shared => "shared",
        _ => "semaphore",
    }
}

impl From<Status> for LockStatus {
    fn from(status: Status) -> Self {
        let holder = |holder: redlatch::Holder| Holder {
            host: holder.host,
            pid: holder.pid,
            label: Bytes(holder.label),
            fence: holder.fence.get(),
            permits: holder.permits,
            remaining: holder.remaining.as_secs_f64(),
        };
        Self {
            name: Bytes(status.name),
            state: match status.state {
                State::Free => "free",
                State::Held(mode) => mode_name(mode),
                State::Foreign => "foreign",
            },
            limit: match status.state {
                State::Held(Mode::Permits { limit, .. }) => Some(limit),
                _ => None,
            },
            remaining: status.remaining.map(|left| left.as_secs_f64()),
            holder_count: status.holder_count,
            holders: status.holders.into_iter().map(holder).collect(),
            waiters: status.waiters,
            longest_wait: status.longest_wait.as_secs_f64(),
        }
    }
}
