//! Reaching one server, and finding it again.

use redlatch::blocking::Client;
use redlatch::{Config, Error};
use redlatch_testkit::{Match, Proxy, Server, eventually, free_port, replica};

use crate::support::*;

#[test]
fn a_unix_socket_leads_to_the_same_locks() {
    let server = Server::builder().unix_socket().start();
    let unix = ready(&format!("redis+unix://{}", server.socket().display()), BRIEF_GRACE);
    hand_over(&ready(&server.url(), BRIEF_GRACE), &unix, b"job");
}

#[test]
fn databases_and_prefixes_keep_locks_apart() {
    let server = Server::start();
    let in_db = ready(&format!("{}/3", server.url()), "grace=100ms&prefix=shop:");
    let _guard = take(&in_db, "job");

    assert!(!is_busy(&ready(&server.url(), "grace=100ms&prefix=shop:"), "job"));
    assert!(!is_busy(&ready(&server.url(), "grace=100ms&db=3"), "job"));
    assert!(is_busy(&ready(&server.url(), "grace=100ms&db=3"), "shop:job"));
    assert_refused(&connect_error(format!("{}/99", server.url())), "out of range");
}

#[test]
fn a_wrong_or_missing_password_is_refused_and_never_shown() {
    let server = Server::builder().password("p@ss/word").start();
    let url = |login: &str| format!("redis://{login}{}", server.address());

    let wrong = connect_error(url(":hunter2@"));
    assert_refused(&wrong, "wrong user or password");
    assert!(!format!("{wrong} {wrong:?}").contains("hunter2"));
    assert_refused(&connect_error(url("")), "needs a password");

    let config = url("").parse::<Config>().unwrap().password("p@ss/word").grace(GRACE / 10);
    hand_over(
        &Client::connect(config).unwrap(),
        &ready(&url(":p%40ss%2Fword@"), BRIEF_GRACE),
        b"x",
    );
}

#[test]
fn a_password_that_the_server_echoes_is_not_shown() {
    let server = Server::builder().config("rename-command AUTH \"\"").start();
    let error = connect_error(format!("redis://:hunter2@{}", server.address()));
    assert!(!format!("{error:?}").contains("hunter2"), "{error}");
}

#[test]
fn a_closed_port_a_silent_server_and_a_replica_are_each_named() {
    let server = Server::start();
    let replica = replica::start(&server);
    server.freeze();
    for (url, words) in [
        (format!("redis://127.0.0.1:{}", free_port()), "cannot connect"),
        (format!("{}?timeout=200ms", server.url()), "timed out"),
        (replica.url(), "replica"),
    ] {
        let error = connect_error(url);
        assert!(matches!(error, Error::Unavailable { .. }), "{error:?}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn connecting_takes_one_round_trip() {
    let server = Server::builder().password("secret").start();
    let proxy = Proxy::start(server.port());
    let (first_reply, requests) = (proxy.hold_reply("AUTH"), proxy.count(Match::any()));
    let url = format!("redis://:secret@{}/2?timeout=30s", proxy.address());
    let connecting = std::thread::spawn(move || Client::connect(url));

    eventually("the handshake arrives with no reply given", || requests.get() == 6);
    first_reply.release();
    let _client = connecting.join().unwrap().unwrap();
    assert_eq!(requests.get(), 6);
}

#[test]
fn a_flushed_script_cache_is_refilled() {
    let server = Server::start();
    let client = ready(&server.url(), BRIEF_GRACE);
    let guard = take(&client, "job");
    server.query::<()>(&["SCRIPT", "FLUSH"]);
    guard.release().unwrap();
    assert!(!is_busy(&client, "job"));
}

#[test]
fn a_connection_closed_while_idle_leaves_no_doubt_about_the_next_call() {
    let server = Server::start();
    let client = ready(&server.url(), BRIEF_GRACE);
    assert!(client.break_lock("job", None).unwrap().is_none());
    let mut lock_out = redis::pipe();
    lock_out.cmd("CONFIG").arg(("SET", "requirepass", "new"));
    lock_out.cmd("CLIENT").arg(("KILL", "TYPE", "normal"));
    lock_out.exec(&mut server.connection().unwrap()).unwrap();
    // Only a connection that has rested is looked at.
    std::thread::sleep(GRACE / 100);
    // Had it been sent on the dead connection, its outcome would be unknown.
    assert_refused(&client.break_lock("job", None).unwrap_err(), "needs a password");
}

#[test]
fn a_client_outlives_the_runtime_that_connected_it() {
    let server = Server::start();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let url = format!("{}?{BRIEF_GRACE}", server.url());
    let client = runtime().block_on(redlatch::Client::connect(url)).unwrap();
    for _ in 0..2 {
        runtime().block_on(async { client.lock("job").acquire().await?.release().await }).unwrap();
    }
}

#[tokio::test]
async fn a_call_that_is_paused_while_it_reconnects_does_not_stop_the_others() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = redlatch::Client::connect(format!("{}?{BRIEF_GRACE}", proxy.url())).await.unwrap();
    proxy.cut();
    let handshake = proxy.hold_reply("INFO");
    let mut paused = std::pin::pin!(client.ready());
    while !handshake.has_fired() {
        assert!(tokio::time::timeout(GRACE / 100, &mut paused).await.is_err());
    }
    client.lock("job").acquire().await.unwrap().release().await.unwrap();
}

#[test]
fn a_connection_to_a_demoted_primary_is_replaced() {
    let (old, new) = (Server::start(), Server::start());
    let address = Proxy::start(old.port());
    let client = ready(&address.url(), BRIEF_GRACE);
    replica::follow(&old, &new);
    address.retarget(new.port());
    let _guard = take(&client, "job");
    assert!(exists(&new, "job"));
}

#[test]
fn a_full_server_refuses_grants_by_naming_maxmemory() {
    let server = Server::start();
    let client = ready(&server.url(), BRIEF_GRACE);
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_refused(&client.lock("job").try_acquire().unwrap_err(), "raise maxmemory");
}
