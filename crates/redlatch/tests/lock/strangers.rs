//! Other programs' locks and keys.

use redlatch::blocking::Client;
use redlatch::{Error, State};

use crate::stage::{SECOND, Stage, config};

#[test]
fn a_hand_written_lock_and_ours_exclude_each_other() {
    let stage = Stage::new();
    let set_nx =
        |ms| stage.server.query::<Option<String>>(&["SET", "x", "token", "NX", "PX", ms]).is_some();
    for lock in [
        stage.client.lock("x"),
        stage.client.lock("x").shared(),
        stage.client.lock("x").permits(1, 2),
    ] {
        let guard = lock.clone().acquire().unwrap();
        assert!(!set_nx("600000"));
        guard.release().unwrap();

        assert!(set_nx("600000"));
        assert!(lock.clone().try_acquire().unwrap().is_none());
        let waiter = stage.enqueue(lock);
        assert_eq!(stage.value().as_deref(), Some("token"));
        stage.server.query::<()>(&["DEL", "x"]);
        waiter.join().unwrap().release().unwrap();
    }
    assert!(set_nx("200"));
    assert!(stage.client.lock("x").acquire().is_ok());
}

#[test]
fn a_key_that_is_not_ours_counts_as_held_and_is_never_changed() {
    let stage = Stage::new();
    let lookalikes =
        ["rl1:", "rl1:nonsense:x-0", "rl2:0123456789abcdef0123456789abcdef:x-0:1/1:1:h::1", ""];
    let writes =
        lookalikes.map(|value| ["SET", "x", value]).into_iter().chain([["SADD", "x", "member"]]);
    for write in writes {
        stage.server.query::<()>(&["DEL", "x"]);
        stage.server.query::<()>(&write);
        let before: Vec<u8> = stage.server.query(&["DUMP", "x"]);

        let busy = stage.client.lock("x").wait(SECOND / 5).acquire().unwrap_err();
        assert!(busy.to_string().ends_with("held by another program"), "{busy}");
        assert!(stage.client.lock("x").shared().try_acquire().unwrap().is_none());
        assert_eq!(stage.client.status("x").unwrap().state, State::Foreign);
        assert!(stage.client.list("*").unwrap().is_empty());
        assert!(matches!(stage.client.break_lock("x", None), Err(Error::Invalid(_))));
        assert!(matches!(stage.client.break_lock("x", Some(b"guess")), Err(Error::Invalid(_))));
        assert_eq!(stage.server.query::<Vec<u8>>(&["DUMP", "x"]), before);
        assert_eq!(stage.server.query::<i64>(&["PTTL", "x"]), -1);
    }
}

#[test]
fn break_deletes_another_programs_key_given_its_exact_value() {
    let stage = Stage::new();
    stage.server.query::<()>(&["SET", "x", "token"]);
    let waiter = stage.enqueue(stage.direct.lock("x"));
    assert_eq!(
        stage.client.break_lock("x", Some(b"token")).unwrap().unwrap().state,
        State::Foreign
    );
    assert!(stage.is_held_by(&waiter.join().unwrap()));
}

#[test]
fn clients_that_split_one_key_into_prefix_and_name_differently_exclude_each_other() {
    let stage = Stage::new();
    let prefixed = Client::connect(config(&stage.server.url()).prefix("shop:")).unwrap();
    let _readers = [(); 2].map(|()| prefixed.lock("x").shared().acquire().unwrap());
    assert!(matches!(
        stage.direct.lock("shop:x").wait(SECOND / 5).acquire(),
        Err(Error::Busy { .. })
    ));
}

#[test]
fn list_uses_scan_and_never_keys() {
    let stage = Stage::new();
    let fill = "for i = 1, 5000 do redis.call('SET', 'filler' .. i, i) end";
    stage.server.query::<()>(&["EVAL", fill, "0"]);
    let _guard = stage.direct.lock("x").acquire().unwrap();
    assert_eq!(stage.client.list("*").unwrap().len(), 1);
    let stats: String = stage.server.query(&["INFO", "commandstats"]);
    assert!(stats.contains("cmdstat_scan:") && !stats.contains("cmdstat_keys:"));
}
