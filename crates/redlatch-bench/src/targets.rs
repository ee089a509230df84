//! What Redlatch aims for, and how near it came.

use std::fmt;

use crate::charts;
use crate::harness::{Bench, number};

#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(figure) => write!(f, "at least {figure}"),
            Self::AtMost(figure) => write!(f, "at most {figure}"),
        }
    }
}

pub struct Target {
    pub name: String,
    pub reached: f64,
    pub goal: Goal,
}

impl Target {
    /// 1 or more if it is met.
    pub fn share(&self) -> f64 {
        match self.goal {
            Goal::AtLeast(figure) => self.reached / figure,
            Goal::AtMost(figure) => figure / self.reached,
        }
    }
}

/// Prints and draws the targets of the scenarios that ran, with the widest gap first.
pub fn rank(bench: &Bench) {
    let mut targets = bench.targets.lock().unwrap();
    if targets.is_empty() {
        return;
    }
    targets.sort_by(|one, other| one.share().total_cmp(&other.share()));
    println!("\n### Targets\n\n| | reached | target | |\n|---|---:|---:|---|");
    for target in targets.iter() {
        let verdict = if target.share() >= 1.0 { "met" } else { "missed" };
        println!("| {} | {} | {} | {verdict} |", target.name, number(target.reached), target.goal);
    }
    bench.chart("targets", |file| charts::targets(file, &targets));
}
