//! Renewal and loss.

use redlatch::Loss;
use redlatch::blocking::Client;
use redlatch_testkit::{Match, eventually};

use crate::stage::{SECOND, Stage, config, loss, runtime};

#[test]
fn a_release_that_races_a_renewal_signals_no_loss() {
    let stage = Stage::new();
    let renewal = stage.proxy.hold_request(Match::script("lock/renew"));
    let guard = stage.client.lock("x").ttl(6 * SECOND).acquire().unwrap();
    let lease = redlatch::Lease::clone(&guard);
    renewal.wait();
    guard.release().unwrap();
    renewal.land();

    assert_eq!(loss(lease.check()), Loss::Released);
    let signal = runtime().block_on(async { tokio::time::timeout(SECOND / 2, lease.lost()).await });
    assert!(signal.is_err());
    assert_eq!(stage.keys(), [""; 0]);
}

#[test]
fn a_lease_outlives_a_renewal_that_times_out() {
    let stage = Stage::new();
    let lost = stage.proxy.drop_request(Match::script("lock/renew"));
    let guard = stage.client.lock("x").ttl(3 * SECOND).acquire().unwrap();
    lost.wait();
    guard.hold_for(4 * SECOND).unwrap();
    assert!(stage.is_held_by(&guard));
}

#[test]
fn a_holder_cut_off_from_the_server_is_told_before_anyone_else_is_granted() {
    let stage = Stage::new();
    // Its replies come late, so a deadline counted from their arrival would outlast the key.
    stage.proxy.latency(SECOND / 4);
    let guard = stage.client.lock("x").ttl(2 * SECOND).acquire().unwrap();
    stage.proxy.blackhole();
    let _next = stage.direct.lock("x").acquire().unwrap();
    assert_eq!(loss(guard.check()), Loss::Expired);
    stage.proxy.heal();
}

#[test]
fn a_renewal_that_arrives_after_expiry_retakes_nothing() {
    let stage = Stage::new();
    let renewal = stage.proxy.hold_request(Match::script("lock/renew"));
    let guard = stage.client.lock("x").ttl(2 * SECOND).acquire().unwrap();
    renewal.wait();
    stage.proxy.refuse();
    eventually("the key expires", || stage.value().is_none());
    renewal.land();
    stage.proxy.heal();
    assert_eq!(stage.value(), None);
    assert_eq!(loss(guard.release()), Loss::Expired);
}

#[test]
fn a_deleted_lock_is_noticed_at_the_next_renewal_and_fences_still_rise() {
    let stage = Stage::new();
    let guard = stage.client.lock("x").ttl(3 * SECOND).acquire().unwrap();
    stage.server.query::<()>(&["FLUSHALL"]);
    let next = stage.direct.lock("x").acquire().unwrap();
    assert!(next.fence() > guard.fence());
    assert_eq!(loss(guard.hold_for(30 * SECOND)), Loss::Removed);
    drop(guard);
    assert!(stage.is_held_by(&next));
}

#[test]
fn a_release_that_finds_a_successor_reports_the_loss_and_leaves_it_alone() {
    let stage = Stage::new();
    let guard = stage.client.lock("x").acquire().unwrap();
    stage.server.query::<()>(&["DEL", "x"]);
    let next = stage.direct.lock("x").acquire().unwrap();
    assert_eq!(loss(guard.release()), Loss::Removed);
    assert!(stage.is_held_by(&next));
}

#[test]
fn fences_rise_when_the_servers_clock_is_behind_its_record() {
    let stage = Stage::new();
    let ahead = stage.direct.lock("x").run(|lease| lease.fence().get()).unwrap() + 3_600_000_000;
    stage.server.query::<()>(&["SET", "redlatch:{main}:server", &format!("1 {ahead} ")]);
    assert_eq!(stage.direct.lock("x").acquire().unwrap().fence().get(), ahead + 1);
}

#[test]
fn a_blocked_executor_keeps_its_lease() {
    let stage = Stage::new();
    runtime().block_on(async {
        let client = redlatch::Client::connect(config(&stage.server.url())).await.unwrap();
        let guard = client.lock("x").ttl(SECOND * 3 / 2).acquire().await.unwrap();
        std::thread::sleep(SECOND * 9 / 2);
        guard.release().await.unwrap();
    });
}

#[test]
fn work_is_not_polled_again_after_a_pause_that_outlasts_its_lease() {
    let stage = Stage::new();
    let outcome = runtime().block_on(async {
        let client = redlatch::Client::connect(config(&stage.server.url())).await.unwrap();
        let work = async |lease: redlatch::Lease| {
            eventually("the lease ends", || !lease.is_valid());
            tokio::task::yield_now().await;
            panic!("the work went on without a lease");
        };
        client.lock("x").ttl(SECOND).renew(false).run(work).await
    });
    assert_eq!(loss::<()>(outcome), Loss::Expired);
}

#[test]
fn a_grant_that_arrives_too_late_to_use_is_prolonged_first() {
    let stage = Stage::new();
    let reply = stage.proxy.hold_reply(Match::script("lock/acquire"));
    let lock = stage.client.lock("x").ttl(SECOND / 2).renew(false);
    let acquire = std::thread::spawn(|| lock.acquire().map(|guard| guard.is_valid()));
    reply.wait();
    eventually("the grant expires", || stage.value().is_none());
    reply.release();
    assert!(acquire.join().unwrap().unwrap());
}

#[test]
fn a_ttl_shorter_than_a_round_trip_is_an_error_and_never_a_lease() {
    let stage = Stage::new();
    stage.proxy.latency(SECOND / 20);
    assert_eq!(loss(stage.client.lock("x").ttl(SECOND / 1000).acquire()), Loss::Expired);
}

#[test]
fn a_broken_holder_is_told_without_waiting_for_its_renewal() {
    let stage = Stage::new();
    let renewals = stage.proxy.count(Match::script("lock/renew"));
    let guard = stage.client.lock("x").ttl(3600 * SECOND).acquire().unwrap();
    eventually("the keeper listens and has caught up", || renewals.get() > 0);
    stage.direct.break_lock("x", None).unwrap();
    assert_eq!(loss(guard.hold_for(30 * SECOND)), Loss::Removed);
}

#[test]
fn the_holders_of_a_grown_semaphore_all_outlive_a_restart() {
    let stage = Stage::new();
    let connect = |url: String| Client::connect(config(&url).grace(4 * SECOND)).unwrap();
    let (early, late) = (connect(stage.server.url()), connect(stage.proxy.url()));
    let first = early.lock("x").permits(1, 1).acquire().unwrap();
    early.resize("x", 3).unwrap();
    let later = [(); 2].map(|()| late.lock("x").permits(1, 3).acquire().unwrap());
    stage.proxy.refuse();
    stage.server.restart();
    eventually("the first holder is back", || stage.value().is_some());
    stage.proxy.heal();
    eventually("all are", || early.status("x").unwrap().holder_count == 3);
    assert!(first.is_valid() && later.iter().all(|guard| guard.is_valid()));
}
