//! All-or-nothing mode against a real server, with random data and random scripts.
//!
//! A script that fails must leave the whole database as it was. One that succeeds must give the same
//! replies and leave the same data as it does without the mode.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use redis::{Connection, Value, cmd};
use redlatch::{Error, Script};
use redlatch_testkit::Server;

use crate::support::config;

/// In these, `s`, `h`, `l`, `t`, `z` and `x` are keys that mostly have a string, hash, list, set,
/// sorted set and stream, `k` is any key, `v` a word, `n` a small integer and `T` a time in ms.
const COMMANDS: &str = "GET s|SET s v|SET k v|SET k v NX|SET s v XX KEEPTTL|SET s v PXAT T|SET s v GET|\
    SET s v PXAT 1|SETNX k v|GETSET s v|GETDEL s|GETEX s PERSIST|GETEX s PXAT T|MSET k v s v|MSETNX k v s v|\
    INCR s|DECRBY s n|INCRBYFLOAT s 0.1|APPEND s v|SETRANGE s n v|SETBIT s n 1|SETBIT s 70 1|\
    HSET h v v|HSET h v v v v|HMSET h v v|HSETNX h v v|HINCRBY h v n|HINCRBYFLOAT h v 1.5|HDEL h v v|HLEN h|\
    HSET h v|LPUSH l v v|RPUSH l v v v|LPUSHX l v|RPUSHX l v|LPOP l|RPOP l n|LPOP l n|LSET l n v|LTRIM l n n|\
    LREM l n v|LINSERT l BEFORE v v|LINSERT l after v v|RPOPLPUSH l l|LMOVE l l LEFT RIGHT|\
    LMOVE l k left left|LRANGE l 0 -1|SADD t v|SADD t v v v|SREM t v|SREM t v v|SMOVE t t v|SCARD t|\
    SUNIONSTORE k t t|SINTERSTORE t t t|ZADD z n v|ZADD z 0.1 v -inf v|ZADD z NX CH n v n v|ZADD z inf v|\
    ZADD z GT INCR n v|ZINCRBY z 0.7 v|ZREM z v v|ZPOPMIN z|ZPOPMAX z 2|ZREMRANGEBYSCORE z n n|\
    ZREMRANGEBYRANK z n n|ZUNIONSTORE k 2 z z|ZRANGE z 0 -1 WITHSCORES|XADD x I v v|XADD x I v v|\
    XADD x NOMKSTREAM I v v|XADD x MAXLEN n I v v|XADD x MINID I I v v|XADD x 1-1 v v|XLEN x|\
    DEL k|DEL k k|UNLINK k|EXISTS k k|TYPE k|RENAME k k|RENAMENX k k|PEXPIREAT k T|PEXPIREAT k T|\
    EXPIRE k 0|PEXPIRE k -1|EXPIREAT k 5|PERSIST k";
/// Their results differ from run to run, so they are used only in scripts that fail.
const VARYING: &str = "SPOP t|SPOP t 2|XADD x * v v|XADD x MAXLEN ~ 1 * v v|EXPIRE k 500|PEXPIRE k 1|\
    SETEX s 500 v|SET k v EX 500|GETEX s EX 500|PFADD s v";
/// These fill the database. Servers without field expiries refuse the last.
const SETUP: &str = "SET s v|SET s n|HSET h v v v n|RPUSH l v v v v v|SADD t v v v|ZADD z n v 0.3 v|\
    XADD x I v v|XADD x I v v|PEXPIREAT k T|PEXPIREAT k T|XGROUP CREATE x g 0 MKSTREAM|\
    HPEXPIREAT h T FIELDS 2 v v";

const RUN: &str = "local replies = {}
    for i, command in ipairs(cjson.decode(ARGV[1])) do
      local reply = redis.pcall(unpack(command))
      local problem = type(reply) == 'table' and reply.err
      if problem and string.find(problem, 'all-or-nothing', 1, true) then error(problem) end
      replies[i] = problem and 'error' or reply
    end
    assert(not ARGV[2], 'on purpose')
    return replies";

type Dump = BTreeMap<String, Vec<Value>>;

