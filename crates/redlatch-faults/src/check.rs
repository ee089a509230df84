//! Finds broken promises in a history. It knows nothing of how locks work.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::history::{Event, Fault, Lease, Mode, answers, faults, leases};

/// How soon after a fault heals every client and every name must have had a grant.
pub const RECOVERY_LIMIT: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Overlap,
    FallingFence,
    NoProgress,
    /// An order or transfer is not in the books as it was answered.
    BrokenAnswer,
    /// Stock or money is not conserved.
    Unbalanced,
    /// The clients or the servers use more and more.
    Growth,
}

#[derive(Debug)]
pub struct Violation {
    pub rule: Rule,
    pub at: u64,
    pub what: String,
}

fn violations(history: &[Event]) -> Vec<Violation> {
    let mut by_name = BTreeMap::<&str, Vec<&Lease>>::new();
    leases(history).for_each(|lease| by_name.entry(&lease.name).or_default().push(lease));
    let mut found = crate::trade::check::violations(history);
    found.extend(crate::soak::violations(history));
    for leases in by_name.values_mut() {
        leases.sort_by_key(|lease| lease.from);
        found.extend(overlaps(leases).into_iter().chain(falling_fences(leases)));
    }
    for fault in faults(history) {
        if recovery(history, fault).is_none_or(|took| took > RECOVERY_LIMIT) {
            let what = format!("a client or a name had no grant within {RECOVERY_LIMIT:?}");
            found.push(Violation { rule: Rule::NoProgress, at: fault.healed, what });
        }
    }
    found.sort_by_key(|violation| violation.at);
    found
}

/// `leases` are those of one name, in the order in which they began.
fn overlaps(leases: &[&Lease]) -> Vec<Violation> {
    let (mut live, mut found) = (Vec::<&Lease>::new(), Vec::new());
    for &lease in leases {
        live.retain(|earlier| earlier.until > lease.from);
        let room = match lease.mode {
            Mode::Exclusive => 1,
            Mode::Shared => usize::MAX,
            Mode::Semaphore(limit) => limit as usize,
        };
        if live.len() >= room || live.iter().any(|earlier| earlier.mode != lease.mode) {
            let what = format!("{lease:?} overlaps {live:?}");
            found.push(Violation { rule: Rule::Overlap, at: lease.from, what });
        }
        live.push(lease);
    }
    found
}

fn falling_fences(leases: &[&Lease]) -> Vec<Violation> {
    let (mut highest, mut found) = (0, Vec::new());
    for lease in leases {
        if lease.mode == Mode::Exclusive && lease.fence <= highest {
            let what = format!("{lease:?} follows the fence {highest}");
            found.push(Violation { rule: Rule::FallingFence, at: lease.from, what });
        }
        highest = highest.max(lease.fence);
    }
    found
}

/// How long after `fault` healed every client and every name had had a new grant, if they have.
pub fn recovery(history: &[Event], fault: &Fault) -> Option<Duration> {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Subject<'a> {
        Client(usize),
        Name(&'a str),
    }
    let (mut subjects, mut first) = (BTreeSet::new(), BTreeMap::new());
    for event in history {
        match event {
            Event::Client(client) => drop(subjects.insert(Subject::Client(*client))),
            Event::Lease(lease) if lease.from < fault.healed => {
                subjects.insert(Subject::Name(&lease.name));
            }
            Event::Lease(lease) => {
                for subject in [Subject::Client(lease.client), Subject::Name(&lease.name)] {
                    let from = first.entry(subject).or_insert(lease.from);
                    *from = lease.from.min(*from);
                }
            }
            _ => {}
        }
    }
    let last = subjects.iter().try_fold(fault.healed, |last, it| Some(last.max(*first.get(it)?)));
    last.map(|last| Duration::from_micros(last - fault.healed))
}

