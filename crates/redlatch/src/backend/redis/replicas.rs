//! What is known of one primary's replicas, and so what a write needs before it counts.
//!
//! A write that every replica has survives any failover. Short of that, a failover may already have
//! happened, since a promoted replica simply drops off its primary's list. So a replica that goes
//! missing is still counted, and while one is missing an authority must vouch for the primary.

use std::time::Duration;

use tokio::time::Instant;

use super::info::Info;

/// INFO is read again, in the same pipeline as a call, once it is this old.
const FRESH: Duration = Duration::from_secs(1);
/// How long a replica that missed a WAIT is not waited for. By then INFO shows whether it is silent.
const BENCHED: Duration = Duration::from_millis(2500);
/// How long a replica that has left the list is still counted.
const MISSED: Duration = Duration::from_secs(600);

#[derive(Clone, Default)]
pub(super) struct Replicas {
    /// How many the sentinels or the cluster list.
    pub announced: u32,
    /// The most that the primary has listed lately.
    most: u32,
    most_seen: Option<Instant>,
    /// How many are worth waiting for.
    prompt: u32,
    read: Option<Instant>,
    shortfall: Option<Instant>,
}

impl Replicas {
    pub fn learn(&mut self, info: &Info) {
        let now = Instant::now();
        // A backlog with no replica shows that one was here, if only before this client was.
        let listed = u32::max(info.number("connected_slaves"), info.number("repl_backlog_active"));
        if listed >= self.most || self.most_seen.is_none_or(|seen| now - seen > MISSED) {
            (self.most, self.most_seen) = (listed, Some(now));
        }
        self.prompt =
            info.prompt_replicas().min(if self.is_benched() { self.prompt } else { u32::MAX });
        self.read = Some(now);
    }

    pub fn fell_short(&mut self, confirmed: u32) {
        (self.prompt, self.shortfall) = (confirmed, Some(Instant::now()));
    }

    /// How many must have a write for it to count with no appeal.
    pub fn known(&self) -> u32 {
        self.most.max(self.announced)
    }

    pub fn prompt(&self) -> u32 {
        self.prompt
    }

    /// How many to wait for where INFO is forbidden, and so cannot show which are silent.
    pub fn presumed_prompt(&self) -> u32 {
        if self.is_benched() { self.prompt } else { self.known() }
    }

    fn is_benched(&self) -> bool {
        self.shortfall.is_some_and(|at| at.elapsed() < BENCHED)
    }

    pub fn is_stale(&self) -> bool {
        self.read.is_none_or(|read| read.elapsed() > FRESH)
    }

    /// Whether there were none a moment ago. A client with waiters reads INFO often enough.
    pub fn are_absent(&self) -> bool {
        self.known() == 0 && self.read.is_some_and(|read| read.elapsed() < FRESH * 3)
    }
}
