//! Replies that are lost, and requests that arrive late.

use redlatch::{Error, Mode, Owner};
use redlatch_testkit::{Match, eventually};

use crate::stage::{SECOND, Stage};

#[test]
fn a_retried_acquire_gets_its_own_lock_and_counts_once() {
    for mode in [Mode::Exclusive, Mode::Shared] {
        let stage = Stage::new();
        let lost = stage.proxy.drop_reply(Match::script("lock/acquire"));
        let lock = stage.client.lock("x").owner(&Owner::new());
        let lock = if mode == Mode::Shared { lock.shared() } else { lock };
        let guard = lock.try_acquire().unwrap().expect("it is not busy against itself");
        assert!(lost.has_fired() && stage.is_held_by(&guard));
        guard.release().unwrap();
        assert_eq!(stage.keys(), [""; 0]);
    }
}

#[test]
fn a_retried_request_for_a_permit_takes_only_one() {
    let stage = Stage::new();
    let _first = stage.direct.lock("x").permits(1, 3).acquire().unwrap();
    let lost = stage.proxy.cut_at_reply(Match::script("lock/wait"));
    let _second = stage.client.lock("x").permits(1, 3).acquire().unwrap();
    assert!(lost.has_fired());
    assert!(stage.direct.lock("x").permits(1, 3).try_acquire().unwrap().is_some());
}

#[test]
fn a_release_whose_reply_is_lost_is_reported_as_released() {
    let stage = Stage::new();
    let lost = stage.proxy.drop_reply(Match::script("lock/release"));
    stage.client.lock("x").acquire().unwrap().release().unwrap();
    assert!(lost.has_fired() && stage.value().is_none());
}

#[test]
fn a_release_that_cannot_be_sent_says_so_and_is_finished_later() {
    let stage = Stage::new();
    let guard = stage.client.lock("x").ttl(600 * SECOND).acquire().unwrap();
    stage.proxy.refuse();
    let released = guard.release();
    assert!(
        matches!(released, Err(Error::Unavailable { .. } | Error::Unknown { .. })),
        "{released:?}"
    );
    stage.proxy.heal();
    eventually("the keeper releases", || stage.value().is_none());
}

#[test]
fn a_reply_that_comes_after_its_timeout_answers_no_later_call() {
    let stage = Stage::new();
    let late = stage.proxy.hold_reply(Match::script("lock/acquire"));
    let _other = stage.client.lock("y").acquire().unwrap();
    let _holder = stage.direct.lock("x").acquire().unwrap();
    late.release();
    assert!(stage.client.lock("x").try_acquire().unwrap().is_none());
}

#[test]
fn a_late_acquire_leaves_no_orphan() {
    let stage = Stage::new();
    let late = stage.proxy.hold_request(Match::script("lock/acquire"));
    stage.client.lock("x").ttl(600 * SECOND).acquire().unwrap().release().unwrap();
    late.land();
    eventually("the dead token is cleared away", || stage.value().is_none());
}

#[test]
fn late_acquires_and_renewals_do_not_shorten_an_extended_lease() {
    let stage = Stage::new();
    let acquire = stage.proxy.hold_request(Match::script("lock/acquire"));
    let renewal = stage.proxy.hold_request(Match::script("lock/renew"));
    let guard = stage.client.lock("x").ttl(9 * SECOND).acquire().unwrap();
    renewal.wait();
    guard.extend(600 * SECOND).unwrap();
    for late in [acquire, renewal] {
        late.land();
        assert!(stage.time_left() > 500 * SECOND);
    }
}

#[test]
fn a_late_shortening_does_not_undo_a_later_extension() {
    let stage = Stage::new();
    let guard = stage.client.lock("x").ttl(600 * SECOND).renew(false).acquire().unwrap();
    let late = stage.proxy.hold_request(Match::script("lock/edit"));
    guard.extend(20 * SECOND).unwrap();
    guard.extend(600 * SECOND).unwrap();
    late.land();
    assert!(stage.time_left() > 500 * SECOND);
}

#[test]
fn a_late_downgrade_does_not_undo_a_later_upgrade() {
    let stage = Stage::new();
    let guard = stage.client.lock("x").acquire().unwrap();
    let late = stage.proxy.hold_request(Match::script("lock/edit"));
    guard.downgrade().unwrap();
    guard.upgrade().unwrap();
    late.land();
    assert!(stage.direct.lock("x").shared().try_acquire().unwrap().is_none());
}

#[test]
fn a_late_release_does_not_free_the_same_clients_next_lease() {
    let stage = Stage::new();
    let late = stage.proxy.hold_request(Match::script("lock/release"));
    stage.client.lock("x").acquire().unwrap().release().unwrap();
    let next = stage.client.lock("x").acquire().unwrap();
    late.land();
    assert!(stage.is_held_by(&next));
}

#[test]
fn a_late_break_spares_the_next_holder() {
    let stage = Stage::new();
    let _old = stage.direct.lock("x").acquire().unwrap();
    let late = stage.proxy.hold_request(Match::script("lock/break"));
    assert!(stage.client.break_lock("x", None).unwrap().is_some());
    let next = stage.direct.lock("x").acquire().unwrap();
    late.land();
    assert!(stage.is_held_by(&next));
}

#[test]
fn a_late_resize_does_not_undo_a_later_one() {
    let stage = Stage::new();
    let _held = stage.direct.lock("x").permits(1, 1).acquire().unwrap();
    let sets_five = Match::when(|words| words.ends_with(&[b"1", b"5"]));
    let late = stage.proxy.hold_request(Match::script("lock/resize").and(sets_five));
    stage.client.resize("x", 5).unwrap();
    stage.client.resize("x", 2).unwrap();
    late.land();
    assert!(stage.direct.lock("x").permits(1, 2).try_acquire().unwrap().is_some());
}

#[test]
fn a_failed_acquire_is_undone_for_as_long_as_its_min_hold_could_keep_it() {
    let stage = Stage::new();
    let lost = stage.proxy.drop_reply(Match::script("lock/acquire"));
    let lock = stage.client.lock("x").ttl(SECOND).min_hold(3600 * SECOND);
    let acquire = std::thread::spawn(|| lock.try_acquire());
    lost.wait();
    stage.proxy.refuse();
    assert!(matches!(acquire.join().unwrap(), Err(Error::Unavailable { .. })));
    eventually("the outage outlasts the TTL by far", || stage.time_left() < 3591 * SECOND);
    stage.proxy.heal();
    eventually("the lock is given back", || stage.value().is_none());
}
