//! Damaged input for the parsers that Redlatch has of its own: no panic, and no secret in an error.
//!
//! Each case is a valid text with a few edits. `scripts/fuzz` runs many more, from a new seed.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use redlatch::blocking::Client;
use redlatch::{Config, Error, Script, Token};

const PASSWORD: &str = "hunter2hunter2";
const TOKEN: &str = "8c1f0b6e5d4a39271f0e8d7c6b5a4938";

/// What the parsers treat specially, and numbers at the edges of their types.
const PIECES: &[&str] = &[
    ":",
    "/",
    "//",
    "?",
    "&",
    "=",
    "@",
    ",",
    "%",
    "%ff",
    "%00",
    "[",
    "]",
    "{",
    "}",
    "#",
    "!",
    "-",
    "+",
    " ",
    "\r\n",
    "\0",
    "\x1b[2J",
    "\u{feff}",
    "é",
    "0",
    "65536",
    "4294967296",
    "9007199254740993",
    "18446744073709551616",
    "1e400",
    "99999999999999999999d",
    "1.5",
    "x",
    "r",
    "s",
    "q",
];

fn config(cases: u32) -> ProptestConfig {
    let usual = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    match std::env::var("REDLATCH_FUZZ") {
        Ok(times) => ProptestConfig { cases: cases * times.parse::<u32>().unwrap(), ..usual },
        Err(_) => ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), ..usual },
    }
}

/// One of `seeds`, with up to five stretches replaced by a piece, a byte or nothing.
fn damaged(seeds: Vec<String>) -> impl Strategy<Value = Vec<u8>> {
    let filler = prop_oneof![
        4 => select(PIECES).prop_map(|piece| piece.as_bytes().to_vec()),
        1 => any::<u8>().prop_map(|byte| vec![byte]),
        1 => Just(Vec::new()),
    ];
    let length = prop_oneof![4 => 0..2usize, 1 => 0..40usize];
    let edits = prop::collection::vec((any::<Index>(), length, filler), 1..6);
    (select(seeds), edits).prop_map(|(seed, edits)| {
        let mut text = seed.into_bytes();
        for (at, length, filler) in edits {
            let at = at.index(text.len() + 1);
            text.splice(at..text.len().min(at + length), filler);
        }
        text
    })
}

fn urls() -> Vec<String> {
    let urls = [
        "redis://app:PASSWORD@host:6379/2?prefix={app}:&timeout=1.5s&grace=10s&slow_wait=0",
        "rediss://:PASSWORD@[::1]:6380?tls_ca=ca.pem&tls_cert=a&tls_key=b&replicas=1",
        "redis+sentinel://:PASSWORD@a,b:26380/main/1?sentinel_user=w&sentinel_password=PASSWORD",
        "redis+cluster://u:PASSWORD@a:1,b:2?accept=eviction,data-loss",
        "redlock://:PASSWORD@a,b,c/3",
        "redis+unix://:PASSWORD@/run/redis.sock?db=4",
        "local:locks%20.db?timeout=2m",
    ];
    urls.map(|url| url.replace("PASSWORD", PASSWORD)).into()
}

/// One holder of each mode, and the marker of several.
fn lock_values() -> Vec<String> {
    let values = [
        "rl1:TOKEN:x-0:1/1:4711:web-3:nightly:1798876577111522",
        "rl1:TOKEN:xq2:1/1:4711:web-3::1798876577111522",
        "rl1:TOKEN:r-0:1/0:4711:web-3:a:b:1798876577111522",
        "rl1:TOKEN:sq0:2/5!:4711:web-3::1798876577111522",
        "rl1:00000000000000000000000000000000:s-0:3/5:9::1798876577111522:1798876577111523",
    ];
    values.map(|value| value.replace("TOKEN", TOKEN)).into()
}

/// Half of a secret is too much to show.
fn is_safe_to_print(text: &str, secret: &str) -> bool {
    let (front, back) = secret.split_at(secret.len() / 2);
    !text.contains(front) && !text.contains(back) && !text.contains(char::is_control)
}

proptest! {
    #![proptest_config(config(20_000))]

    #[test]
    fn a_damaged_url_is_read_or_refused_without_its_password(url in damaged(urls())) {
        if let Err(error) = String::from_utf8_lossy(&url).parse::<Config>() {
            prop_assert!(matches!(error, Error::Invalid(_)));
            prop_assert!(is_safe_to_print(&format!("{error} {error:?}"), PASSWORD), "{error}");
        }
    }

    #[test]
    fn a_damaged_token_is_read_exactly_or_refused_without_its_digits(
        text in damaged(vec![TOKEN.into(), format!("\u{feff}{}\r\n", TOKEN.to_uppercase())]),
    ) {
        let text = String::from_utf8_lossy(&text).to_lowercase();
        match text.parse::<Token>() {
            Ok(token) => prop_assert!(text.contains(&token.to_string())),
            Err(error) => prop_assert!(is_safe_to_print(&format!("{error} {error:?}"), TOKEN), "{error}"),
        }
    }
}

proptest! {
    #![proptest_config(config(500))]

    /// The value is read by the client and by the scripts.
    #[test]
    fn a_damaged_lock_value_keeps_writers_out_and_can_be_cleared(value in damaged(lock_values())) {
        thread_local! {
            static CLIENT: Client = Client::connect("memory:").unwrap();
        }
        let client = CLIENT.with(Client::clone);
        let set = Script::new("set", "redis.call('SET', KEYS[1], ARGV[1], 'PX', 60000)");
        client.eval::<()>(set.call().key("x").arg(&value)).unwrap();

        let status = client.status("x").unwrap();
        prop_assert_ne!(status.state, redlatch::State::Free);
        prop_assert!(is_safe_to_print(&format!("{status:?}"), TOKEN), "{status:?}");
        client.list("*").unwrap();
        client.holds("x", TOKEN.parse().unwrap()).unwrap();

        // A marker counts only with its holders, which are not there.
        let is_marker = value.strip_prefix(b"rl1:0").is_some();
        let lock = || client.lock("x").wait(std::time::Duration::ZERO);
        for (is_writer, lock) in [(true, lock()), (false, lock().shared()), (false, lock().permits(1, 5))] {
            let acquired = lock.acquire();
            prop_assert!(acquired.is_err() || !is_writer || is_marker);
            // A reader that joins a damaged holder may be told that it lost the lock.
            if let Err(error) = acquired.and_then(|guard| guard.release()) {
                prop_assert!(matches!(error, Error::Busy { .. } | Error::Invalid(_) | Error::Lost { .. }), "{error}");
                prop_assert!(is_safe_to_print(&error.to_string(), TOKEN), "{error}");
            }
        }

        client.eval::<()>(set.call().key("x").arg(&value)).unwrap();
        let broken = client.break_lock("x", None);
        // A whole marker may be that of clients with another prefix.
        let is_foreign = status.state == redlatch::State::Foreign;
        prop_assert!(broken.is_err() == is_foreign || (is_marker && !is_foreign), "{status:?}");
        if let Err(error) = broken {
            prop_assert!(matches!(error, Error::Invalid(_)), "{error}");
            client.break_lock("x", Some(&value)).unwrap();
        }
        prop_assert_eq!(client.status("x").unwrap().state, redlatch::State::Free);
    }
}
