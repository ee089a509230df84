//! A primary under Sentinel.

use redlatch::Error;
use redlatch_testkit::sentinel::{SERVICE, Sentinels};
use redlatch_testkit::{Proxy, eventually, free_port, replica};

use crate::support::*;

#[test]
fn holders_keep_their_leases_when_the_primary_dies_with_its_replica_behind() {
    let sentinels = Sentinels::start();
    let client = ready(&sentinels.url(), WITH_GRACE);
    replica::stall(&sentinels.servers[1]);
    let leases = Leases::take(&client);
    sentinels.fail_over_after(500);
    sentinels.servers[0].kill();
    eventually("the replica is promoted", || replica::is_primary(&sentinels.servers[1]));
    sentinels.fail_over_after(20_000);
    assert_eq!(sentinels.primary_index(), 1);
    leases.outlast(&ready(&sentinels.url(), WITH_GRACE));
}

#[test]
fn a_manual_failover_under_load_keeps_one_holder() {
    let sentinels = Sentinels::start();
    under_load(&sentinels.url(), WITH_GRACE, "job", || sentinels.fail_over());
}

#[test]
fn the_announcement_of_a_switch_moves_even_a_client_that_confirms_nothing() {
    let sentinels = Sentinels::start();
    let client = ready(&sentinels.url(), "grace=0&replicas=0");
    let _guard = take(&client, "job");
    // Keeps the sentinels from demoting the old primary or closing its connections.
    sentinels.servers[0].query::<()>(&[
        "ACL",
        "SETUSER",
        "default",
        "-slaveof",
        "-replicaof",
        "-client",
    ]);
    sentinels.fail_over();
    eventually("the client uses the new primary", || {
        let _guard = take(&client, "later");
        exists(&sentinels.servers[1], "later")
    });
    assert!(replica::is_primary(&sentinels.servers[0]));
}

#[test]
fn without_its_replica_a_primary_needs_a_majority_of_all_the_sentinels() {
    let sentinels = Sentinels::start();
    let only_one = format!("redis+sentinel://{}/{SERVICE}", sentinels.sentinels[0].address());
    let client = ready(&only_one, "grace=100ms&timeout=1500ms");

    sentinels.servers[1].kill();
    sentinels.sentinels[1].kill();
    take(&client, "job").release().unwrap();
    sentinels.sentinels[2].kill();
    // The last verdict serves for a hundredth of the grace period.
    std::thread::sleep(GRACE / 100);
    assert_unavailable(&client, "job", "1 of 3 sentinels");
}

#[test]
fn with_its_replica_a_primary_needs_no_sentinel() {
    let sentinels = Sentinels::start();
    let silent = Proxy::start(free_port());
    silent.blackhole();
    let url = sentinels.url().replace("://", &format!("://{},", silent.address()));
    let (one, other) = (ready(&url, BRIEF_GRACE), ready(&url, BRIEF_GRACE));
    sentinels.sentinels.iter().for_each(|sentinel| sentinel.kill());
    hand_over(&one, &other, b"job");
}

#[test]
fn mistakes_in_the_url_are_named() {
    let sentinels = Sentinels::start();
    let url = sentinels.url();
    assert_refused(&connect_error(url.replace(SERVICE, "other")), "service's name");
    assert_refused(&connect_error(sentinels.sentinels[0].url()), "redis+sentinel://");
    let nobody = connect_error(format!("redis+sentinel://127.0.0.1:{}/{SERVICE}", free_port()));
    assert!(matches!(nobody, Error::Unavailable { .. }), "{nobody:?}");

    for sentinel in &sentinels.sentinels {
        sentinel.query::<()>(&["ACL", "SETUSER", "default", "resetpass", ">secret"]);
    }
    assert_refused(&connect_error(&url), "sentinel_password");
    assert_refused(&connect_error(url.replace("://", "://:secret@")), "sentinel_password");
}
