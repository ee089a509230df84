//! The store's clock, which both `TIME` and expiry follow.
//!
//! It is the machine's monotonic clock plus an origin that is taken from the wall clock once a boot,
//! so setting the wall clock ends no lease. It never steps back: no time is given out until a later
//! one, the horizon, is safe on disk, and the next boot starts no earlier than that.

use rusqlite::Connection;

use super::super::fault::Result;
use super::Flush;
use crate::host::{self, Moment};

/// How far the horizon is put ahead, in microseconds. Longer would mean fewer flushes, but a clock
/// that is ahead after a quick reboot.
const STRIDE: i64 = 8_000_000;

#[derive(Default)]
pub(super) struct Reading {
    pub now: i64,
    pub forgot: i64,
    pub flush: Flush,
}

pub(super) fn uptime() -> i64 {
    (Moment::now() - Moment::START).as_micros() as i64
}

/// Gives the clock a new origin if it needs one.
pub(super) fn set(db: &Connection) -> Result<()> {
    let transaction = db.unchecked_transaction()?;
    let (stored_boot, origin, horizon): (String, i64, i64) =
        db.query_row("SELECT boot, origin, horizon FROM meta", [], |row| row.try_into())?;
    let (boot, wall, uptime) = (host::boot_id(), host::wall_clock().as_micros() as i64, uptime());
    let now = origin.saturating_add(uptime);

    let rebooted = origin == 0
        || boot.as_ref().is_some_and(|boot| !stored_boot.is_empty() && *boot != stored_boot)
        || now < horizon.saturating_sub(STRIDE);
    // A wall clock that was set forward is followed once that can make nothing expire.
    let has_leases = || db.prepare("SELECT 1 FROM keys WHERE expires >= ?")?.exists([now / 1000]);
    if rebooted || (wall.saturating_sub(now) > STRIDE && !has_leases()?) {
        let origin = wall.max(horizon) - uptime;
        db.execute("UPDATE meta SET boot = ?, origin = ?", (boot.unwrap_or_default(), origin))?;
    }
    Ok(transaction.commit()?)
}

pub(super) fn read(db: &Connection) -> Result<Reading> {
    let (origin, horizon, forgot): (i64, i64, i64) = db
        .prepare_cached("SELECT origin, horizon, forgot FROM meta")?
        .query_row([], |row| row.try_into())?;
    let now = origin.saturating_add(uptime());
    // It is moved in good time, so that a process that keeps renewing never waits for the disk.
    let flush = match horizon.saturating_sub(now) {
        ..=0 => Flush::InTurn,
        left if left < STRIDE / 2 => Flush::Soon,
        _ => Flush::Never,
    };
    if flush != Flush::Never {
        db.execute("UPDATE meta SET horizon = ?", [now.saturating_add(STRIDE)])?;
    }
    Ok(Reading { now, forgot, flush })
}
