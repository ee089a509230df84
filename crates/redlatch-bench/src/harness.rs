//! Runs sides in turn, and prints what they reach.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use redlatch::Client;
use redlatch_testkit::Server;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::Options;
use crate::charts::Drawn;
use crate::targets::{Goal, Target};

pub struct Bench {
    /// What `#[tokio::main]` gives: a worker for each core.
    pub runtime: Runtime,
    pub time: Duration,
    pub only: Vec<String>,
    pub targets: Mutex<Vec<Target>>,
    rounds: usize,
    settings: String,
    charts: Option<PathBuf>,
    server: OnceLock<Server>,
}

/// A name, and one turn that gives a figure for each column.
pub struct Side<'a>(&'a str, Box<dyn Fn() -> Vec<f64> + 'a>);

pub fn side<'a, T: Into<Vec<f64>>>(name: &'a str, turn: impl Fn() -> T + 'a) -> Side<'a> {
    Side(name, Box::new(move || turn().into()))
}

/// One task's loop body.
pub trait Worker: Send + 'static {
    /// Does the work once. `n` counts this task's calls.
    fn once(&mut self, n: u64) -> impl Future<Output = ()> + Send;
}

impl Bench {
    pub fn new(options: &Options) -> Self {
        let Options { time, rounds, settings, .. } = options;
        let shown = if settings.is_empty() { "default settings" } else { settings };
        println!("Median of {rounds} turns of {time:?}; {shown}.");
        Self {
            runtime: Runtime::new().unwrap(),
            time: *time,
            only: options.only.clone(),
            targets: Mutex::default(),
            rounds: usize::from(*rounds),
            settings: settings.clone(),
            charts: options.charts.clone(),
            server: OnceLock::new(),
        }
    }

    pub fn target(&self, name: &str, reached: f64, goal: Goal) {
        self.targets.lock().unwrap().push(Target { name: name.into(), reached, goal });
    }

    /// Has `draw` make the chart called `name`, if charts were asked for.
    pub fn chart(&self, name: &str, draw: impl FnOnce(&Path) -> Drawn) {
        if let Some(dir) = &self.charts {
            std::fs::create_dir_all(dir).unwrap();
            draw(&dir.join(name).with_extension("svg")).unwrap();
        }
    }

    /// A plain server that scenarios share, so that its grace period is waited out once.
    pub fn server(&self) -> &Server {
        self.server.get_or_init(Server::start)
    }

    /// `url` with the settings of this run.
    pub fn url(&self, url: &str) -> String {
        format!("{url}{}{}", if url.contains('?') { '&' } else { '?' }, self.settings)
    }

    /// A client whose server is past its grace period.
    pub fn client(&self, url: &str) -> Client {
        self.runtime.block_on(async {
            let client = Client::connect(self.url(url)).await.unwrap();
            client.ready().await.unwrap();
            client
        })
    }

    /// Runs each worker in a task of its own for one turn, and gives the calls per second.
    pub fn rate(&self, workers: impl IntoIterator<Item: Worker>) -> f64 {
        let (counts, elapsed) = self.counts(workers);
        counts.iter().sum::<u64>() as f64 / elapsed.as_secs_f64()
    }

    /// Like [`rate`](Self::rate), but gives the calls that each worker finished within the turn.
    pub fn counts(&self, workers: impl IntoIterator<Item: Worker>) -> (Vec<u64>, Duration) {
        let workers: Vec<_> = workers.into_iter().collect();
        let over = Arc::new(AtomicBool::new(false));
        let (mut tasks, started) = (JoinSet::new(), Instant::now());
        for mut worker in workers {
            let over = over.clone();
            let work = async move {
                for n in 0.. {
                    worker.once(n).await;
                    if over.load(Relaxed) {
                        return n;
                    }
                }
                unreachable!()
            };
            tasks.spawn_on(work, self.runtime.handle());
        }
        std::thread::sleep(self.time);
        over.store(true, Relaxed);
        let elapsed = started.elapsed();
        (self.runtime.block_on(tasks.join_all()), elapsed)
    }

    /// Prints a table of each side's medians, and how the first side's first figure compares. It
    /// gives the medians, by side and column.
    pub fn compare(&self, title: &str, columns: &[&str], sides: &[Side<'_>]) -> Vec<Vec<f64>> {
        let turn = |Side(_, turn): &Side<'_>| turn();
        let rounds: Vec<Vec<_>> =
            (0..self.rounds).map(|_| sides.iter().map(turn).collect()).collect();
        let figure = |side: usize, column: usize| {
            percentile(&mut rounds.iter().map(|round| round[side][column]).collect::<Vec<_>>(), 0.5)
        };
        println!("\n### {title}\n\n| | {} | first row ÷ this |", columns.join(" | "));
        println!("|---|{}", "---:|".repeat(columns.len() + 1));
        for (n, Side(name, _)) in sides.iter().enumerate() {
            let figures: Vec<_> =
                (0..columns.len()).map(|column| number(figure(n, column))).collect();
            println!("| {name} | {} | {:.2} |", figures.join(" | "), figure(0, 0) / figure(n, 0));
        }
        let row = |side| (0..columns.len()).map(|column| figure(side, column)).collect();
        (0..sides.len()).map(row).collect()
    }
}

/// A file that was built with this program.
pub fn built(name: &str) -> PathBuf {
    let path = std::env::current_exe().unwrap().with_file_name(name);
    assert!(path.exists(), "{} is missing; run the benchmark with scripts/bench", path.display());
    path
}

/// Prints figures that have no other side.
pub fn report(title: &str, rows: &[(&str, f64)]) {
    println!("\n### {title}\n\n| | |\n|---|---:|");
    for (name, figure) in rows {
        println!("| {name} | {} |", number(*figure));
    }
}

/// `share` is from 0 to 1.
pub fn percentile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share).round() as usize]
}

pub fn number(figure: f64) -> String {
    match figure.abs() {
        10_000.0.. => format!("{:.1}k", figure / 1000.0),
        100.0.. => format!("{figure:.0}"),
        _ => format!("{figure:.2}"),
    }
}
