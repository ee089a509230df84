//! What one scrape reports. A figure that could not be read is left out, never given as zero.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use redlatch::internal::inspect::{Inspector, Locks, Node, Survey};
use redlatch::metrics::Grouping;

use super::sheet::{Sheet, flag};
use crate::output::say;

/// The metrics that are a field of INFO as it is.
const FIELDS: [(&str, (&str, &str)); 10] = [
    ("uptime_in_seconds", ("node_uptime_seconds", "The time since the server started")),
    ("loading", ("node_loading", "Whether it is loading its data")),
    ("connected_clients", ("node_clients", "Open connections")),
    ("blocked_clients", ("node_blocked_clients", "Connections in a blocking call, such as WAIT")),
    ("number_of_cached_scripts", ("node_cached_scripts", "Scripts in its cache")),
    ("used_memory", ("node_memory_bytes", "Memory in use")),
    ("maxmemory", ("node_memory_limit_bytes", "maxmemory, or 0 for no limit")),
    (
        "evicted_keys",
        ("node_evicted_keys_total", "Keys evicted, any of which may have been a lock"),
    ),
    ("connected_slaves", ("node_replicas", "Replicas that are connected to it")),
    ("master_repl_offset", ("node_replication_offset_bytes", "How far its replication has got")),
];

pub struct Scraper {
    inspector: Inspector,
    survey: Survey,
    grouping: Grouping,
    /// For each server: the process that was last seen, its next entry, and the count so far.
    slow_calls: HashMap<String, (String, u64, u64)>,
    /// Each is told once, when it begins.
    problems: Vec<String>,
}

#[derive(Default)]
struct Tally {
    held: u64,
    waiters: u64,
    oldest_wait: Duration,
}

impl Scraper {
    pub fn new(inspector: Inspector, survey: Survey, grouping: Grouping) -> Self {
        Self { inspector, survey, grouping, slow_calls: HashMap::new(), problems: Vec::new() }
    }

    pub async fn scrape(&mut self) -> String {
        let (started, mut sheet) = (Instant::now(), Sheet::default());
        let ((nodes, unlisted), locks) = tokio::join!(self.inspector.nodes(), self.survey.look());
        self.slow_calls.retain(|address, _| nodes.iter().any(|node| node.address == *address));
        for node in &nodes {
            self.add_node(&mut sheet, node);
        }
        self.add_locks(&mut sheet, &locks);
        let is_up = unlisted.is_none() && locks.problem.is_none();
        sheet.add(
            ("up", "Whether all of the deployment's locks could be reached"),
            &[],
            flag(is_up),
        );
        let took = started.elapsed().as_secs_f64();
        sheet.add(("scrape_duration_seconds", "How long this scrape took"), &[], took);

        let outages = nodes.iter().flat_map(|node| &node.outage);
        let mut problems: Vec<_> =
            outages.chain(&unlisted).chain(&locks.problem).map(ToString::to_string).collect();
        problems.dedup();
        problems.iter().filter(|problem| !self.problems.contains(problem)).for_each(say);
        self.problems = problems;
        sheet.text()
    }

    fn add_node(&mut self, sheet: &mut Sheet, node: &Node) {
        let mut add =
            |metric, value: Option<f64>| sheet.add(metric, &[("node", &node.address)], value);
        add(("node_up", "Whether the server answered"), Some(flag(node.outage.is_none())));
        add(("node_primary", "Whether writes are sent to it"), Some(flag(node.is_primary)));
        for (field, metric) in FIELDS {
            add(metric, node.number(field));
        }
        add(
            ("node_can_evict", "Whether its policy is other than noeviction"),
            node.field("maxmemory_policy").map(|policy| flag(policy != "noeviction")),
        );
        add(
            ("node_replicas_in_step", "Replicas that are online and at most a second behind"),
            node.replicas_in_step().map(f64::from),
        );
        add(
            ("node_primary_link_up", "Whether this replica is connected to its primary"),
            node.field("master_link_status").map(|status| flag(status == "up")),
        );
        if let Some((calls, time)) = node.script_totals() {
            add(("node_script_calls_total", "Scripts run"), Some(calls as f64));
            add(("node_script_seconds_total", "Time spent in scripts"), Some(time.as_secs_f64()));
        }
        add(
            ("node_slow_scripts_total", "Script calls seen in its slow log"),
            self.count_slow(node),
        );
    }

    fn count_slow(&mut self, node: &Node) -> Option<f64> {
        let calls = node.slow_calls.as_ref().ok()?;
        let (process, next, count) = self.slow_calls.entry(node.address.clone()).or_default();
        if let Some(run) = node.field("run_id").filter(|run| run != process) {
            (*process, *next) = (run.into(), 0);
        }
        *count += calls.iter().filter(|call| call.id >= *next).count() as u64;
        *next = calls.first().map_or(*next, |latest| latest.id + 1);
        Some(*count as f64)
    }

    fn add_locks(&self, sheet: &mut Sheet, locks: &Locks) {
        let mut groups = BTreeMap::<String, Tally>::new();
        // Where groups run out, those with the longest waits keep their names.
        let mut held: Vec<_> = locks.held.iter().collect();
        held.sort_by_key(|lock| std::cmp::Reverse(lock.longest_wait));
        for lock in held {
            let mut group = self.grouping.group(&lock.name);
            let named = groups.len() - usize::from(groups.contains_key(Grouping::OTHER));
            if named >= self.grouping.limit && !groups.contains_key(&group) {
                group = Grouping::OTHER.into();
            }
            let tally = groups.entry(group).or_default();
            tally.held += u64::from(lock.remaining.is_some() || lock.holder_count > 0);
            tally.waiters += lock.waiters;
            tally.oldest_wait = tally.oldest_wait.max(lock.longest_wait);
        }
        if locks.problem.is_none() {
            // So that a sum over the groups reads 0, and not "no data", while nothing is held.
            groups.entry(Grouping::OTHER.into()).or_default();
        }
        for (group, tally) in &groups {
            let mut add = |metric, value: f64| sheet.add(metric, &[("group", group)], value);
            add(("locks_held", "Locks that are held"), tally.held as f64);
            add(("waiters", "Callers in the locks' queues"), tally.waiters as f64);
            let oldest = tally.oldest_wait.as_secs_f64();
            add(("oldest_wait_seconds", "The longest that one of them has waited"), oldest);
        }
        let complete = ("scan_complete", "Whether this scrape alone covered every key");
        sheet.add(complete, &[], flag(locks.is_complete));
        let horizon = ("scan_horizon_seconds", "Every lock held for longer than this is counted");
        sheet.add(horizon, &[], locks.horizon.map_or(f64::INFINITY, |it| it.as_secs_f64()));
    }
}
