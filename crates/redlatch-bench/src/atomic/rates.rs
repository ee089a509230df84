//! Requests per second with 256 tasks, and the server's processor time for each.

use std::time::Duration;

use super::work::{Job, SALE, Shop, TRANSFER};
use crate::harness::{Bench, side};
use crate::server::cpu_seconds;
use crate::targets::Goal;

const COLUMNS: &[&str] = &["requests/s", "server µs each"];

fn measure(bench: &Bench, shop: &Shop<'_>, job: Job) -> [f64; 2] {
    let before = cpu_seconds(&shop.server);
    let rate = bench.rate(job.workers());
    [rate, (cpu_seconds(&shop.server) - before) * 1e6 / (rate * bench.time.as_secs_f64())]
}

pub fn sale(bench: &Bench) {
    let shop = Shop::new(bench);
    let turn = |job| measure(bench, &shop, job);
    let sides = [
        side("Redlatch", || turn(shop.sale(None))),
        side("recipe, a script per request", || turn(shop.recipe(SALE))),
        side("Redlatch, with a payment hold", || turn(shop.sale(Some(Duration::from_secs(600))))),
    ];
    let rates = bench.compare("Flash sale: every order succeeds, 256 tasks", COLUMNS, &sides);
    bench.target("orders ÷ the recipe", rates[0][0] / rates[1][0], Goal::AtLeast(2.0));
    shop.flush_always();
    bench.compare("The same orders with appendfsync always", COLUMNS, &sides[..2]);
}

pub fn transfer(bench: &Bench) {
    let shop = Shop::new(bench);
    let turn = |job| measure(bench, &shop, job);
    let sides = [
        side("Redlatch", || turn(shop.ledger())),
        side("recipe, a script per request", || turn(shop.recipe(TRANSFER))),
    ];
    let rates = bench.compare("Transfers among 1,000 accounts, 256 tasks", COLUMNS, &sides);
    bench.target("transfers ÷ the recipe", rates[0][0] / rates[1][0], Goal::AtLeast(2.0));
    shop.flush_always();
    bench.compare("The same transfers with appendfsync always", COLUMNS, &sides);
}

pub fn rollback(bench: &Bench) {
    let shop = Shop::new(bench);
    let turn = |job| measure(bench, &shop, job);
    for (name, source) in [("sale", SALE), ("transfer", TRANSFER)] {
        let sides = [
            side("the bare script", || turn(shop.recipe(source))),
            side("through Redlatch", || turn(shop.eval(source, false))),
            side("all-or-nothing", || turn(shop.eval(source, true))),
        ];
        let title = format!("The {name} recipe as a user's script, 256 tasks");
        let rates = bench.compare(&title, COLUMNS, &sides);
        let target = format!("all-or-nothing {name}: time ÷ the bare script's");
        bench.target(&target, rates[0][0] / rates[2][0], Goal::AtMost(2.0));
    }
}
