//! `eval`, `sale`, `ledger` and `demo`.

use serde_json::{Value, json};

use crate::support::{Finished, Site, served};

fn local() -> Site {
    Site::new("local:store.db")
}

/// What a refused command printed with `--json`.
#[track_caller]
fn refusal(finished: Finished) -> Value {
    serde_json::from_str(&finished.exits(1).stdout).unwrap()
}

#[test]
fn a_sale_runs_from_creation_to_deletion() {
    let site = local();
    site.redlatch("sale create s --stock 2 --hold 1h").output();
    assert_eq!(site.redlatch("sale reserve s --buyer ann --id 1").output(), "1\n");
    site.redlatch("sale reserve s --buyer ann").exits(1).says("limit reached");
    let drawn = site.redlatch("sale reserve s --buyer bob").output();
    let late = site.redlatch("sale reserve s --buyer eve --json").says("sold out");
    assert_eq!(refusal(late), json!({ "outcome": "sold_out", "available": 0 }));

    site.redlatch("sale create s --stock 2 --hold 1h").output();
    site.redlatch("sale create s --stock 9").exits(1).says("other terms");
    assert_eq!(site.redlatch("sale confirm s 1").output(), "confirmed\n");
    site.redlatch("sale cancel s 1").exits(1).says("already confirmed");
    site.redlatch(&format!("sale cancel s {drawn}")).output();
    assert_eq!(site.redlatch("sale restock s 3").output(), "5\n");
    let status = site.redlatch("sale status s --json").json();
    assert_eq!([&status["available"], &status["reserved"], &status["confirmed"]], [4, 0, 1]);

    assert_eq!(site.redlatch("sale orders s").output().lines().count(), 6);
    let event = site.redlatch("sale orders s --after 1 --count 1 --json").json();
    assert_eq!([&event["event"], &event["buyer"], &event["id"]], ["reserved", "ann", "1"]);
    site.redlatch("sale trim s --through 2").output();
    site.redlatch("sale orders s").exits(0).says("up to 2 have been trimmed");
    site.redlatch("sale delete s").output();
    site.redlatch("sale status s").exits(1).says("there is no sale \"s\"");
}

#[test]
fn a_sale_that_has_not_opened_says_when_it_does() {
    let site = local();
    site.redlatch("sale create s --stock 1 --opens 2999-01-01").exits(2).says("with its zone");
    site.redlatch("sale create s --stock 1 --opens 2999-01-01T17:00:00+08:00").output();
    site.redlatch("sale reserve s --buyer ann").exits(1).says("opens at 2999-01-01T09:00:00");
}

#[test]
fn a_ledger_moves_money_once_per_id_and_names_what_it_refuses() {
    let site = local();
    site.redlatch("ledger open l ann --balance 100").output();
    site.redlatch("ledger open l bob").output();
    site.redlatch("ledger open l bank --overdraft unlimited").output();
    for _ in 0..2 {
        assert_eq!(site.redlatch("ledger transfer l ann bob 30 --id 1").output(), "4\n");
    }
    site.redlatch("ledger open l ann --balance 100").exits(1).says("with 70");
    site.redlatch("ledger transfer l ann bob 31 --id 1").exits(2).says("other arguments");
    let short = site.redlatch("ledger transfer l ann bob 71 --json").says("insufficient funds");
    assert_eq!(refusal(short)["balance"], 70);
    site.redlatch("ledger post l bank -5 ann 2 bob 3").output();
    assert_eq!(site.redlatch("ledger balance l bank").output(), "-5\n");
    site.redlatch("ledger balance l eve").exits(1).says("no account \"eve\"");
    let entry = site.redlatch("ledger journal l --after 3 --count 1 --json").json();
    assert_eq!(entry["legs"][0], json!({ "account": "ann", "amount": -30 }));
    assert_eq!(site.redlatch("ledger verify l").output(), "ok: 3 balances agree with 5 entries\n");
}

#[test]
fn opening_an_account_again_fails_if_it_asks_for_another_overdraft() {
    let site = local();
    site.redlatch("ledger open l a --overdraft 500").output();
    site.redlatch("ledger open l a --overdraft 500").exits(0);
    site.redlatch("ledger open l a").exits(0);
    site.redlatch("ledger open l a --overdraft 0").exits(1).says("an overdraft of 500");
}

