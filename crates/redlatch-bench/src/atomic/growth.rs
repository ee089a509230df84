//! The server's memory and time for each order and transfer, as they pile up.

use std::ops::Range;
use std::time::Duration;

use redlatch_testkit::replica::info;
use tokio::task::JoinSet;

use super::work::{Job, Shop, TASKS};
use crate::harness::{Bench, report};
use crate::server::script_totals;

/// Runs these requests, and gives the µs that the server spent in scripts for each.
fn fill(bench: &Bench, shop: &Shop<'_>, job: &Job, numbers: Range<u64>) -> f64 {
    let (before, mut tasks) = (script_totals(&shop.server).1, JoinSet::new());
    for task in 0..TASKS as usize {
        let (job, share) = (job.clone(), numbers.clone().skip(task).step_by(TASKS as usize));
        let work = async move {
            for number in share {
                job.run(number).await;
            }
        };
        tasks.spawn_on(work, bench.runtime.handle());
    }
    bench.runtime.block_on(tasks.join_all());
    (script_totals(&shop.server).1 - before) / numbers.count() as f64
}

pub fn run(bench: &Bench) {
    let shop = Shop::new(bench);
    let memory = || info(&shop.server, "used_memory").parse::<f64>().unwrap();
    let measure = |title, job: Job| {
        let empty = memory();
        let [early, _, late] = [0..100_000, 100_000..900_000, 900_000..1_000_000]
            .map(|numbers| fill(bench, &shop, &job, numbers));
        let rows = [
            ("bytes each, id and log entry included", (memory() - empty) / 1e6),
            ("server µs each, in the first 100,000", early),
            ("server µs each, in the last 100,000", late),
        ];
        report(title, &rows);
    };
    measure("A million orders", shop.sale(None));
    measure("A million orders on hold", shop.sale(Some(Duration::from_secs(600))));
    measure("A million transfers", shop.ledger());
}
