//! `redlatch run` beside `flock`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Instant;

use crate::harness::{Bench, built, side};
use crate::targets::Goal;

pub fn program() -> PathBuf {
    built("redlatch")
}

/// The mean time of a run, from its start to its exit.
fn seconds(bench: &Bench, command: &mut Command) -> f64 {
    let (started, mut runs) = (Instant::now(), 0.0);
    while started.elapsed() < bench.time / 2 {
        assert!(command.status().unwrap().success(), "{command:?} failed");
        runs += 1.0;
    }
    started.elapsed().as_secs_f64() / runs
}

fn flock(bench: &Bench) -> f64 {
    let file = tempfile::NamedTempFile::new().unwrap();
    seconds(bench, Command::new("flock").arg(file.path()).arg("true"))
}

pub fn flock_seconds(bench: &Bench) -> f64 {
    static SECONDS: OnceLock<f64> = OnceLock::new();
    *SECONDS.get_or_init(|| flock(bench))
}

pub fn run(bench: &Bench) {
    let (url, state) = (bench.server().url(), tempfile::tempdir().unwrap());
    drop(bench.client(&url));
    let redlatch = |backend: &[&str]| {
        let mut command = Command::new(program());
        command.env("XDG_STATE_HOME", state.path()).args(backend);
        [seconds(bench, command.args(["run", "job", "--", "true"])) * 1e3]
    };
    let sides = [
        side("flock FILE true", || [flock(bench) * 1e3]),
        side("redlatch run NAME -- true", || redlatch(&["--url", &bench.url(&url)])),
        side("the same with --local", || redlatch(&["--local"])),
    ];
    let ms = bench.compare("A job that does nothing", &["ms"], &sides);
    bench.target("run: time ÷ flock's", ms[1][0] / ms[0][0], Goal::AtMost(3.0));
    bench.target("run --local: time ÷ flock's", ms[2][0] / ms[0][0], Goal::AtMost(3.0));
}
