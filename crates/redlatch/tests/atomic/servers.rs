//! Scripts, sales and ledgers against what only a server or a cluster does.

use std::time::Duration;

use redlatch::sale::{Order, Terms};
use redlatch::{Client, Script};
use redlatch_testkit::cluster::Cluster;
use redlatch_testkit::{Proxy, Server, replica};

use crate::scripts::get;
use crate::support::{config, connect, counts, fails, reserved, until};

#[tokio::test]
async fn a_script_travels_by_its_hash_and_survives_a_flush() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let (client, sources) = (connect(&proxy.url()).await, proxy.count("return 77"));
    let script = Script::new("x", "return 77");
    for flushes in 1..=2 {
        for _ in 0..3 {
            assert_eq!(client.eval::<u8>(script.call()).await.unwrap(), 77);
        }
        assert_eq!(sources.get(), flushes);
        server.query::<()>(&["SCRIPT", "FLUSH"]);
    }
}

#[tokio::test]
async fn a_runaway_script_delays_others_until_it_is_killed() {
    let server = Server::builder().args(["--lua-time-limit", "20"]).start();
    let (client, other) = (connect(&server.url()).await, connect(&server.url()).await);
    let hasty =
        Client::connect(config(&server.url()).timeout(Duration::from_secs(1))).await.unwrap();
    let one = Script::new("one", "return 1");
    assert!(!Client::kill_script(config(&server.url())).await.unwrap());

    let runaway = client.eval::<()>(Script::new("runaway", "while true do end").atomic().call());
    let operator = async {
        let is_busy = || async { server.try_query::<()>(&["PING"]).is_err() };
        until("the server is busy", is_busy).await;
        let gave_up = hasty.eval::<u8>(one.call()).await.unwrap_err();
        assert!(gave_up.to_string().contains("eval --kill"), "{gave_up}");
        let kill = Client::kill_script(config(&server.url()));
        let (waited, killed) = tokio::join!(other.eval::<u8>(one.call()), kill);
        assert_eq!((waited.unwrap(), killed.unwrap()), (1, true));
    };
    fails(tokio::join!(runaway, operator).0, "Script", "killed");
}

#[tokio::test]
async fn a_script_that_has_written_cannot_be_killed() {
    let server = Server::builder().args(["--lua-time-limit", "20"]).start();
    let client = connect(&server.url()).await;
    let script = Script::new("stuck", "redis.call('SET', KEYS[1], 1) while true do end");
    tokio::spawn(async move { client.eval::<()>(script.call().key("k")).await });
    until("the server is busy", || async { server.try_query::<()>(&["PING"]).is_err() }).await;
    fails(Client::kill_script(config(&server.url())).await, "Refused", "SHUTDOWN NOSAVE");
}

#[tokio::test]
async fn a_script_that_met_a_replica_runs_once_on_the_new_primary() {
    let (old, new) = (Server::start(), Server::start());
    let proxy = Proxy::start(old.port());
    let client = connect(&proxy.url()).await;
    replica::follow(&old, &new);
    proxy.retarget(new.port());
    let count = Script::new("count", "return redis.call('INCR', KEYS[1])").atomic();
    assert_eq!(client.eval::<u8>(count.call().key("n")).await.unwrap(), 1);
}

#[tokio::test]
async fn the_flags_of_a_first_line_reach_the_server() {
    let server = Server::start();
    let source = "\u{feff}#!lua flags=no-writes\r\n\r\nredis.call('SET', KEYS[1], 1)\r\n";
    let outcome =
        connect(&server.url()).await.eval::<()>(Script::new("x", source).call().key("k")).await;
    match replica::info(&server, "redis_version").starts_with("6.") {
        true => fails(outcome, "Script", "line 1: a #! line with flags needs Redis 7"),
        false => fails(outcome, "Script", "line 3: Write commands are not allowed"),
    }
}

