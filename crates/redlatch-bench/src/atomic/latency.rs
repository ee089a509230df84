//! Latency in an open loop: requests start on a schedule, whatever became of the earlier ones, and
//! each is timed from when it was due.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::work::{Job, SALE, Shop};
use crate::harness::{Bench, percentile, report, side};
use crate::targets::Goal;

/// A published figure from production: this many requests a second, at this mean in ms.
const RATE: f64 = 30_000.0;
const MEAN: f64 = 1.2;

/// The mean and the 99th percentile, in ms.
fn at_rate(bench: &Bench, job: Job, rate: f64) -> [f64; 2] {
    bench.runtime.block_on(job.run(u64::MAX));
    let (job, (done, latencies)) = (Arc::new(job), mpsc::channel());
    let began = Instant::now();
    for number in 0..(rate * bench.time.as_secs_f64()) as u64 {
        let due = began + Duration::from_secs_f64(number as f64 / rate);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        let (job, done) = (job.clone(), done.clone());
        bench.runtime.spawn(async move {
            job.run(number).await;
            done.send(due.elapsed().as_secs_f64() * 1000.0).unwrap();
        });
    }
    drop(done);
    // Waiting on the channel itself would wake this thread for each request.
    while Arc::strong_count(&job) > 1 {
        std::thread::sleep(Duration::from_millis(5));
    }
    let mut latencies: Vec<f64> = latencies.iter().collect();
    [latencies.iter().sum::<f64>() / latencies.len() as f64, percentile(&mut latencies, 0.99)]
}

/// Climbs in steps of half the published rate, until three turns in a row miss the mean.
fn highest(bench: &Bench, job: impl Fn() -> Job) -> f64 {
    let keeps = |rate: &f64| (0..3).any(|_| at_rate(bench, job(), *rate)[0] <= MEAN);
    (2..).map(|step| f64::from(step) * RATE / 2.0).take_while(keeps).last().unwrap_or(0.0)
}

pub fn published(bench: &Bench) {
    let shop = Shop::new(bench);
    let sides = [
        side("Redlatch, orders", || at_rate(bench, shop.sale(None), RATE)),
        side("recipe, orders", || at_rate(bench, shop.recipe(SALE), RATE)),
        side("Redlatch, transfers", || at_rate(bench, shop.ledger(), RATE)),
    ];
    bench.compare("30,000 requests a second, open loop", &["mean ms", "p99 ms"], &sides);
}

pub fn ceiling(bench: &Bench) {
    let shop = Shop::new(bench);
    let rows = [
        ("Redlatch, orders", highest(bench, || shop.sale(None))),
        ("recipe, orders", highest(bench, || shop.recipe(SALE))),
        ("Redlatch, transfers", highest(bench, || shop.ledger())),
    ];
    report("The highest open-loop rate with a mean of 1.2 ms, in the best of three turns", &rows);
    bench.target("orders at a mean of 1.2 ms ÷ 30,000/s", rows[0].1 / RATE, Goal::AtLeast(10.0));
}
