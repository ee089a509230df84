//! Keeps track of the locks on a server of any size, with a bounded amount of work for each look.
//!
//! A scan, which goes on where the last look left it, only finds names. Each look then asks about
//! every name that it knows, so it can miss a lock but never shows one as it no longer is.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use crate::backend::{Cursor, SCAN_COUNT};
use crate::error::{Error, Result};
use crate::host::Moment;
use crate::{Client, Config, State, Status, keys};

/// The most names that are carried from one look to the next, and about the most that one finds.
const TRACKED: usize = 5000;
/// Locks asked about at once, which keeps each stretch of server time short.
const AT_ONCE: usize = 64;

/// Follows the locks whose names match a pattern.
pub struct Survey {
    config: Config,
    pattern: Vec<u8>,
    steps: u32,
    with_foreign: bool,
    client: Option<Client>,
    /// One for each server of a Redlock; otherwise one.
    scans: Vec<Scan>,
    known: BTreeSet<Vec<u8>>,
    /// When a lock was last dropped from `known` for want of room or of an answer.
    dropped: Option<Moment>,
}

/// What one look found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Locks {
    /// The locks that are held or waited for, by name.
    pub held: Vec<Status>,
    /// Every lock that has been held for longer than this is among them. `None` if that cannot be
    /// said: no scan has got through yet, or there are too many locks.
    pub horizon: Option<Duration>,
    /// Whether this look alone covered every key.
    pub is_complete: bool,
    /// What kept it from some or all of the locks.
    pub problem: Option<Error>,
}

#[derive(Default)]
struct Scan {
    /// A cluster's node that the scan passed over, and that has not answered since.
    skipped: Option<usize>,
    cursor: Cursor,
    /// When the pass under way began; `None` if it has had to skip a node.
    began: Option<Moment>,
    /// When the last whole pass began.
    covers: Option<Moment>,
}

impl Survey {
    /// Follows the names that match the glob `pattern`. Each look scans about `keys` keys at most.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for an empty pattern.
    pub fn new(config: Config, pattern: &[u8], keys: u32) -> Result<Self> {
        keys::check_name("a pattern", pattern)?;
        let (client, scans, known, dropped) = Default::default();
        let (pattern, steps) = (pattern.into(), keys.div_ceil(SCAN_COUNT).max(1));
        Ok(Self { config, pattern, steps, with_foreign: false, client, scans, known, dropped })
    }

    /// Takes other programs' strings for locks too.
    pub(super) fn with_foreign(self, with_foreign: bool) -> Self {
        Self { with_foreign, ..self }
    }

    /// Whether the scan has been through every key, though it may have let locks go since.
    pub(super) fn has_been_round(&self) -> bool {
        self.scans.iter().filter(|scan| scan.covers.is_some()).count() > self.scans.len() / 2
    }

    /// Scans a little further, and describes the locks that it knows of. It connects if it has to,
    /// and otherwise takes at most about twice `timeout`.
    pub async fn look(&mut self) -> Locks {
        let client = match &self.client {
            Some(client) => client.clone(),
            None => match super::onlooker(&self.config).await {
                Ok(client) => self.client.insert(client).clone(),
                Err(error) => return Locks { problem: Some(error), ..Locks::default() },
            },
        };
        let (started, servers) = (Moment::now(), client.core().lane.backends().count());
        let mut scans = std::mem::take(&mut self.scans);
        scans.resize_with(servers, Scan::default);
        let each = scans.iter_mut().enumerate().map(|(n, scan)| self.advance(&client, n, scan));
        let mut failures = Vec::new();
        for (names, failure) in join_all(each).await {
            self.known.extend(names);
            failures.extend(failure);
        }
        // A lock is on a majority, so the passes of any majority have met it.
        let mut covers: Vec<_> = scans.iter().map(|scan| scan.covers).collect();
        covers.sort();
        let (spare, scan_dropped) = ((servers - 1) / 2, self.dropped);
        self.scans = scans;

        let (held, unanswered) = self.describe(&client).await;
        let dropped = if unanswered.is_some() { self.dropped } else { scan_dropped };
        let covers = covers[spare].filter(|&since| dropped.is_none_or(|at| at <= since));
        Locks {
            held,
            horizon: covers.map(|since| Moment::now() - since),
            is_complete: covers.is_some_and(|since| since >= started),
            problem: failures.into_iter().nth(spare).or(unanswered),
        }
    }

    /// Scans one server until a pass ends or this look's share is used up.
    async fn advance(
        &self,
        client: &Client,
        server: usize,
        scan: &mut Scan,
    ) -> (Vec<Vec<u8>>, Option<Error>) {
        let (patience, mut found) = (self.config.patience(), Vec::new());
        // The scan may not come to that node in this look, and must not pass for whole meanwhile.
        let mut still_down = None;
        if let Some(node) = scan.skipped {
            let step = client.scan_locks(server, Cursor { node, at: 0 }, &self.pattern, false);
            still_down = step.await.err();
            scan.skipped.take_if(|_| still_down.is_none());
        }
        let until = Moment::now() + patience;
        if scan.cursor == Cursor::default() {
            scan.began = Some(Moment::now());
        }
        let (mut problem, mut steps) = (None, 0);
        while steps < self.steps && found.len() < TRACKED && !until.left().is_zero() {
            steps += 1;
            let step = client.scan_locks(server, scan.cursor, &self.pattern, self.with_foreign);
            match step.await {
                Ok((names, next)) => {
                    found.extend(names.into_iter().filter(|name| !self.known.contains(name)));
                    scan.cursor = next.unwrap_or_default();
                    if next.is_none() {
                        scan.covers = scan.began.or(scan.covers);
                        break;
                    }
                }
                // One dead node of a cluster must not hide the rest.
                Err(error) => {
                    let is_second = problem.replace(error).is_some();
                    let is_cluster = client.core().lane.backends().any(|it| it.has_slots());
                    scan.skipped = is_cluster.then_some(scan.cursor.node);
                    let node = if is_cluster { scan.cursor.node + 1 } else { 0 };
                    (scan.cursor, scan.began) = (Cursor { node, at: 0 }, None);
                    if is_second || !is_cluster {
                        break;
                    }
                }
            }
        }
        (found, problem.or(still_down))
    }

    /// Asks about every known name, and forgets those that are free or get no answer.
    async fn describe(&mut self, client: &Client) -> (Vec<Status>, Option<Error>) {
        let names = std::mem::take(&mut self.known);
        let (count, mut problem) = (names.len(), None);
        let answers = stream::iter(names).map(|name| client.status(name)).buffer_unordered(AT_ONCE);
        let answers = answers.take_until(tokio::time::sleep(self.config.timeout));
        let answers = answers.collect::<Vec<_>>().await.into_iter();
        let mut held: Vec<_> =
            answers.filter_map(|it| it.map_err(|e| problem = Some(e)).ok()).collect();
        if held.len() < count {
            let (server, reason) = (client.core().lane.address(), "no answer in time".into());
            problem = problem.or(Some(Error::Unavailable { server, reason }));
        }
        held.retain(|lock| match lock.state {
            State::Held(_) => true,
            state => lock.waiters > 0 || (state == State::Foreign && self.with_foreign),
        });
        if problem.is_some() || held.len() > TRACKED {
            self.dropped = Some(Moment::now());
        }
        // Those with waiters matter most, and are the last to make room.
        held.sort_by_key(|lock| std::cmp::Reverse(lock.waiters));
        self.known = held.iter().take(TRACKED).map(|lock| lock.name.clone()).collect();
        held.sort_by(|one, other| one.name.cmp(&other.name));
        (held, problem)
    }
}
