//! The PHP extension, beside Symfony's and Laravel's locks on phpredis.
//!
//! Each turn is a script of `redlatch-php/benchmarks`, which prints its figures on one line.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::time::Duration;

use crate::harness::{Bench, built, report, side};
use crate::targets::Goal;

const SIDES: [&str; 5] = [
    "Redlatch",
    "Symfony on phpredis",
    "Laravel on phpredis",
    "Symfony on Redlatch",
    "Laravel on Redlatch",
];

pub struct Php {
    php: redlatch_testkit::Php,
    url: String,
}

impl Php {
    pub fn new(url: &str) -> Self {
        let extension = built(&format!("{DLL_PREFIX}redlatch_php{DLL_SUFFIX}"));
        Self { php: redlatch_testkit::Php::new(&extension), url: url.into() }
    }

    fn on_shared_server(bench: &Bench) -> Self {
        drop(bench.client(&bench.server().url()));
        Self::new(&bench.url(&bench.server().url()))
    }

    pub fn turn(&self, script: &str, time: Duration, arguments: &[&str]) -> Vec<f64> {
        let mut php = self.php.command("php", &self.url);
        php.arg(format!("benchmarks/{script}.php")).arg(time.as_secs_f64().to_string());
        let output = php.args(arguments).output().expect("php is installed");
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let figures: Result<_, _> = text.split_whitespace().map(str::parse).collect();
        figures.ok().filter(|_| output.status.success()).unwrap_or_else(|| panic!("{text}"))
    }
}

pub fn locks(bench: &Bench) {
    let php = &Php::on_shared_server(bench);
    let sides = |script| SIDES.map(|it| side(it, move || php.turn(script, bench.time, &[it])));
    let rates = bench.compare("PHP: lock and unlock, one process", &["per second"], &sides("one"));
    bench.target("PHP ÷ Symfony", rates[0][0] / rates[1][0], Goal::AtLeast(2.0));
    bench.target("PHP ÷ Laravel", rates[0][0] / rates[2][0], Goal::AtLeast(0.85));

    let columns = ["grants per second", "worst wait, ms", "furthest share from even, %"];
    let title = "PHP: one lock held for 1 ms, 16 processes";
    let figures = bench.compare(title, &columns, &sides("contended"));
    let theirs = figures[1][1].min(figures[2][1]);
    bench.target("PHP: the peers' worst wait ÷ ours", theirs / figures[0][1], Goal::AtLeast(20.0));
}

pub fn memory(bench: &Bench) {
    let sizes = Php::on_shared_server(bench).turn("memory", bench.time, &[]);
    let rows = [("after 1,000 requests", sizes[0]), ("after 100,000", sizes[1])];
    report("An FPM worker's own memory in KiB, at two locks a request", &rows);
}
