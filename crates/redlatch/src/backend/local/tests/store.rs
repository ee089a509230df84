//! The clock, the purge and what is flushed to disk.

use rusqlite::Connection;

use super::super::commands;
use super::super::store::Store;
use super::super::wake::Post;
use super::Probe;

const HOUR: i64 = 3_600_000_000;

/// A store's file, which a test edits to stand for what the machine's clocks did.
struct Rig(tempfile::TempDir);

impl Rig {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    async fn open(&self) -> Probe {
        Probe::open(&format!("local:{}/db", self.0.path().display())).await
    }

    fn db(&self) -> Connection {
        Connection::open(self.0.path().join("db")).unwrap()
    }

    /// Moves all that the store knows, which is the same as moving the wall clock the other way.
    fn shift(&self, by: i64) {
        self.db()
            .execute("UPDATE meta SET origin = origin + ?1, horizon = horizon + ?1", [by])
            .unwrap();
        self.db().execute("UPDATE keys SET expires = expires + ? / 1000", [by]).unwrap();
    }
}

async fn time(engine: &Probe) -> i64 {
    let (seconds, micros): (i64, i64) = engine.call("TIME").await;
    seconds * 1_000_000 + micros
}

#[tokio::test]
async fn setting_the_wall_clock_neither_ends_nor_prolongs_a_lease() {
    for jump in [HOUR, -HOUR] {
        let rig = Rig::new();
        rig.open().await.call::<()>("SET lease 1 EX 600").await;
        rig.shift(jump);
        assert!((500..=600).contains(&rig.open().await.call::<i64>("TTL lease").await));
    }
}

#[tokio::test]
async fn a_wall_clock_that_was_set_forward_is_followed_once_no_lease_is_left() {
    let rig = Rig::new();
    let before = time(&rig.open().await).await;
    rig.shift(-HOUR);
    assert!(time(&rig.open().await).await > before - HOUR / 2);
}

#[tokio::test]
async fn time_goes_on_rising_after_a_reboot_into_an_earlier_wall_clock() {
    let rig = Rig::new();
    rig.open().await.call::<()>("SET lease 1 EX 600").await;
    rig.shift(HOUR);
    let before = time(&rig.open().await).await;
    // The new boot's monotonic clock bears no relation to the old one's.
    rig.db().execute("UPDATE meta SET boot = 'earlier', origin = origin + ?", [9 * HOUR]).unwrap();
    let engine = rig.open().await;
    assert!((before..before + HOUR).contains(&time(&engine).await));
    assert!((500..=600).contains(&engine.call::<i64>("TTL lease").await));
}

#[tokio::test]
async fn expired_keys_and_their_items_are_purged_though_nobody_asks_for_them() {
    let rig = Rig::new();
    let fill = "for i = 1, 50 do
        local key = redis.sha1hex(ARGV[1] .. ':' .. i)
        redis.call('HSET', key, 'f', 1) redis.call('EXPIRE', key, 60) end";
    for round in 0..40 {
        rig.open().await.eval_with(fill, &[&round.to_string()]).await.unwrap();
        rig.db().execute("UPDATE keys SET expires = 1", []).unwrap();
    }
    for table in ["keys", "items"] {
        let query = format!("SELECT count(*) FROM {table}");
        assert!(rig.db().query_row(&query, [], |row| row.get::<_, i64>(0)).unwrap() <= 150);
    }
}

#[test]
fn only_a_change_to_a_key_without_an_expiry_asks_for_a_flush() {
    let db = Connection::open_in_memory().unwrap();
    Store::format(&db).unwrap();
    let mut store = Store::new(db, Post::in_memory()).unwrap();
    for (script, flushed) in [
        ("SET lock 1 PX 60000; SET record 1", false),
        ("ZADD queue 1 a; PEXPIRE queue 60000; DEL lock", false),
        ("HSET stock left 1", true),
        ("HGET stock left; HDEL stock other", false),
        ("DEL stock", true),
    ] {
        store.begin().unwrap();
        for command in script.split("; ") {
            let words: Vec<_> = command.split(' ').map(str::as_bytes).collect();
            assert!(commands::run(&mut store, &words).is_ok());
        }
        assert_eq!(store.commit(b"record").unwrap().lasting_data, flushed, "{script}");
    }
}
