//! Handoff when messages and subscriptions fail.

use redlatch::Loss;
use redlatch::blocking::Client;
use redlatch_testkit::{Match, eventually};

use crate::stage::{SECOND, Stage, config, loss};

#[test]
fn a_waiter_whose_message_is_lost_still_gets_its_turn_first() {
    let stage = Stage::new();
    let holder = stage.direct.lock("x").ttl(600 * SECOND).acquire().unwrap();
    let waiter = stage.enqueue(stage.client.lock("x"));
    stage.proxy.drop_messages(true);
    holder.release().unwrap();
    assert!(stage.direct.lock("x").try_acquire().unwrap().is_none());
    assert!(stage.is_held_by(&waiter.join().unwrap()));
}

#[test]
fn a_waiter_that_was_passed_over_returns_to_its_first_place() {
    let stage = Stage::new();
    let holder = stage.direct.lock("x").ttl(600 * SECOND).acquire().unwrap();
    let first = stage.enqueue(stage.client.lock("x"));
    let second = stage.enqueue(stage.direct.lock("x"));
    let third = stage.enqueue(stage.direct.lock("x"));
    stage.proxy.refuse();
    holder.release().unwrap();
    let second = second.join().unwrap();

    stage.proxy.heal();
    eventually("the first waiter is back and listens", || {
        let channels: Vec<String> =
            stage.server.query(&["PUBSUB", "CHANNELS", "redlatch:????????????????"]);
        let beats = stage.keys().into_iter().find(|key| key.contains(":beats:")).unwrap();
        let beats: Vec<(String, f64)> =
            stage.server.query(&["ZRANGE", &beats, "0", "-1", "WITHSCORES"]);
        channels.len() == 2 && beats.len() == 2 && beats.iter().all(|(_, beat)| beat % 2.0 == 1.0)
    });
    second.release().unwrap();
    let first = first.join().unwrap();
    assert!(!third.is_finished());
    drop(first);
    third.join().unwrap().release().unwrap();
}

#[test]
fn waiters_take_turns_where_the_acl_forbids_channels() {
    let stage = Stage::new();
    stage.server.query::<()>(&[
        "ACL",
        "SETUSER",
        "app",
        "on",
        ">pw",
        "+@all",
        "~*",
        "resetchannels",
    ]);
    let client = Client::connect(config(&stage.server.url()).user("app").password("pw")).unwrap();
    let mut guard = client.lock("x").acquire().unwrap();
    for waiter in [(); 3].map(|()| stage.enqueue(client.lock("x"))) {
        guard.release().unwrap();
        guard = waiter.join().unwrap();
    }
    guard.release().unwrap();
    assert_eq!(stage.keys(), [""; 0]);
}

#[test]
fn a_handoff_wakes_one_waiter_and_skips_the_calls_that_would_fail() {
    let stage = Stage::new();
    let [acquires, leaves, releases] = ["lock/acquire", "lock/leave", "lock/release"]
        .map(|script| stage.proxy.count(Match::script(script)));
    // Gives the batched acquires sent before joining. A claim after a long wait is one too.
    let take_turn = || {
        let (holder, before) = (stage.direct.lock("x").acquire().unwrap(), acquires.get());
        let waiter = stage.enqueue(stage.client.lock("x"));
        let tries = acquires.get() - before;
        holder.release().unwrap();
        waiter.join().unwrap().release().unwrap();
        tries
    };

    assert_eq!(take_turn(), 1);
    stage.server.query::<()>(&["CONFIG", "RESETSTAT"]);
    assert_eq!(take_turn(), 0);
    assert_eq!((leaves.get(), releases.get()), (2, 0));
    assert!(
        stage
            .server
            .query::<String>(&["INFO", "commandstats"])
            .contains("cmdstat_publish:calls=1,")
    );
}

#[test]
fn readers_are_told_when_their_key_is_deleted_and_a_writer_enters() {
    let stage = Stage::new();
    let readers =
        [(); 2].map(|()| stage.client.lock("x").shared().ttl(3 * SECOND).acquire().unwrap());
    stage.server.query::<()>(&["DEL", "x"]);
    stage.direct.lock("x").run(|_| ()).unwrap();
    // New readers do not bring the old ones back.
    let _new = [(); 2].map(|()| stage.direct.lock("x").shared().acquire().unwrap());
    for reader in readers {
        assert_eq!(loss(reader.hold_for(30 * SECOND)), Loss::Removed);
    }
    assert_eq!(stage.direct.status("x").unwrap().holder_count, 2);
}

#[test]
fn no_key_outlives_holders_and_waiters_that_vanish() {
    let stage = Stage::new();
    let readers =
        [(); 2].map(|()| stage.client.lock("x").shared().ttl(2 * SECOND).acquire().unwrap());
    let writer = stage.client.lock("x").wait(3 * SECOND);
    let writer = std::thread::spawn(|| writer.acquire());
    eventually("the writer waits", || stage.waiters() == 1);
    stage.proxy.refuse();
    assert_eq!(stage.keys().len(), 5);
    eventually("every key expires", || stage.keys().is_empty());
    assert!(writer.join().unwrap().is_err());
    stage.proxy.heal();
    drop(readers);
}

#[test]
fn a_try_on_a_set_touches_no_later_lock_until_it_has_the_first() {
    let stage = Stage::new();
    let _first = stage.direct.lock("first").acquire().unwrap();
    let later = stage.proxy.count(Match::when(|words| words.iter().any(|word| word == b"later")));
    assert!(stage.client.lock_all(["first", "later"]).try_acquire().unwrap().is_none());
    assert_eq!(later.get(), 0);
}