#[test]
fn an_amount_that_is_not_a_whole_positive_number_is_refused() {
    let site = local();
    for amount in ["12.50", "1e3", "1,000", "0x10", "١٢"] {
        site.redlatch(&format!("ledger transfer l a b {amount}")).exits(2).says("whole number");
    }
    site.redlatch("ledger transfer l a b 9007199254740992").exits(2).says("beyond the limit");
    site.redlatch("ledger transfer l a b -5").exits(2).says("an amount must be from 1");
    site.shell("redlatch ledger open l ''").exits(2).says("must not be empty");
}

#[test]
fn a_server_that_keeps_nothing_needs_consent_and_tampering_fails_the_audit() {
    let (server, mut site) = served();
    site.redlatch("ledger open l ann").exits(69).says("accept=data-loss");
    site.url += "&accept=data-loss";
    site.redlatch("ledger open l ann").output();
    let keys: Vec<String> = server.query(&["KEYS", "*ledger-balances*"]);
    server.query::<()>(&["HSET", &keys[0], "ann", "5"]);
    site.redlatch("ledger verify l").exits(1).says("its balance is 5, but the journal gives 0");
}

#[test]
fn eval_splits_keys_from_arguments_at_a_comma() {
    let site = local();
    site.write("x.lua", "\u{feff}return { KEYS, ARGV, '\\27[2J', 7 }\r\n");
    let lines = site.redlatch("eval x.lua a b , -1 , --atomic").output();
    assert_eq!(lines, "[\"a\", \"b\"]\n[\"-1\", \",\"]\n\\u{1b}[2J\n7\n");
    assert_eq!(site.redlatch("eval x.lua , 1 --json").json()["result"][1], json!(["1"]));
    site.redlatch("eval x.lua a, 1").exits(2).says("a space on each side");
    site.redlatch("eval -").exits(2).says("it is empty");
    site.redlatch("eval y.lua").exits(2).says("cannot use \"y.lua\"");
    assert_eq!(site.shell("echo 'return 1' | redlatch eval -").output(), "1\n");
}

#[test]
fn eval_traces_a_failure_and_undoes_it() {
    let (server, site) = served();
    site.write(
        "x.lua",
        "redis.call('SET', KEYS[1], 'a b')\nredis.log(0, 'hi')\nredis.call('INCR', KEYS[1])",
    );
    let failed = site.redlatch("eval x.lua k --atomic --trace").exits(1);
    failed
        .says("SET k \"a b\" -> OK\nlog: hi\nINCR k -> (error) ")
        .says("\"x.lua\" failed at line 3");
    assert_eq!(server.query::<u8>(&["EXISTS", "k"]), 0);
    let report = refusal(site.redlatch("eval x.lua k --trace --json"));
    assert_eq!((&report["line"], &report["trace"][0]["reply"]), (&json!(3), &json!("OK")));
    assert_eq!(site.redlatch("eval --kill").output(), "no script is running\n");
}

#[test]
fn eval_under_a_lock_exits_76_once_the_lease_is_gone() {
    let site = local();
    site.write("x.lua", "return 1");
    let token = site.redlatch("acquire job --ttl 1m").output();
    assert_eq!(site.redlatch(&format!("eval x.lua --lock job --token {token}")).output(), "1\n");
    site.redlatch("break job").exits(0);
    site.redlatch(&format!("eval x.lua --lock job --token {token}")).exits(76);
}

#[test]
fn the_demo_needs_no_backend_and_leaves_nothing_on_a_server() {
    let (server, site) = served();
    for site in [Site::new(""), site] {
        let report = site.redlatch("demo --buyers 300 --stock 7 --json").json();
        assert_eq!(
            report["stored"],
            json!({ "sold": 7, "available": 0, "orders": 7, "buyers": 7 })
        );
        assert_eq!([&report["limit_reached"], &report["sold_out"]], [7, 586]);
    }
    assert!(server.query::<String>(&["INFO", "commandstats"]).contains("xadd"));
    assert_eq!(server.query::<u8>(&["DBSIZE"]), 0);
}
