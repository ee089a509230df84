//! Every feature through every interface on every backend, and how far each is from its limit.

mod feature;
mod interface;
mod stage;

use self::feature::{Feature, Work};
use self::interface::Interface;
use self::stage::{Condition, Stage};
use crate::charts::{self, Grid};
use crate::harness::{Bench, number};

/// How many of the widest gaps are listed.
const LISTED: usize = 25;

struct Cell {
    label: String,
    /// Operations a second, or the error that one of them ended in.
    rate: Result<f64, String>,
    /// The rate that round trips alone would allow, where they set the pace.
    limit: Option<f64>,
}

impl Cell {
    fn share_of_limit(&self) -> Option<f64> {
        Some(self.rate.as_ref().ok()? / self.limit?)
    }
}

pub fn run(bench: &Bench) {
    let wanted = |label: &str| bench.only.iter().all(|word| label.contains(word));
    let label = |stage: &str, feature: Feature, interface: Interface| {
        format!("{stage} / {feature} / {interface}")
    };
    let is_wanted = |stage: &String| {
        let any = |&it: &Feature| Interface::ALL.iter().any(|&by| wanted(&label(stage, it, by)));
        Feature::ALL.iter().any(any)
    };
    // All start now, so that their grace periods pass together.
    let plans = Stage::PLANS.iter().filter(|plan| is_wanted(&Stage::title(plan)));
    let stages: Vec<_> = plans.map(|plan| (Stage::title(plan), Stage::start(*plan))).collect();

    let (mut cells, mut grids) = (Vec::new(), Vec::new());
    for (title, stage) in stages {
        let round_trip = stage.prepare(bench);
        let mut rows = Vec::new();
        for feature in Feature::ALL.into_iter().filter(|&feature| stage.has(feature)) {
            let is_timed = |&interface: &Interface| {
                interface.suits(&stage, feature) && wanted(&label(&title, feature, interface))
            };
            if !Interface::ALL.iter().any(is_timed) {
                continue;
            }
            let work = std::sync::Arc::new(Work::prepare(bench, &stage, feature));
            let row = Interface::ALL.map(|interface| {
                let rate = is_timed(&interface).then(|| interface.rate(bench, &work))?;
                let limit = round_trip.and_then(|it| interface.limit(bench, &stage, feature, it));
                let shown = rate.clone().unwrap_or(0.0);
                cells.push(Cell { label: label(&title, feature, interface), rate, limit });
                Some(shown)
            });
            rows.push((feature.to_string(), row.to_vec()));
        }
        let trip = round_trip.map(|it| format!(", where a PING takes {:.0} µs", it * 1e6));
        let columns = Interface::ALL.map(|interface| interface.to_string()).to_vec();
        let grid = Grid { title: title + &trip.unwrap_or_default(), columns, rows };
        println!("{grid}");
        grids.push((stage.condition, grid));
    }

    rank(&cells);
    let (usual, other): (Vec<_>, Vec<_>) =
        grids.iter().partition(|(condition, _)| *condition == Condition::Usual);
    for (name, grids) in [("backends", usual), ("conditions", other)] {
        let grids: Vec<_> = grids.into_iter().map(|(_, grid)| grid).collect();
        bench.chart(name, |file| charts::grids(file, &grids));
    }
}

fn rank(cells: &[Cell]) {
    let mut ranked: Vec<_> =
        cells.iter().filter_map(|cell| Some((cell.share_of_limit()?, cell))).collect();
    ranked.sort_by(|one, other| one.0.total_cmp(&other.0));
    println!("\n### The furthest from the limit that round trips set\n");
    println!("| | per second | limit | share |\n|---|---:|---:|---:|");
    for (share, cell) in ranked.iter().take(LISTED) {
        let limit = cell.limit.unwrap_or_default();
        println!("| {} | {} | {} | {share:.2} |", cell.label, number(share * limit), number(limit));
    }
    for cell in cells {
        if let Err(error) = &cell.rate {
            println!("\nFAILED: {}: {error}", cell.label);
        }
    }
}
