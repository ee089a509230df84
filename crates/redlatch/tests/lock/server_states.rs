//! A server that is there but cannot serve, and what goes into one call.

use std::time::Instant;

use futures_util::future::join_all;
use redlatch::{Client, Error};
use redlatch_testkit::{Match, Server, eventually, free_port};

use crate::stage::{SECOND, Stage, config, runtime};

/// Starts an acquire while the server answers with `code`, and sees it succeed after `cure`.
fn recovers_from(stage: &Stage, code: &str, cure: impl FnOnce()) {
    eventually("the server is in that state", || {
        stage
            .server
            .try_query::<()>(&["SET", "probe", "1"])
            .is_err_and(|error| error.code() == Some(code))
    });
    let attempts = stage.proxy.count(Match::any());
    let lock = stage.client.lock("x").wait(60 * SECOND);
    let acquire = std::thread::spawn(|| lock.acquire());
    eventually("it has tried again", || attempts.get() > 2 || acquire.is_finished());
    cure();
    acquire.join().unwrap().unwrap().release().unwrap();
}

#[test]
fn a_flushed_script_cache_is_filled_again() {
    let stage = Stage::new();
    stage.client.lock("x").run(|_| ()).unwrap();
    stage.server.query::<()>(&["SCRIPT", "FLUSH"]);
    stage.client.lock("x").run(|_| stage.server.query::<()>(&["SCRIPT", "FLUSH"])).unwrap();
    assert_eq!(stage.value(), None);
}

#[test]
fn a_busy_server_is_waited_for() {
    let stage = Stage::new();
    stage.server.query::<()>(&["CONFIG", "SET", "lua-time-limit", "10"]);
    std::thread::scope(|threads| {
        threads.spawn(|| stage.server.try_query::<()>(&["EVAL", "while true do end", "0"]));
        recovers_from(&stage, "BUSY", || stage.server.query(&["SCRIPT", "KILL"]));
    });
}

#[test]
fn a_loading_server_is_waited_for() {
    // It answers after each 2 MB that it loads.
    let slow = ["--key-load-delay", "20000", "--rdbcompression", "no"];
    let stage = Stage::on(Server::builder().args(slow).start());
    let fill = "for i = 1, 100 do redis.call('SETRANGE', 'filler' .. i, 200000, 'x') end";
    stage.server.query::<()>(&["EVAL", fill, "0"]);
    stage.server.query::<()>(&["SAVE"]);
    stage.server.restart();
    recovers_from(&stage, "LOADING", || {});
}

#[test]
fn a_read_only_server_is_waited_for() {
    let stage = Stage::new();
    stage.server.query::<()>(&["REPLICAOF", "127.0.0.1", &free_port().to_string()]);
    recovers_from(&stage, "READONLY", || stage.server.query(&["REPLICAOF", "NO", "ONE"]));
}

#[test]
fn a_silent_server_gives_an_error_and_not_busy() {
    let stage = Stage::new();
    stage.server.freeze();
    let started = Instant::now();
    let results = [stage.client.lock("x").wait(SECOND).acquire(), stage.client.lock("x").acquire()];
    stage.server.thaw();
    assert!(started.elapsed() >= SECOND);
    assert!(
        results.iter().all(|result| matches!(result, Err(Error::Unavailable { .. }))),
        "{results:?}"
    );
    eventually("what was granted late is given back", || stage.keys().is_empty());
}

#[test]
fn at_maxmemory_acquire_fails_clearly_and_holders_renew_and_release() {
    let stage = Stage::new();
    let plain = stage.client.lock("x").ttl(2 * SECOND).acquire().unwrap();
    let readers =
        [(); 2].map(|()| stage.client.lock("y").shared().ttl(2 * SECOND).acquire().unwrap());
    stage.server.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);

    let refused = stage.client.lock("z").acquire().unwrap_err();
    assert!(
        matches!(refused, Error::Refused { .. }) && refused.to_string().contains("maxmemory"),
        "{refused}"
    );
    plain.hold_for(3 * SECOND).unwrap();
    plain.extend(5 * SECOND).unwrap();
    plain.release().unwrap();
    readers.into_iter().for_each(|reader| reader.release().unwrap());
    assert_eq!(stage.keys(), [""; 0]);
}

#[test]
fn concurrent_calls_share_script_calls() {
    let stage = Stage::new();
    let scripts = ["acquire", "renew", "release"]
        .map(|name| stage.proxy.count(Match::script(&format!("lock/{name}"))));
    runtime().block_on(async {
        let client = Client::connect(config(&stage.proxy.url())).await.unwrap();
        let guards = join_all((0..1000).map(|n| client.lock(format!("x{n}")).acquire())).await;
        while scripts[1].get() == 0 {
            tokio::time::sleep(SECOND / 100).await;
        }
        for released in join_all(guards.into_iter().map(|guard| guard.unwrap().release())).await {
            released.unwrap();
        }
    });
    assert!(
        scripts.iter().all(|calls| (1..100).contains(&calls.get())),
        "{:?}",
        scripts.each_ref().map(|c| c.get())
    );
}

#[test]
fn a_forbidden_name_does_not_fail_the_others_in_its_batch() {
    let stage = Stage::new();
    stage.server.query::<()>(&[
        "ACL",
        "SETUSER",
        "app",
        "on",
        ">pw",
        "+@all",
        "~ok*",
        "~redlatch:*",
    ]);
    runtime().block_on(async {
        let client =
            Client::connect(config(&stage.server.url()).user("app").password("pw")).await.unwrap();
        let results =
            join_all(["ok1", "secret", "ok2"].map(|name| client.lock(name).acquire())).await;
        assert!(matches!(results[..], [Ok(_), Err(Error::Refused { .. }), Ok(_)]), "{results:?}");
    });
}

#[test]
fn free_locks_of_a_set_are_all_asked_for_before_any_answer() {
    let stage = Stage::new();
    let set = stage.client.lock_all(["a", "b", "c"]);
    set.clone().run(|_| ()).unwrap();
    let reply = stage.proxy.hold_reply(Match::when(|words| words.iter().any(|word| word == b"a")));
    let acquire = std::thread::spawn(|| set.acquire());
    eventually("all three are taken", || stage.keys().len() == 3);
    reply.release();
    acquire.join().unwrap().unwrap().release().unwrap();
}
