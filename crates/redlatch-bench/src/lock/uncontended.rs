//! Lock and unlock where nobody waits.

use super::sides::{Dropping, Recipe, rate};
use crate::harness::{Bench, side};
use crate::server::connection;

pub fn many_tasks(bench: &Bench) {
    compare(bench, 256, false);
}

pub fn one_task(bench: &Bench) {
    compare(bench, 1, false);
    compare(bench, 1, true);
}

fn compare(bench: &Bench, tasks: usize, drops: bool) {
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
    );
}
