//! One suite of the lock's behaviour, run on every backend.
//!
//! Each backend is started once, and its cases run side by side under prefixes of their own.

mod exclusive;
mod operators;
mod ownership;
mod queue;
mod semaphore;
mod shared;
mod world;

use redlatch_testkit::Server;
use redlatch_testkit::cluster::Cluster;
use redlatch_testkit::sentinel::Sentinels;

use self::world::{Case, check};

/// The cases for every backend.
fn everywhere() -> Vec<Case> {
    [exclusive::CASES, ownership::CASES, shared::CASES, operators::CASES].concat()
}

/// With those for backends that have a queue and semaphores, as all but Redlock do.
fn all() -> Vec<Case> {
    [&everywhere(), queue::CASES, semaphore::CASES].concat()
}

#[test]
fn one_server_conforms() {
    let server = Server::start();
    check(&server.url(), &all());
}

#[test]
fn sentinel_conforms() {
    let sentinels = Sentinels::start();
    check(&sentinels.url(), &all());
}

#[test]
fn a_cluster_conforms() {
    let cluster = Cluster::start(3, 0);
    check(&cluster.url(), &all());
}

#[test]
fn redlock_conforms() {
    let servers = [Server::start(), Server::start(), Server::start()];
    check(
        &format!("redlock://{}", servers.each_ref().map(Server::address).join(",")),
        &everywhere(),
    );
}

#[test]
fn a_local_file_conforms() {
    let dir = tempfile::tempdir().unwrap();
    check(&format!("local:{}", dir.path().join("locks.db").display()), &all());
}

#[test]
fn memory_conforms() {
    check("memory:", &all());
}
