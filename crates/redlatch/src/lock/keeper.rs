//! Makes a client's grants, and starts the thread that looks after them.
//!
//! That has a runtime and connections of its own, so a blocked executor or a sleeping script keeps
//! its locks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use rand::RngExt;
use rand::rngs::StdRng;

use super::deadline::Deadline;
use super::grant::{Grant, Name, State, Trace};
use super::lane::Lane;
use super::options::Options;
use super::renewal::{Thread, next_due};
use super::schedule::Schedule;
use super::token::{Fence, Token};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::host::{self, Moment};
use crate::metrics::Tenure;

pub(crate) struct Keeper {
    pub(super) schedule: Arc<Schedule>,
    grace: Duration,
    started: AtomicBool,
    starting: Mutex<()>,
    serials: CachePadded<AtomicU64>,
    tokens: CachePadded<Mutex<StdRng>>,
}

impl Keeper {
    pub fn new(config: &Config, tokens: StdRng) -> Self {
        Self {
            schedule: Arc::default(),
            grace: config.grace,
            started: AtomicBool::new(false),
            starting: Mutex::new(()),
            serials: Default::default(),
            tokens: Mutex::new(tokens).into(),
        }
    }

    /// Starts the thread unless it runs. This comes before any request that could take a lock.
    pub(super) fn start(&self, lane: &Lane) -> Result<()> {
        if self.started.load(Relaxed) {
            return Ok(());
        }
        let _starting = self.starting.lock();
        if !self.started.load(Relaxed) {
            let thread = Thread::new(lane, self.schedule.clone(), self.grace);
            host::spawn_thread(thread.run()).map_err(|error| Error::Unavailable {
                server: lane.address(),
                reason: format!("the thread that renews leases could not start: {error}"),
            })?;
            self.started.store(true, Relaxed);
        }
        Ok(())
    }

    pub(super) fn new_token(&self) -> Token {
        Token(self.tokens.lock().random())
    }

    pub(super) fn new_grant(
        &self,
        name: Name,
        token: Token,
        options: &Options,
        lane: &Lane,
    ) -> Arc<Grant> {
        // A first TTL longer than the rest counts as an edit, so that renewals do not shorten it.
        let edits = u32::from(options.first_millis() > options.ttl.millis());
        let state = State {
            mode: options.mode,
            fence: Fence(0),
            ttl: options.ttl,
            renews: true,
            is_short: false,
            deadline: Deadline::pending(),
            keep_until: Moment::START,
            edition: 0,
            edit_turn: 0,
            longest_millis: options.first_millis(),
            entry: None,
            clean_up: None,
            tenure: Tenure::NONE,
            traces: vec![Trace { edits, ..Trace::default() }; lane.sites.len()].into(),
        };
        Arc::new(Grant {
            name,
            token,
            about: [&*lane.sites[0].context.origin, &options.label].concat().into(),
            serial: self.serials.fetch_add(1, Relaxed),
            state: Mutex::new(state),
            due: Mutex::new(None),
            changed: Default::default(),
            editing: Default::default(),
        })
    }

    /// When a valid lease next needs attention.
    pub(super) fn next_due(&self, state: &State, now: Moment) -> Moment {
        next_due(state, now, self.grace)
    }

    /// Finishes the releases under way, within `timeout`, and lets the thread end.
    pub fn close(&self, timeout: Duration) {
        self.schedule.flush(timeout);
        self.schedule.close();
    }
}
