//! Lock and unlock on more than one server.

use redlatch_testkit::cluster::Cluster;
use redlatch_testkit::{Server, replica};

use super::sides::rate;
use crate::harness::{Bench, side};
use crate::targets::Goal;

const TASKS: usize = 256;

pub fn replica(bench: &Bench) {
    let primary = Server::start();
    let _replica = replica::start(&primary);
    let (confirmed, alone) = (bench.client(&primary.url()), bench.client(&bench.server().url()));
    let sides = [
        side("one replica, confirmed", || rate(bench, TASKS, &confirmed, &confirmed)),
        side("no replica", || rate(bench, TASKS, &alone, &alone)),
    ];
    let rates =
        bench.compare("Lock and unlock with a replica, 256 at once", &["per second"], &sides);
    bench.target("one replica ÷ none", rates[0][0] / rates[1][0], Goal::AtLeast(0.5));
}

pub fn cluster(bench: &Bench) {
    let cluster = Cluster::start(3, 0);
    let peer = rslock::LockManager::new_cluster(cluster.nodes.iter().map(Server::url).collect());
    beside_rslock(bench, "a cluster of three primaries", &cluster.url(), &peer.unwrap());
}

pub fn redlock(bench: &Bench) {
    let servers = [Server::start(), Server::start(), Server::start()];
    let url = format!("redlock://{}", servers.each_ref().map(Server::address).join(","));
    let peer = rslock::LockManager::new(servers.iter().map(Server::url).collect());
    beside_rslock(bench, "a Redlock of three servers", &url, &peer);
}

fn beside_rslock(bench: &Bench, what: &str, url: &str, peer: &rslock::LockManager) {
    let (client, probe) = (bench.client(url), bench.client(url));
    let sides = [
        side("Redlatch", || rate(bench, TASKS, &client, &probe)),
        side("rslock", || rate(bench, TASKS, peer, &probe)),
    ];
    let title = format!("Lock and unlock on {what}, 256 at once");
    let rates = bench.compare(&title, &["per second"], &sides);
    bench.target(&format!("{what} ÷ rslock"), rates[0][0] / rates[1][0], Goal::AtLeast(2.0));
}
