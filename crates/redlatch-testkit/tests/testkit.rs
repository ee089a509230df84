//! Other tests prove nothing unless these faults really happen.

use std::time::{Duration, Instant};

use redis::{Commands, Connection, RedisResult};
use redlatch_testkit::{Match, PATIENCE, Proxy, Server, eventually};

fn proxied() -> (Server, Proxy) {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    (server, proxy)
}

fn connect(url: &str) -> Connection {
    let connection = redis::Client::open(url).unwrap().get_connection().unwrap();
    connection.set_read_timeout(Some(PATIENCE)).unwrap();
    connection
}

fn send(connection: &mut Connection, words: &[&str]) {
    connection.send_packed_command(&redis::Cmd::new().arg(words).get_packed_command()).unwrap();
}

fn is_silent(connection: &mut Connection) -> bool {
    connection.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    connection.recv_response().is_err_and(|error| error.is_timeout())
}

fn exists(server: &Server, key: &str) -> bool {
    server.query(&["EXISTS", key])
}

#[test]
fn a_restart_keeps_the_port_and_loses_the_data() {
    let server = Server::builder().password("secret").unix_socket().tls().start();
    server.query::<()>(&["SET", "k", "v"]);
    server.restart();
    assert!(!exists(&server, "k"));
    assert!(server.socket().exists());
    server.kill();
    assert!(server.try_query::<()>(&["PING"]).is_err());
}

#[test]
fn a_frozen_server_answers_once_thawed() {
    let server = Server::start();
    let mut connection = connect(&server.url());
    server.freeze();
    send(&mut connection, &["SET", "k", "v"]);
    assert!(is_silent(&mut connection));
    server.thaw();
    eventually("the request runs", || exists(&server, "k"));
}

#[test]
fn a_sentinel_starts() {
    let server = Server::start();
    let monitor = format!("sentinel monitor main 127.0.0.1 {} 1", server.port());
    let sentinel = Server::builder().sentinel().config(monitor).start();
    let (_, port): (String, u16) = sentinel.query(&["SENTINEL", "get-master-addr-by-name", "main"]);
    assert_eq!(port, server.port());
}

#[test]
fn a_dropped_request_never_runs_and_one_with_a_dropped_reply_does() {
    let (server, proxy) = proxied();
    for (rule, key) in [(proxy.drop_request("early"), "early"), (proxy.drop_reply("late"), "late")]
    {
        let mut connection = connect(&proxy.url());
        send(&mut connection, &["SET", key, "v"]);
        send(&mut connection, &["PING"]);
        rule.wait();
        assert!(is_silent(&mut connection));
    }
    assert!(!exists(&server, "early") && exists(&server, "late"));
}

#[test]
fn a_held_request_lands_after_its_client_has_gone() {
    let (server, proxy) = proxied();
    let rule = proxy.hold_request("held");
    send(&mut connect(&proxy.url()), &["SET", "held", "v"]);
    rule.wait();
    proxy.cut();
    assert!(!exists(&server, "held"));
    rule.land();
    assert!(exists(&server, "held"));
}

#[test]
fn a_script_is_matched_by_name_even_if_the_server_knew_it_first() {
    let (server, proxy) = proxied();
    let source = "-- redlatch lock/acquire\nreturn redis.call('INCR', 'calls')";
    let sha: String = server.query(&["SCRIPT", "LOAD", source]);
    let calls = proxy.count(Match::script("lock/acquire"));
    let others = proxy.count(Match::script("lock/release"));
    let mut connection = connect(&proxy.url());
    let mut call = |verb, script| -> RedisResult<u32> {
        redis::cmd(verb).arg(script).arg(0).query(&mut connection)
    };
    assert_eq!(call("EVALSHA", &*sha).unwrap_err().code(), Some("NOSCRIPT"));
    assert_eq!(call("EVAL", source).unwrap(), 1);
    proxy.cut_at_reply(Match::script("lock/acquire"));
    assert!(call("EVALSHA", &sha).unwrap_err().is_io_error());
    assert_eq!((calls.get(), others.get(), server.query(&["GET", "calls"])), (2, 0, 2));
}

#[test]
fn refusal_and_blackhole_last_until_healed() {
    let (server, proxy) = proxied();
    proxy.refuse();
    eventually("the port is closed", || std::net::TcpStream::connect(proxy.address()).is_err());
    proxy.heal();
    let mut connection = connect(&proxy.url());
    proxy.blackhole();
    send(&mut connection, &["SET", "k", "v"]);
    assert!(is_silent(&mut connection) && !exists(&server, "k"));
    proxy.heal();
    eventually("the request runs", || exists(&server, "k"));
}

#[test]
fn latency_delays_replies() {
    let (_server, proxy) = proxied();
    let mut connection = connect(&proxy.url());
    proxy.latency(Duration::from_millis(50));
    let start = Instant::now();
    connection.set::<_, _, ()>("k", "v").unwrap();
    assert!(start.elapsed() >= Duration::from_millis(50));
}

#[test]
fn only_published_messages_are_dropped() {
    let (server, proxy) = proxied();
    let mut connection = connect(&proxy.url());
    let mut subscriber = connection.as_pubsub();
    subscriber.subscribe("a").unwrap();
    proxy.drop_messages(true);
    server.query::<()>(&["PUBLISH", "a", "lost"]);
    subscriber.subscribe("b").unwrap();
    proxy.drop_messages(false);
    server.query::<()>(&["PUBLISH", "a", "kept"]);
    assert_eq!(subscriber.get_message().unwrap().get_payload_bytes(), b"kept");
}
