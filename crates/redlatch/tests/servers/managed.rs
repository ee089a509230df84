//! Services that look like one server but allow less. A proxy plays them by rewriting requests.

use std::io::{self, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use redlatch::Cause;
use redlatch::blocking::Client;
use redlatch_testkit::Server;

use crate::support::*;

type Words = Vec<Vec<u8>>;

/// The URL of a proxy that passes each request through `rewrite`.
fn service(server: &Server, rewrite: fn(Words) -> Words) -> String {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.address());
    let url = format!("redis://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(mut server) = TcpStream::connect(&target) else { continue };
            [&client, &server].iter().for_each(|socket| socket.set_nodelay(true).unwrap());
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            thread::spawn(move || {
                let mut parser = redis::Parser::new();
                while let Ok(request) = parser.parse_value(&client) {
                    let words = rewrite(redis::from_redis_value(request).unwrap());
                    let _ = server.write_all(&redis::pack_command(&words));
                }
                server.shutdown(Shutdown::Both)
            });
        }
    });
    url
}

fn forbid_info_in_scripts(mut words: Words) -> Words {
    if words[0] == b"EVAL" {
        words[1] = String::from_utf8_lossy(&words[1]).replace("'INFO'", "'FORBIDDEN'").into();
    }
    words
}

fn enforce_slots(words: Words) -> Words {
    fn slot(key: &[u8]) -> u16 {
        let key = str::from_utf8(key).unwrap();
        let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}'));
        let tag = tag.map(|(tag, _)| tag).filter(|tag| !tag.is_empty()).unwrap_or(key);
        crc::Crc::<u16>::new(&crc::CRC_16_XMODEM).checksum(tag.as_bytes()) % 16384
    }
    if words[0].starts_with(b"EVAL") {
        let keys = &words[3..][..str::from_utf8(&words[2]).unwrap().parse().unwrap()];
        if keys.iter().any(|key| slot(key) != slot(&keys[0])) {
            let refusal = "return redis.error_reply('CROSSSLOT Keys do not hash to the same slot')";
            return ["EVAL", refusal, "0"].map(Vec::from).into();
        }
    }
    words
}

#[test]
fn every_call_works_behind_a_proxy_that_enforces_slots() {
    let server = Server::start();
    let url = service(&server, enforce_slots);
    let (one, other) = (ready(&url, BRIEF_GRACE), ready(&url, BRIEF_GRACE));
    take(&one, "another").release().unwrap();
    use_everything(&one, &other, b"}odd{");

    let cautious = Client::connect(url).unwrap();
    evict(&server, "volatile-lru");
    assert_eq!(recovering(&cautious, "job"), Some(Cause::Eviction));
}

#[test]
fn forgetting_is_noticed_where_scripts_may_not_call_info() {
    let server = Server::start();
    let client = ready(&service(&server, forbid_info_in_scripts), WITH_GRACE);
    let leases = Leases::take(&client);
    server.restart();
    assert_eq!(recovering(&client, "free"), Some(Cause::Restart));
    leases.outlast(&client);

    evict(&server, "volatile-lru");
    assert_eq!(recovering(&client, "free"), Some(Cause::Eviction));
}
