//! Users' scripts, on every backend. Their keys have no prefix, so each case has its own tag.

use redlatch::script::{Step, Value};
use redlatch::{Client, Error, Script};

use crate::support::{cases, fails};

pub async fn get(client: &Client, key: &str) -> Option<String> {
    let get = Script::new("get", "return redis.call('GET', KEYS[1])");
    client.eval(get.call().key(key)).await.unwrap()
}

/// The line and message of the error, which must be the same in every mode.
async fn error(client: &Client, source: &str) -> (Option<u32>, String) {
    let mut errors = Vec::new();
    for script in [Script::new("x", source), Script::new("x", source).atomic()] {
        let call = || script.call().key("{lines}");
        errors.extend([
            client.eval::<()>(call()).await.err(),
            client.trace(call()).await.result.err(),
        ]);
    }
    let parts = |error| match error {
        Some(Error::Script { line, message, .. }) => (line, message),
        other => panic!("{source}: {other:?}"),
    };
    let mut errors: Vec<_> = errors.into_iter().map(parts).collect();
    errors.dedup();
    assert_eq!(errors.len(), 1, "{source}: {errors:?}");
    errors.remove(0)
}

cases! {
    async fn keys_and_arguments_are_data_and_results_are_typed(client: Client) {
        let echo =
            Script::new("echo", "return { #KEYS, KEYS[1], ARGV[1], ARGV[2] + 1, #ARGV } -- end");
        for script in [echo.clone(), echo.clone().atomic()] {
            let call = script.call().key("']]--").arg(b"\0\xff").arg(41).arg(&["x", "y"]);
            let result: (u8, String, Vec<u8>, u8, u8) = client.eval(call).await.unwrap();
            assert_eq!(result, (1, "']]--".into(), b"\0\xff".into(), 42, 4));
        }
        let mistyped = client.eval::<i64>(echo.call().key("k").arg(1).arg(1)).await;
        fails(mistyped, "Script", "it ran, but its result has another type");
        assert_eq!(client.eval::<Value>(Script::new("e", "").call()).await.unwrap(), Value::Nil);
    }

    async fn an_error_has_its_line_however_the_file_was_saved(client: Client) {
        for (third, line, words) in [
            ("error('no \"stock\"')", Some(3), "no \"stock\""),
            ("error({ err = 'BUSY mine' })", Some(3), "BUSY mine"),
            ("return redis.error_reply('TRYAGAIN mine')", None, "TRYAGAIN mine"),
            ("local x = nil + 1", Some(3), "arithmetic"),
            ("local x = undefined", Some(3), "undefined"),
            ("redis.call('LPUSH', KEYS[1], 'x')", Some(3), "WRONGTYPE"),
            ("return redis.call('INCR', KEYS[1])", Some(3), "not an integer"),
            ("local function f()\nredis.call('INCR', KEYS[1])\nend\nf()", Some(4), "not an integer"),
            ("x = = 1", Some(3), "unexpected symbol"),
        ] {
            let plain = format!("\nredis.call('SET', KEYS[1], 'text')\n{third}\n");
            let first = error(&client, &plain).await;
            assert!(first.0 == line && first.1.contains(words), "{third}: {first:?}");
            let saved = format!("\u{feff}#!lua{}", plain.replace('\n', "\r\n"));
            assert_eq!(error(&client, &saved).await, first);
        }
        let broken = Script::new("broken", "\nreturn return");
        fails(client.preload(&broken).await, "Script", "\"broken\" failed at line 2");
    }

    async fn text_that_looks_like_a_call_is_left_alone(client: Client) {
        let source = "-- it's\nreturn { 'return redis.call\\'', [=[]] return redis.call]=] }";
        let texts: [String; 2] =
            client.eval(Script::new("x", source).atomic().call()).await.unwrap();
        assert_eq!(texts, ["return redis.call'", "]] return redis.call"]);
    }

    async fn only_an_atomic_script_takes_its_writes_back(client: Client) {
        for ending in ["error('no')", "return redis.error_reply('no')"] {
            let script = Script::new("x", format!("redis.call('SET', KEYS[1], ARGV[1]) {ending}"));
            fails(client.eval::<()>(script.call().key("{undo}").arg("1")).await, "Script", "no");
            let atomic = script.atomic().call().key("{undo}").arg("2");
            fails(client.eval::<()>(atomic).await, "Script", "no");
            assert_eq!(get(&client, "{undo}").await.unwrap(), "1");
        }
    }

    async fn a_write_that_cannot_be_undone_is_refused_before_it_runs(client: Client) {
        let source = "redis.call('SET', KEYS[1], 1)\nserver.call('xtrim', KEYS[1], 'MAXLEN', 0)";
        let refused = client.eval::<()>(Script::new("x", source).atomic().call().key("{no}")).await;
        fails(refused, "Script", "line 2: XTRIM cannot be undone");
        assert_eq!(get(&client, "{no}").await, None);
    }

    async fn a_trace_has_each_command_reply_and_log_line(client: Client) {
        let source = "redis.call('INCRBY', KEYS[1], 2) redis.log(redis.LOG_DEBUG, 'at', 'two')
                      redis.call('HGET', KEYS[1], 'f')";
        let trace = client.trace(Script::new("x", source).atomic().call().key("{trace}")).await;
        let words = ["INCRBY", "{trace}", "2"].map(Vec::from).into();
        let log = Step::Log { level: 0, text: "at two".into() };
        assert_eq!(trace.steps[..2], [Step::Command { words, reply: Ok(Value::Int(2)) }, log]);
        assert!(matches!(&trace.steps[2..], [Step::Command { reply: Err(_), .. }]), "{trace:?}");
        fails(trace.result, "Script", "line 2: WRONGTYPE");
    }

    async fn a_guarded_script_runs_only_while_its_lease_holds(client: Client) {
        let set = Script::new("set", "redis.call('SET', KEYS[1], ARGV[1]) return { #KEYS, #ARGV }");
        let (exclusive, shared) = (client.lock("{g}"), client.lock("{g}").shared());
        for (lock, set) in [(exclusive, set.clone()), (shared, set.atomic())] {
            let guard = lock.acquire().await.unwrap();
            let call = |value| set.call().key("{g}:data").arg(value);
            assert_eq!(client.eval::<[u8; 2]>(call("1").guarded_by(&guard)).await.unwrap(), [1, 1]);
            client.break_lock("{g}", None).await.unwrap();
            let _successor = client.lock("{g}").acquire().await.unwrap();
            fails(client.eval::<()>(call("2").guarded_by(&guard)).await, "Lost", "{g}");
            let by_token = call("3").guarded_by_token("{g}", guard.token());
            fails(client.eval::<()>(by_token).await, "Lost", "no longer lists");
            assert_eq!(get(&client, "{g}:data").await.unwrap(), "1");
        }
    }
}

#[test]
fn a_lock_is_listed_among_more_of_a_scripts_keys_than_can_wait_in_a_queue() {
    let client = redlatch::blocking::Client::connect("memory:?timeout=60s").unwrap();
    let fill =
        Script::new("fill", "for n = ARGV[1], ARGV[1] + 999 do redis.call('SET', n, '') end");
    (0..70).for_each(|n| client.eval::<()>(fill.call().arg(n * 1000)).unwrap());
    let _guard = client.lock("x").acquire().unwrap();
    assert_eq!(client.list("*").unwrap().len(), 1);
}