#[tokio::test]
async fn an_atomic_script_publishes_only_if_it_succeeds() {
    let server = Server::start();
    let (client, mut listener) = (connect(&server.url()).await, server.connection().unwrap());
    let mut listener = listener.as_pubsub();
    listener.subscribe("news").unwrap();
    let source = "redis.call('PUBLISH', 'news', ARGV[1]) assert(ARGV[1] == 'good')";
    let script = Script::new("x", source).atomic();
    client.eval::<()>(script.call().arg("bad")).await.unwrap_err();
    client.eval::<()>(script.call().arg("good")).await.unwrap();
    assert_eq!(listener.get_message().unwrap().get_payload_bytes(), b"good");
}

#[tokio::test]
async fn undoing_reads_what_changed_and_not_the_whole_key() {
    let server = Server::start();
    let client = connect(&server.url()).await;
    let source = "redis.call('HSET', KEYS[1], 'f', 1) redis.call('SADD', KEYS[2], 'm')
                  redis.call('ZADD', KEYS[3], 1, 'm') redis.call('RPUSH', KEYS[4], 'm')
                  redis.call('EXPIRE', KEYS[1], 60)
                  if ARGV[1] then redis.call('DEL', unpack(KEYS)) error('no') end";
    let call =
        |script: Script| ["h", "s", "z", "l"].iter().fold(script.call(), |it, key| it.key(key));
    client.eval::<()>(call(Script::new("x", source))).await.unwrap();
    server.query::<()>(&["CONFIG", "RESETSTAT"]);
    client.eval::<()>(call(Script::new("x", source).atomic()).arg(1)).await.unwrap_err();
    let commands: String = server.query(&["INFO", "commandstats"]);
    for whole in ["hgetall", "smembers", "zrange", "lrange", "dump"] {
        assert!(!commands.contains(whole), "{commands}");
    }
    assert_eq!(
        server.query::<(u8, u8)>(&[
            "EVAL",
            "return {redis.call('DBSIZE'), redis.call('LLEN', 'l')}",
            "0"
        ]),
        (4, 1)
    );
}

#[tokio::test]
async fn a_cluster_preloads_everywhere_and_loses_nothing_to_a_migration() {
    let cluster = Cluster::start(3, 0);
    let client = connect(&cluster.url()).await;
    let source = "redis.call('DEL', KEYS[1]) error('no')";
    let script = Script::new("x", source).atomic();
    fails(client.eval::<()>(script.call().key("a").key("b")).await, "Invalid", "same hash tag");
    client.preload(&script).await.unwrap();
    assert!(cluster.nodes.iter().all(|it| replica::info(it, "number_of_cached_scripts") != "0"));

    let (sale, slot) = (client.sale("{m}"), cluster.slot("{m}"));
    sale.create(Terms::new(2)).await.unwrap();
    reserved(&sale, Order::new("ann")).await;
    let source = &cluster.nodes[cluster.owner(slot)];
    source.query::<()>(&["SET", "{m}:key", "kept"]);
    let migration = cluster.begin_migration(slot, (cluster.owner(slot) + 1) % 3);
    let finish = async {
        let put_off = || async {
            !replica::info(source, "errorstat_TRYAGAIN").is_empty()
                || !replica::info(source, "errorstat_ASK").is_empty()
        };
        until("the calls are put off", put_off).await;
        migration.move_keys();
        migration.finish();
    };
    let undone = client.eval::<()>(script.call().key("{m}:key"));
    let (undone, _, ()) = tokio::join!(undone, reserved(&sale, Order::new("bob")), finish);
    assert_eq!(undone.unwrap_err().to_string(), "script \"x\" failed at line 1: no");
    assert_eq!(
        (get(&client, "{m}:key").await.unwrap(), counts(&sale).await),
        ("kept".into(), [0, 2, 0])
    );
}

#[tokio::test]
async fn redlock_refuses_what_needs_one_copy() {
    let servers = [Server::start(), Server::start(), Server::start()];
    let addresses = servers.each_ref().map(Server::address).join(",");
    let client = connect(&format!("redlock://{addresses}")).await;
    fails(client.sale("s").status().await, "Invalid", "redlock://");
    fails(client.ledger("l").balance("a").await, "Invalid", "redlock://");
    fails(client.eval::<()>(Script::new("x", "").call()).await, "Invalid", "redlock://");
}