/// Every key's type, contents and exact expiries.
pub fn dump(connection: &mut Connection) -> Dump {
    const EXPIRY: &str = "local at = redis.pcall('PEXPIRETIME', KEYS[1])
        while type(at) == 'table' do
          local before, left, after = redis.call('TIME'), redis.call('PTTL', KEYS[1]), redis.call('TIME')
          local ms = function(time) return time[1] * 1000 + math.floor(time[2] / 1000) end
          at = left < 0 and left or ms(before) == ms(after) and ms(before) + left or at
        end
        return at";
    let mut ask =
        |words: &[&str]| redis::Cmd::new().arg(words).query(connection).unwrap_or(Value::Nil);
    let texts = |value| redis::from_redis_value::<Vec<String>>(value).unwrap();
    let mut dump = Dump::new();
    for key in texts(ask(&["KEYS", "*"])) {
        let kind: String = redis::from_redis_value(ask(&["TYPE", &key])).unwrap();
        let mut parts = vec![Value::SimpleString(kind.clone()), ask(&["EVAL", EXPIRY, "1", &key])];
        match &*kind {
            "string" => parts.push(ask(&["GET", &key])),
            "list" => parts.push(ask(&["LRANGE", &key, "0", "-1"])),
            "set" => parts.push(ask(&["SORT", &key, "ALPHA"])),
            "zset" => parts.push(ask(&["ZRANGE", &key, "0", "-1", "WITHSCORES"])),
            "hash" => {
                let mut fields = texts(ask(&["HKEYS", &key]));
                fields.sort();
                for field in fields {
                    parts.push(ask(&["HGET", &key, &field]));
                    parts.push(ask(&["HPEXPIRETIME", &key, "FIELDS", "1", &field]));
                    parts.push(Value::SimpleString(field));
                }
            }
            _ => {
                parts.extend([ask(&["XRANGE", &key, "-", "+"]), ask(&["XPENDING", &key, "g"])]);
                let about: BTreeMap<String, Value> =
                    redis::from_redis_value(ask(&["XINFO", "STREAM", &key])).unwrap();
                parts.extend(about.get("entries-added").cloned());
                // A stream that has never had an entry is left at 0-1: no command sets 0-0 again.
                let last = about["last-generated-id"].clone();
                parts.push(if texts(last.clone()) == ["0-0"] {
                    Value::BulkString("0-1".into())
                } else {
                    last
                });
            }
        }
        dump.insert(key, parts);
    }
    dump
}

/// Commands from `menu`, with their letters filled in. Stream ids start at `first_id`.
fn commands(menu: String, most: usize, first_id: usize) -> impl Strategy<Value = Vec<Vec<String>>> {
    let templates: Vec<String> = menu.split('|').map(Into::into).collect();
    let command = (proptest::sample::select(templates), any::<[u8; 9]>());
    proptest::collection::vec(command, 1..most).prop_map(move |commands| {
        let fill = |place: usize, word: &str, dice: usize| match word {
            "s" | "h" | "l" | "t" | "z" | "x" if dice < 230 => format!("{word}{}", dice % 2),
            "s" | "h" | "l" | "t" | "z" | "x" | "k" => {
                format!("{}{}", ["s", "h", "l", "t", "z", "x"][dice % 6], dice / 6 % 2)
            }
            "v" => ["a", "b", "7", "", "long word"][dice % 5].into(),
            "n" => (dice as i32 % 8 - 3).to_string(),
            "T" => (9_000_000_000_000 + dice).to_string(),
            "I" => format!("{}-0", first_id + place),
            word => word.into(),
        };
        let command = |(place, (template, dice)): (usize, &(String, [u8; 9]))| {
            let words = template.split(' ').zip(dice);
            words.map(|(word, dice)| fill(place, word, (*dice).into())).collect()
        };
        commands.iter().enumerate().map(command).collect()
    })
}

/// Checks `property` with a function that resets the data, runs the script, and gives the database
/// before, the outcome, and the database after.
fn check(
    menu: String,
    property: impl Fn(&dyn Fn(Script, bool) -> (Dump, redlatch::Result<Value>, Dump)),
) {
    let server = Server::start();
    let client = redlatch::blocking::Client::connect(config(&server.url())).unwrap();
    let connection = std::cell::RefCell::new(server.connection().unwrap());
    let settings = Config { failure_persistence: None, ..Config::default() };
    let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let cases = (commands(SETUP.into(), 30, 10), commands(menu, 16, 100));
    let outcome = TestRunner::new_with_rng(settings, rng).run(&cases, |(setup, script)| {
        let quoted: Vec<_> = script.iter().map(|words| format!("{words:?}")).collect();
        property(&|script, fails| {
            let connection = &mut *connection.borrow_mut();
            cmd("FLUSHALL").exec(connection).unwrap();
            setup.iter().for_each(|words| _ = redis::Cmd::new().arg(words).exec(connection));
            let call = script.call().arg(format!("[{}]", quoted.join(","))).arg(fails.then_some(1));
            (dump(connection), client.eval(call), dump(connection))
        });
        Ok(())
    });
    outcome.unwrap_or_else(|error| {
        panic!("{}", error.to_string().split_whitespace().collect::<Vec<_>>().join(" "))
    });
}

#[test]
fn a_script_that_fails_leaves_everything_as_it_was() {
    let script = Script::new("random", RUN).atomic();
    check(format!("{COMMANDS}|{VARYING}"), |run| {
        let (before, outcome, after) = run(script.clone(), true);
        let Err(Error::Script { message, .. }) = outcome else { panic!("{outcome:?}") };
        assert!(!message.contains("not all its writes"), "{message}");
        assert_eq!(after, before);
    });
}

#[test]
fn a_script_that_succeeds_does_what_it_would_without_the_mode() {
    let (script, refused) = (Script::new("random", RUN), std::cell::Cell::new(0));
    let runs = std::cell::Cell::new(0);
    check(COMMANDS.into(), |run| {
        runs.set(runs.get() + 1);
        let (_, expected, data) = run(script.clone(), false);
        match run(script.clone().atomic(), false) {
            (before, Err(_), after) => {
                refused.set(refused.get() + 1);
                assert_eq!(after, before);
            }
            (_, Ok(replies), after) => assert_eq!((replies, after), (expected.unwrap(), data)),
        }
    });
    // Only replacing a stream, and reading one that is to be trimmed, are refused.
    assert!(refused.get() < runs.get() / 5, "{refused:?} of {runs:?}");
}
