//! Draws the figures as SVG.

use std::error::Error;
use std::fmt;
use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::harness::number;
use crate::targets::Target;

pub type Drawn = Result<(), Box<dyn Error>>;
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const WIDTH: i32 = 920;
const ROW: i32 = 20;
const MET: RGBColor = RGBColor(0x2b, 0x83, 0xba);
const MISSED: RGBColor = RGBColor(0xe0, 0x82, 0x14);

/// Rates by row and column. `None` was not timed, and zero failed.
pub struct Grid {
    pub title: String,
    pub columns: Vec<String>,
    pub rows: Vec<(String, Vec<Option<f64>>)>,
}

fn cell_text(rate: f64) -> String {
    if rate == 0.0 { "FAILED".into() } else { number(rate) }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n### {}\n\n| per second | {} |", self.title, self.columns.join(" | "))?;
        write!(f, "|---|{}", "---:|".repeat(self.columns.len()))?;
        self.rows.iter().try_for_each(|(name, rates)| {
            let cells = rates.iter().map(|rate| rate.map(cell_text).unwrap_or_default());
            write!(f, "\n| {name} | {} |", cells.collect::<Vec<_>>().join(" | "))
        })
    }
}

fn sheet(file: &Path, rows: usize) -> Result<Area<'_>, Box<dyn Error>> {
    let area = SVGBackend::new(file, (WIDTH as u32, ROW as u32 * rows as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    Ok(area)
}

/// Writes `text` in the middle of the line `row`.
fn write(area: &Area<'_>, text: &str, (x, row): (i32, i32), side: HPos) -> Drawn {
    let style = TextStyle::from(("sans-serif", 13)).pos(Pos::new(side, VPos::Center));
    Ok(area.draw_text(text, &style, (x, row * ROW + ROW / 2))?)
}

/// One table under another, darker where the rate is higher.
pub fn grids(file: &Path, grids: &[&Grid]) -> Drawn {
    const NAMES: i32 = 90;
    let area = sheet(file, grids.iter().map(|grid| grid.rows.len() + 4).sum())?;
    let mut row = 0;
    for grid in grids {
        let width = (WIDTH - NAMES) / grid.columns.len() as i32;
        let left = |column: usize| NAMES + column as i32 * width;
        write(&area, &format!("{} (operations a second)", grid.title), (4, row), HPos::Left)?;
        for (column, name) in grid.columns.iter().enumerate() {
            for (line, word) in (1..).zip(name.split(' ')) {
                write(&area, word, (left(column) + width / 2, row + line), HPos::Center)?;
            }
        }
        row += 3;
        for (name, rates) in &grid.rows {
            write(&area, name, (4, row), HPos::Left)?;
            for (column, rate) in rates.iter().enumerate() {
                let Some(rate) = *rate else { continue };
                let shade = MET.mix(((rate.max(1.0).log10() - 2.0) / 5.0).clamp(0.03, 0.7));
                let (x, y) = (left(column), row * ROW);
                area.draw(&Rectangle::new([(x, y), (x + width - 1, y + ROW - 1)], shade.filled()))?;
                write(&area, &cell_text(rate), (x + width - 8, row), HPos::Right)?;
            }
            row += 1;
        }
        row += 1;
    }
    Ok(area.present()?)
}

/// A bar for each target, which reaches the line if the target is met.
pub fn targets(file: &Path, targets: &[Target]) -> Drawn {
    const ZERO: i32 = 400;
    const GOAL: i32 = 220;
    let area = sheet(file, targets.len() + 2)?;
    for (row, target) in (1..).zip(targets) {
        let (share, y) = (target.share(), row * ROW);
        let end = ZERO + (share.min(1.5) * f64::from(GOAL)) as i32;
        let colour = if share >= 1.0 { MET } else { MISSED };
        write(&area, &target.name, (ZERO - 8, row), HPos::Right)?;
        area.draw(&Rectangle::new([(ZERO, y + 3), (end, y + ROW - 3)], colour.filled()))?;
        let text = format!("{}, of {}", number(target.reached), target.goal);
        write(&area, &text, (end.max(ZERO + GOAL) + 8, row), HPos::Left)?;
    }
    write(&area, "target", (ZERO + GOAL, 0), HPos::Center)?;
    let bottom = (targets.len() as i32 + 1) * ROW;
    area.draw(&PathElement::new([(ZERO + GOAL, ROW), (ZERO + GOAL, bottom)], BLACK))?;
    Ok(area.present()?)
}
