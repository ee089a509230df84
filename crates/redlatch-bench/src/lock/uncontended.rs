//! Lock and unlock where nobody waits.

use super::sides::{Dropping, Recipe, rate};
use crate::harness::{Bench, side};
use crate::server::connection;
use crate::targets::Goal;

pub fn many_tasks(bench: &Bench) {
    let rates = compare(bench, 256, false);
    bench.target("256 tasks ÷ rslock", rates[0][0] / rates[1][0], Goal::AtLeast(2.0));
    bench.target("256 tasks ÷ SET NX and a script", rates[0][0] / rates[2][0], Goal::AtLeast(1.5));
}

pub fn one_task(bench: &Bench) {
    let rates = compare(bench, 1, false);
    bench.target("one task ÷ rslock", rates[0][0] / rates[1][0], Goal::AtLeast(0.85));
    let rates = compare(bench, 1, true);
    bench.target("one task, guard dropped ÷ rslock", rates[0][0] / rates[1][0], Goal::AtLeast(1.0));
}

fn compare(bench: &Bench, tasks: usize, drops: bool) -> Vec<Vec<f64>> {
    let server = bench.server();
    let (client, probe) = (bench.client(&server.url()), bench.client(&server.url()));
    let (rslock, recipe) =
        (rslock::LockManager::new(vec![server.url()]), Recipe(connection(bench, server)));
    let ours = if drops {
        side("Redlatch, guard dropped", || rate(bench, tasks, &Dropping(client.clone()), &probe))
    } else {
        side("Redlatch", || rate(bench, tasks, &client, &probe))
    };
    let sides = [
        ours,
        side("rslock", || rate(bench, tasks, &rslock, &probe)),
        side("SET NX and a release script", || rate(bench, tasks, &recipe, &probe)),
    ];
    bench.compare(
        &format!("Lock and unlock, distinct names, {tasks} at once"),
        &["per second"],
        &sides,
    )
}
