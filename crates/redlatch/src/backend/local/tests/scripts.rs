//! What a script may do, and what becomes of one that fails.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Probe, Value};
use crate::backend::Wake;

#[tokio::test]
async fn an_error_names_its_line_and_leaves_the_earlier_writes() {
    let engine = Probe::open("memory:").await;
    for (last_line, expected) in [
        ("return redis.call('HGET', 'k', 'f')", "WRONGTYPE user_script:2: Operation against"),
        (
            "redis.call('BITCOUNT', 'k')",
            "ERR user_script:2: the embedded engine has no command 'BITCOUNT'",
        ),
        ("error('mine')", "ERR user_script:2: mine"),
        ("error({err = 'CODE mine'})", "CODE user_script:2: mine"),
        ("return 1 + {}", "ERR user_script:2: attempt to perform arithmetic"),
        ("cjson.decode('{')", "ERR user_script:2: invalid JSON"),
    ] {
        let failure =
            engine.eval(&format!("redis.call('INCR', 'k')\n{last_line}")).await.unwrap_err();
        assert!(failure.reason.starts_with(expected), "{}", failure.reason);
    }
    assert_eq!(engine.call::<i64>("GET k").await, 6);
}

#[tokio::test]
async fn a_script_reaches_nothing_outside_and_leaves_nothing_for_the_next() {
    let engine = Probe::open("memory:").await;
    for name in
        "os io require loadfile dofile load loadstring debug package setfenv print".split(' ')
    {
        let failure = engine.eval(&format!("return {name}")).await.unwrap_err();
        assert!(failure.reason.contains(&format!("nonexistent global variable '{name}'")));
    }
    for source in [
        "redis.call = nil",
        "string.format = nil",
        "rawset(_G, 'x', 1)",
        "setmetatable(_G, nil)",
        "getmetatable('').__index.format = nil",
    ] {
        assert!(engine.eval(source).await.is_err(), "{source}");
    }
}

#[tokio::test]
async fn a_runaway_script_is_stopped_undone_and_unheard_even_if_it_catches_errors() {
    let engine = Probe::open("memory:").await;
    let heard = Arc::new(Mutex::new(Vec::new()));
    let ear = Arc::clone(&heard);
    let listener = engine.0.sibling(Arc::new(move |wake| {
        if let Wake::Message(message) = wake {
            ear.lock().push(message.to_vec());
        }
    }));
    assert!(listener.subscribe(0, b"news").await);

    let source = "redis.call('SET', 'k', 1) redis.call('PUBLISH', 'news', 'undone')
        local function spin() while true do end end
        while true do pcall(xpcall, spin, spin) end";
    assert!(engine.eval(source).await.unwrap_err().reason.contains("was stopped"));
    assert_eq!(engine.call::<Value>("GET k").await, Value::Nil);
    assert_eq!(engine.call::<i64>("PUBLISH news kept").await, 1);
    assert_eq!(*heard.lock(), [b"kept"]);
    drop(listener);
    assert_eq!(engine.call::<i64>("PUBLISH news late").await, 0);
}

#[tokio::test]
async fn a_key_expires_between_scripts_and_never_inside_one() {
    let engine = Probe::open("memory:").await;
    let source =
        "redis.call('SET', 'k', 1, 'PX', 1) for _ = 1, 2e6 do end return redis.call('GET', 'k')";
    assert_ne!(engine.eval(source).await.unwrap(), Value::Nil);
    while engine.call::<bool>("EXISTS k").await {}
}

#[tokio::test]
async fn the_widest_call_and_a_table_that_holds_itself_harm_nothing() {
    let engine = Probe::open("memory:").await;
    let wide = "local t = {} for i = 1, 7000 do t[i] = 'm' .. i end
        redis.call('SADD', 's', unpack(t)) return #redis.call('SMEMBERS', 's')";
    assert_eq!(engine.eval(wide).await.unwrap(), Value::Int(7000));
    assert!(engine.eval("local t = {} t[1] = t return t").await.is_err());
    assert!(engine.eval("local t = {} t[1] = t return cjson.encode(t)").await.is_err());
}
