//! The embedded engine, alone and between two processes.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::time::ClockId;
use redlatch::Config;
use redlatch::blocking::Client;

use super::sides::rate;
use crate::harness::{Bench, percentile, report, side};
use crate::targets::Goal;

const IDLE: Duration = Duration::from_secs(5);

fn read(clock: ClockId) -> f64 {
    Duration::from(clock.now().unwrap()).as_secs_f64()
}

/// For each line of input, waits for the lock and prints when it came and the processor time used.
pub fn partner(file: &Path) {
    let client = Client::connect(Config::local(file)).unwrap();
    for _ in std::io::stdin().lines() {
        let cpu = read(ClockId::CLOCK_PROCESS_CPUTIME_ID);
        let granted = client.lock("baton").run(|_| read(ClockId::CLOCK_MONOTONIC)).unwrap();
        println!("{granted} {}", read(ClockId::CLOCK_PROCESS_CPUTIME_ID) - cpu);
    }
}

pub fn run(bench: &Bench) {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("locks.db");
    let (local, redis) =
        (bench.client(&format!("local:{}", file.display())), bench.client(&bench.server().url()));
    let sides = [
        side("local:", || rate(bench, 1, &local, &local)),
        side("Redis on loopback", || rate(bench, 1, &redis, &redis)),
    ];
    let title = "Lock and unlock on the embedded engine, one task";
    let rates = bench.compare(title, &["per second"], &sides);
    bench.target("local: ÷ Redis, one task", rates[0][0] / rates[1][0], Goal::AtLeast(1.0));

    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("--partner").arg(&file).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut partner = command.spawn().unwrap();
    let (mut orders, answers) = (partner.stdin.take().unwrap(), partner.stdout.take().unwrap());
    let mut answers = BufReader::new(answers).lines();
    let client = Client::connect(Config::local(&file)).unwrap();
    // Gives the ms from the release to the partner's grant, and the partner's processor seconds.
    let mut hand_off = |hold: Duration| {
        let guard = client.lock("baton").acquire().unwrap();
        writeln!(orders).unwrap();
        while client.status("baton").unwrap().waiters == 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(hold);
        let released = read(ClockId::CLOCK_MONOTONIC);
        guard.release().unwrap();
        let answer = answers.next().unwrap().unwrap();
        let figures: Vec<f64> = answer.split(' ').map(|word| word.parse().unwrap()).collect();
        assert!(figures[0] > released, "two holders");
        ((figures[0] - released) * 1000.0, figures[1])
    };
    let mut quick: Vec<_> = (0..200).map(|_| hand_off(Duration::from_millis(2)).0).collect();
    let mut slow: Vec<_> = (0..11).map(|_| hand_off(Duration::from_millis(300)).0).collect();
    let rows = [
        ("median handoff after a short wait, ms", percentile(&mut quick, 0.5)),
        ("median handoff after a long wait, ms", percentile(&mut slow, 0.5)),
        ("an idle waiter, % of a core", hand_off(IDLE).1 / IDLE.as_secs_f64() * 100.0),
    ];
    report("Two processes on one file", &rows);
    drop(orders);
    assert!(partner.wait().unwrap().success());
}
