//! Redis Cluster.

use redlatch::Cause;
use redlatch::blocking::Client;
use redlatch_testkit::cluster::Cluster;
use redlatch_testkit::{Server, eventually, replica};

use crate::support::*;

#[test]
fn every_call_works_for_any_name_under_any_url_and_prefix() {
    let cluster = Cluster::start(3, 0);
    let long = [b'{'; 1024];
    let names: [&[u8]; 9] = [
        b"a",
        b"b",
        b"{a}b",
        b"{}",
        b"}{",
        b"a{b",
        b"\xff\0\r\n *",
        b"redlatch:{abcd}:server",
        &long,
    ];
    for settings in ["grace=100ms", "grace=100ms&prefix=app:", "grace=100ms&prefix={app}"] {
        let (seeded, plain) =
            (ready(&cluster.url(), settings), ready(&cluster.nodes[1].url(), settings));
        names.iter().for_each(|name| use_everything(&seeded, &plain, name));
    }

    let client = ready(&cluster.url(), "grace=100ms&prefix=list:");
    let _guards = ["a", "b", "c", "d", "e", "f", "g", "h"].map(|name| take(&client, name));
    assert_eq!(client.list("*").unwrap().len(), 8);
    let as_redlock = connect_error(cluster.url().replace("redis+cluster", "redlock"));
    assert!(as_redlock.to_string().contains("independent servers"), "{as_redlock}");
    assert_refused(&connect_error(format!("{}/1", cluster.url())), "database 0");
    assert_refused(
        &connect_error(Server::start().url().replace("redis", "redis+cluster")),
        "cluster support disabled",
    );
}

#[test]
fn locks_work_at_each_stage_of_a_slot_migration() {
    let cluster = Cluster::start(3, 0);
    let slot = cluster.slot(Leases::SLOT);
    let elsewhere = || (cluster.owner(slot) + 1) % 3;
    let client = ready(&cluster.url(), BRIEF_GRACE);
    let (leases, guard) = (Leases::take(&client), take(&client, "{job}renewed"));

    let migration = cluster.begin_migration(slot, elsewhere());
    let target = &cluster.nodes[elsewhere()];
    migration.move_keys();
    let renewals = calls(target, "pexpire");
    eventually("renewals follow ASK", || calls(target, "pexpire") > renewals + 2);
    guard.release().unwrap();
    migration.finish();
    leases.outlast(&client);

    under_load(&cluster.url(), BRIEF_GRACE, "{job}busy", || {
        (0..6).for_each(|_| cluster.migrate(slot, elsewhere()));
    });
}

#[test]
fn holders_keep_their_leases_through_failovers() {
    let cluster = Cluster::start(3, 1);
    let (client, slot) = (ready(&cluster.url(), WITH_GRACE), cluster.slot(Leases::SLOT));
    let old = cluster.owner(slot);
    let new = cluster.replica_of(old);
    replica::stall(&cluster.nodes[new]);
    let leases = Leases::take(&client);
    cluster.promote(new, "TAKEOVER");
    replica::resume(&cluster.nodes[new]);

    let cautious = Client::connect(cluster.nodes[new].url()).unwrap();
    assert_eq!(recovering(&cautious, "{job}free"), Some(Cause::Promotion));
    assert_ne!(cluster.owner(cluster.slot("a")), new);
    assert_eq!(recovering(&client, "a"), None, "the other primaries go on granting");
    cluster.settle();
    leases.outlast(&ready(&cluster.url(), WITH_GRACE));

    under_load(&cluster.url(), WITH_GRACE, "{job}busy", || cluster.promote(old, ""));
}

#[test]
fn without_its_replica_a_primary_needs_a_majority_of_the_primaries() {
    let cluster = Cluster::start(3, 1);
    let client = ready(&cluster.url(), "grace=100ms&timeout=1500ms");
    let primary = cluster.owner(cluster.slot("job"));
    cluster.nodes[cluster.replica_of(primary)].kill();
    cluster.nodes[(primary + 1) % 3].kill();
    take(&client, "job").release().unwrap();
    cluster.nodes[(primary + 2) % 3].kill();
    // The last verdict serves for a hundredth of the grace period.
    std::thread::sleep(GRACE / 100);
    assert_unavailable(&client, "job", "1 of 3 cluster's primaries");
}

#[test]
fn an_eviction_closes_a_node_and_a_slot_takes_that_along_when_it_leaves() {
    let cluster = Cluster::start(3, 0);
    let (name, slot) = ("{cached}job", cluster.slot("cached"));
    let (source, target) = (cluster.owner(slot), (cluster.owner(slot) + 1) % 3);
    let client = ready(&cluster.url(), "grace=3s");
    assert_eq!(recovering(&client, name), None);

    evict(&cluster.nodes[source], "volatile-lru");
    assert_eq!(recovering(&client, name), Some(Cause::Eviction));
    cluster.migrate(slot, target);
    assert_eq!(recovering(&client, name), Some(Cause::Eviction));
    take(&client, name).release().unwrap();
}

#[test]
fn an_evicted_holder_reclaims_although_a_rival_asked_first() {
    let cluster = Cluster::start(1, 0);
    let (holder, rival) = (ready(&cluster.url(), "grace=3s"), ready(&cluster.url(), "grace=3s"));
    let leases = Leases::take(&holder);
    evict(&cluster.nodes[0], "volatile-lru");
    // The rival still takes the gate to be open, so its grant is made and must be undone.
    assert_eq!(recovering(&rival, "{job}x"), Some(Cause::Eviction));
    leases.outlast(&rival);
}