/// Prints a table and the first violations of each history. Returns whether there were none.
pub fn report(histories: &[(String, Vec<Event>)]) -> bool {
    let mut all = Vec::new();
    println!(
        "{:<11} {:<30}{:>7}{:>12}{:>18}",
        "deployment", "fault", "times", "violations", "slowest recovery"
    );
    for (deployment, history) in histories {
        let found = violations(history);
        let cause = |at| faults(history).filter(|fault| fault.began <= at).last();
        let cause = |violation: &Violation| cause(violation.at).map_or("no fault", |it| &it.kind);
        for kind in faults(history).map(|fault| &fault.kind).collect::<BTreeSet<_>>() {
            let these = || faults(history).filter(|fault| fault.kind == *kind);
            let slowest = these().filter_map(|fault| recovery(history, fault)).max();
            let (times, slowest) = (these().count(), slowest.unwrap_or_default().as_secs_f64());
            let broken = found.iter().filter(|violation| cause(violation) == kind).count();
            println!("{deployment:<11} {kind:<30}{times:>7}{broken:>12}{slowest:>16.1} s");
        }
        for violation in found.iter().take(3) {
            let Violation { rule, what, .. } = violation;
            eprintln!("{deployment}, after {}: {rule:?}: {what}", cause(violation));
        }
        all.extend(found);
    }
    histories.iter().for_each(|(deployment, history)| crate::soak::report(deployment, history));
    let histories = || histories.iter().map(|(_, history)| history);
    let leases = || histories().flat_map(|history| leases(history));
    let count = |rule| all.iter().filter(|violation| violation.rule == rule).count();
    println!(
        "{} faults, {} leases ({} lost): {} overlaps, {} falling fences, {} stalls",
        histories().flat_map(|history| faults(history)).count(),
        leases().count(),
        leases().filter(|lease| lease.lost).count(),
        count(Rule::Overlap),
        count(Rule::FallingFence),
        count(Rule::NoProgress),
    );
    if let answers @ 1.. = histories().flat_map(|history| answers(history)).count() {
        let (broken, unbalanced) = (count(Rule::BrokenAnswer), count(Rule::Unbalanced));
        println!(
            "{answers} answers from sales and ledgers: {broken} broken, {unbalanced} imbalances"
        );
    }
    all.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lease(mode: Mode, fence: u64, from: u64, until: u64) -> Event {
        Event::Lease(Lease { client: 0, name: "a".into(), mode, fence, from, until, lost: false })
    }

    fn broken(history: &[Event]) -> Vec<Rule> {
        violations(history).iter().map(|violation| violation.rule).collect()
    }

    #[test]
    fn readers_may_overlap_each_other_but_not_a_writer() {
        let readers = [lease(Mode::Shared, 2, 0, 50), lease(Mode::Shared, 1, 10, 20)];
        let with_writer = |from| [&readers[..], &[lease(Mode::Exclusive, 3, from, 60)]].concat();
        assert_eq!(broken(&with_writer(51)), []);
        assert_eq!(broken(&with_writer(49)), [Rule::Overlap]);
    }

    #[test]
    fn a_permit_beyond_the_limit_is_an_overlap() {
        let permits = [0, 1, 2].map(|n| lease(Mode::Semaphore(2), n, n, 9));
        assert_eq!(broken(&permits[..2]), []);
        assert_eq!(broken(&permits), [Rule::Overlap]);
    }

    #[test]
    fn a_fence_that_does_not_rise_is_found_whatever_the_order_of_the_records() {
        let history = [lease(Mode::Exclusive, 7, 30, 40), lease(Mode::Exclusive, 7, 10, 20)];
        assert_eq!(broken(&history), [Rule::FallingFence]);
    }

    #[test]
    fn a_client_with_no_grant_after_a_fault_is_a_stall() {
        let fault = Event::Fault(Fault { kind: "any".into(), began: 5, healed: 10 });
        let history =
            [fault, Event::Client(0), lease(Mode::Exclusive, 1, 11, 12), Event::Client(1)];
        assert_eq!(broken(&history[..3]), []);
        assert_eq!(broken(&history), [Rule::NoProgress]);
    }
}
