use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn tcp(host: &str, port: u16) -> Address {
    Address::Tcp { host: host.into(), port }
}

fn parse(url: &str) -> Result<Config> {
    let config: Config = url.parse()?;
    config.check().map(|()| config)
}

#[test]
fn every_scheme_names_its_target() {
    let sentinel = Target::Sentinel { sentinels: vec![tcp("a", 26379)], service: "main".into() };
    for (url, target, tls) in [
        ("redis://Host", Target::Server(tcp("host", 6379)), false),
        ("rediss://[::1]:7/", Target::Server(tcp("::1", 7)), true),
        ("redis+unix:///run/r.sock", Target::Server(Address::Unix("/run/r.sock".into())), false),
        ("rediss+sentinel://a/main/1", sentinel, true),
        ("redis+cluster://a:1,b:2", Target::Cluster(vec![tcp("a", 1), tcp("b", 2)]), false),
        ("redlocks://a:1, b:2", Target::Redlock(vec![tcp("a", 1), tcp("b", 2)]), true),
        ("local:my locks.db", Target::Local("my locks.db".into()), false),
        ("local:///var/locks.db", Target::Local("/var/locks.db".into()), false),
        ("\u{feff} memory:\r\n", Target::Memory, false),
    ] {
        let config = parse(url).unwrap();
        assert_eq!((config.target, config.tls), (target, tls), "{url}");
    }
}

#[test]
fn credentials_and_settings_are_read() {
    let config = parse(
        "redis://app:p@ss%2F:#+@h/3?prefix=a%20b:&timeout=500ms&grace=0&replicas=2&accept=eviction,data-loss",
    )
    .unwrap();
    assert_eq!(config.login.user.as_deref(), Some("app"));
    assert_eq!(config.login.password.as_deref(), Some("p@ss/:#+"));
    assert_eq!((config.db, config.replicas), (3, Some(2)));
    assert_eq!(config.keys.prefix(), b"a b:");
    assert_eq!((config.timeout, config.grace), (Duration::from_millis(500), Duration::ZERO));
    assert!(config.accept_eviction && config.accept_data_loss);
    assert!(!format!("{config:?}").contains("p@ss"));
}

#[test]
fn a_malformed_url_is_told_what_is_wrong() {
    for (url, hint) in [
        ("", "must start with redis://"),
        ("localhost:6379", "must start with redis://"),
        ("redis://", "HOST:PORT"),
        ("redis://h:70000", "1 to 65535"),
        ("redis://a,b", "redis+cluster://"),
        ("redis://h/x", "whole number"),
        ("redis://h?timout=1s", "did you mean timeout?"),
        ("redis://h?colour=red", "the settings are prefix"),
        ("redis://h?grace=1s&grace=2s", "set twice"),
        ("redis://h?timeout=0", "between 10 ms"),
        ("redis://h?prefix=a{b", "whole hash tag"),
        ("redis://h?tls_ca=ca.pem", "rediss://"),
        ("redis://secret@h", "no password"),
        ("redis+sentinel://h", "service's name"),
        ("redlock://a,b,A:6379", "listed twice"),
        ("local:", "path is missing"),
        ("local:~/locks.db", "not expanded"),
        ("\"redis://h\"", "in quotes"),
        ("redis://h:1&grace=0", "a ? must come"),
        ("redlock://a,redis://b", "scheme once"),
        ("redis://h/1?db=2", "db is set twice"),
        ("redis://h/0?db=2", "db is set twice"),
    ] {
        let message = parse(url).unwrap_err().to_string();
        assert!(message.contains(hint), "{url}: {message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_error_quotes_a_password_however_it_breaks_the_url(
        scheme in "(redis|rediss\\+sentinel|redlock|redis\\+unix|rdis)(://|:|)",
        before in "[/?#@:,&=%\\[\\]a1é]{0,4}",
        after in "[/?#@:,&=%\\[\\]a1é]{0,4}",
        rest in "(h|h:1,g:2|)(/0|/x|)(\\?grace=|\\?x|)",
    ) {
        if let Err(error) = parse(&format!("{scheme}u:{before}hunter2{after}@{rest}")) {
            prop_assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }
}
