//! What all parts of one run share: its randomness, its log and its verdict.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::Instant;

/// More polls than this at one instant mean that something spins.
const MOST_STEPS: u32 = 100_000;

#[derive(Clone)]
pub(super) struct World {
    start: Instant,
    state: Arc<Mutex<State>>,
}

struct State {
    rng: StdRng,
    report: Report,
    steps: (Duration, u32),
    is_healed: bool,
}

#[derive(Default, PartialEq)]
pub(super) struct Report {
    pub log: Vec<String>,
    /// The first broken promise, as `CHECK: what happened`.
    pub failure: Option<String>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let (rng, report) = (StdRng::seed_from_u64(seed), Report::default());
        let state = State { rng, report, steps: Default::default(), is_healed: false };
        Self { start: Instant::now(), state: Arc::new(Mutex::new(state)) }
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn draw(&self, range: RangeInclusive<u64>) -> u64 {
        self.state.lock().rng.random_range(range)
    }

    pub fn millis(&self, range: RangeInclusive<u64>) -> Duration {
        Duration::from_millis(self.draw(range))
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.draw(0..=choices.len() as u64 - 1) as usize].clone()
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.state.lock().rng.random_bool(probability)
    }

    /// Like [`chance`](Self::chance), but never once the faults have stopped.
    pub fn mishap(&self, probability: f64) -> bool {
        !self.is_healed() && self.chance(probability)
    }

    pub fn heal(&self) {
        self.log("faults stop");
        self.state.lock().is_healed = true;
    }

    pub fn is_healed(&self) -> bool {
        self.state.lock().is_healed
    }

    /// Counts a poll, and says whether the run goes on.
    pub fn step(&self) -> bool {
        let (now, mut state) = (self.elapsed(), self.state.lock());
        state.steps = (now, if state.steps.0 == now { state.steps.1 + 1 } else { 0 });
        if state.steps.1 > MOST_STEPS {
            state.report.failure.get_or_insert("progress: tasks spin and no time passes".into());
        }
        state.report.failure.is_none()
    }

    pub fn log(&self, event: impl std::fmt::Display) {
        let report = &mut self.state.lock().report;
        if report.failure.is_none() {
            report.log.push(format!("{:7.3} {event}", self.elapsed().as_secs_f64()));
        }
    }

    pub fn fail(&self, failure: String) {
        self.log(&failure);
        self.state.lock().report.failure.get_or_insert(failure);
    }

    pub fn has_failed(&self) -> bool {
        self.state.lock().report.failure.is_some()
    }

    pub fn report(&self) -> Report {
        std::mem::take(&mut self.state.lock().report)
    }
}
