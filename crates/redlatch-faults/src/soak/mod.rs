//! A long run, in which what the clients and the servers use must stay flat.

pub mod churn;
pub mod heap;

use std::fs;

use serde::{Deserialize, Serialize};

use crate::check::{Rule, Violation};
use crate::crowd::Crowd;
use crate::history::{self, Event};

/// What each is called, and by how much it may rise: a share of itself, and an amount. The figures
/// move with whatever was under way when they were read.
const MEASURES: [(&str, f64, f64); 5] = [
    ("memory, KiB", 0.1, 0.0),
    ("descriptors", 0.1, 2.0),
    ("threads", 0.0, 2.0),
    ("heap in use, KiB", 0.1, 0.0),
    ("keys", 0.1, 5.0),
];

/// The [`MEASURES`] once a fault had healed. All but the keys are summed over the clients.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Usage {
    at: u64,
    figures: [u64; 5],
}

impl Usage {
    pub fn read(crowd: &Crowd, keys: u64) -> Self {
        let mut figures = [0, 0, 0, crowd.heap() / 1024, keys];
        for pid in crowd.pids() {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("a live client");
            let field = |name: &str| -> u64 {
                let rest = status.lines().find_map(|line| line.strip_prefix(name));
                rest.and_then(|rest| rest.split_whitespace().next()?.parse().ok()).expect(name)
            };
            figures[0] += field("RssAnon:") + field("VmSwap:");
            figures[1] += fs::read_dir(format!("/proc/{pid}/fd")).expect("a client").count() as u64;
            figures[2] += field("Threads:");
        }
        Self { at: history::now(), figures }
    }
}

/// Each measure's median in the second quarter of the run, which is past the warm-up, and the last.
fn medians(history: &[Event]) -> Option<[(f64, f64); 5]> {
    let all: Vec<&Usage> = history::usages(history).collect();
    let quarter = Some(all.len() / 4).filter(|&length| length > 0)?;
    let median = |part: &[&Usage], measure: usize| {
        let mut figures: Vec<_> = part.iter().map(|usage| usage.figures[measure]).collect();
        figures.sort_unstable();
        figures[figures.len() / 2] as f64
    };
    let (early, late) = (&all[quarter..2 * quarter], &all[all.len() - quarter..]);
    Some(std::array::from_fn(|measure| (median(early, measure), median(late, measure))))
}

pub fn violations(history: &[Event]) -> Vec<Violation> {
    let grown = medians(history).into_iter().flatten().zip(MEASURES);
    grown
        .filter(|&((early, late), (_, share, amount))| late > early * (1.0 + share) + amount)
        .map(|((early, late), (name, ..))| {
            let what = format!("{name} rose from {early} to {late}");
            Violation { rule: Rule::Growth, at: u64::MAX, what }
        })
        .collect()
}

pub fn report(deployment: &str, history: &[Event]) {
    if let Some(medians) = medians(history) {
        let shown =
            |((early, late), (name, ..)): (_, (&str, _, _))| format!("{name} {early} → {late}");
        let measures: Vec<_> = medians.into_iter().zip(MEASURES).map(shown).collect();
        println!("{deployment:<12}{}", measures.join("; "));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn growths(figures: impl Fn(u64) -> [u64; 5]) -> Vec<String> {
        let history: Vec<_> =
            (0..40).map(|at| Event::Usage(Usage { at, figures: figures(at) })).collect();
        violations(&history).into_iter().map(|violation| violation.what).collect()
    }

    #[test]
    fn a_warm_up_and_a_spike_are_not_growth() {
        assert_eq!(
            growths(|at| [1000 * at.min(9), if at == 35 { 900 } else { 40 }, 8, 500, 20]),
            [""; 0]
        );
    }

    #[test]
    fn one_descriptor_left_by_each_fault_is_found() {
        assert_eq!(growths(|at| [9000, 40 + at, 8, 500, 20]), ["descriptors rose from 55 to 75"]);
    }
}
