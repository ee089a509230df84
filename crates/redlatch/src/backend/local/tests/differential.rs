//! Holds the engine to a real server, reply for reply, over seeded runs of commands.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use redlatch_testkit::Server;

use super::Probe;

/// Runs a command and reads back its first key. What differs between two real servers is evened out:
/// the wording of errors, the order in hashes and sets, and the last digits of times.
const SCRIPT: &str = r"
local function run(name, ...)
  local reply = redis.pcall(name, ...)
  if type(reply) == 'table' and reply.err then
    return { 'error', string.match(reply.err, '^WRONGTYPE') }
  elseif name == 'XINFO' and ARGV[2] == 'STREAM' then
    local fields = {}
    for i = 1, #reply, 2 do fields[reply[i]] = reply[i + 1] end
    return { fields.length, fields['last-generated-id'], fields['first-entry'], fields['last-entry'] }
  elseif string.find(name, 'SCAN') then
    local words, args = reply[2], { ... }
    while reply[1] ~= '0' do
      args[2] = reply[1]
      reply = redis.call(name, unpack(args))
      for _, word in ipairs(reply[2]) do words[#words + 1] = word end
    end
    table.sort(words)
    return words
  elseif name == 'HGETALL' then
    local pairs = {}
    for i = 1, #reply, 2 do pairs[#pairs + 1] = reply[i] .. '=' .. reply[i + 1] end
    table.sort(pairs)
    return pairs
  elseif string.find(' HKEYS HVALS SMEMBERS SUNION SINTER SDIFF SPOP SRANDMEMBER ', ' ' .. name .. ' ') then
    table.sort(reply)
  elseif string.find(name, 'TTL') or string.find(name, 'EXPIRETIME') then
    local unit = string.find(name, '^P') and 1e6 or 1e3
    return reply < 0 and reply or reply < 1e6 * unit and math.floor(reply / unit + 0.5) or 'far'
  end
  return reply
end
local reply, key = run(unpack(ARGV)), ARGV[2] or 'a'
local read = {
  none = { 'EXISTS', key }, string = { 'GET', key }, hash = { 'HGETALL', key },
  set = { 'SMEMBERS', key }, zset = { 'ZRANGE', key, 0, -1, 'WITHSCORES' },
  list = { 'LRANGE', key, 0, -1 }, stream = { 'XRANGE', key, '-', '+' },
}
return { reply, run('PTTL', key), run(unpack(read[redis.call('TYPE', key).ok])) }";

/// A family for each line. `?` marks a part that may be left out, `|` a choice and `+` a space in a
/// choice; the lower-case words are filled in by [`fill`].
const COMMANDS: [&str; 7] = [
    "DEL key ?key, UNLINK key, EXISTS key ?key, TYPE key, RENAME key key, RENAMENX key key, \
     EXPIRE key secs, PEXPIRE key millis, EXPIREAT key 4000000000|1, PEXPIREAT key 4000000000000|1, \
     TTL key, PTTL key, PERSIST key, PUBLISH key text, PING ?text, ECHO text, GET, GET key key",
    "GET key, MGET key ?key, SET key text ?NX|XX|NX+XX ?EX+secs|PX+millis|KEEPTTL|EX|KEEPTTL+EX+9, \
     SET key text ?XX GET, SET key text PXAT+4000000000000|EXAT+4000000000, SETNX key text, \
     SETEX key secs text, PSETEX key millis text, GETSET key text, GETDEL key, STRLEN key, \
     GETEX key ?PERSIST|EX+5000|PX+7000000|NO, MSET key text ?key+text|key, APPEND key text, \
     MSETNX key text ?key+text, SETRANGE key index text, GETRANGE key index index, INCR key, \
     DECR key, INCRBY key number, DECRBY key number, SET key number, INCRBYFLOAT real float",
    "HSET key member text ?member+text|member, HMSET key member number, HSETNX key member text, \
     HGET key member, HMGET key member member, HEXISTS key member, HSTRLEN key member, HLEN key, \
     HDEL key member ?member, HKEYS key, HVALS key, HGETALL key, HINCRBY key member number, \
     HINCRBYFLOAT key real float, HSCAN key 0|x ?COUNT+index ?MATCH+[mn]",
    "SADD key member ?member ?member, SADD key member member, SREM key member ?member, SCARD key, \
     SISMEMBER key member, SMISMEMBER key member member, SMEMBERS key, SUNION key ?key, \
     SSCAN key 0 COUNT 2, \
     SINTER key, SDIFF key ?key, SMOVE key key member, SPOP key 0|99|-1, SRANDMEMBER key 0|99|x",
    "ZADD key ?NX|XX ?GT|LT ?CH ?INCR score member ?score+member|score, ZCARD key, \
     ZADD key score member score member score member, ZINCRBY key score member, ZSCORE key member, \
     ZREM key member ?member, ZMSCORE key member member, ZRANK key member, ZREVRANK key member, \
     ZCOUNT key bound bound, ZRANGE key index index ?REV ?WITHSCORES, ZPOPMIN key ?1|2|9, \
     ZRANGE key bound bound BYSCORE ?REV ?LIMIT+index+index ?WITHSCORES, ZPOPMAX key ?1|2|9, \
     ZREVRANGE key index index ?WITHSCORES, ZREMRANGEBYRANK key index index, \
     ZRANGEBYSCORE key bound bound ?WITHSCORES ?LIMIT+index+index|LIMIT+1, \
     ZREVRANGEBYSCORE key bound bound ?LIMIT+index+index, ZREMRANGEBYSCORE key bound bound, \
     ZSCAN key 0 COUNT 1",
    "LPUSH key member ?member ?member, RPUSH key member member ?member, LPUSHX key member, \
     RPUSHX key member, LPOP key ?1|2|-1, RPOP key ?1|9, LMOVE key key LEFT|RIGHT LEFT|RIGHT|UP, \
     RPOPLPUSH key key, LLEN key, LRANGE key index index, LINDEX key index, LSET key index member, \
     LINSERT key BEFORE|AFTER member member, LREM key index member, LTRIM key index index, \
     LPOS key member ?RANK+index ?COUNT+index ?MAXLEN+index",
    "XADD key ?NOMKSTREAM ?MAXLEN+index|MAXLEN+=+3|MINID+id id member text ?member+text|member, \
     XADD key id member text, XLEN key, XRANGE key -|id|(3-1 +|id|(7 ?COUNT+index, XDEL key id ?id, \
     XREVRANGE key +|id -|id ?COUNT+index, XTRIM key MAXLEN+index|MINID+id|MAXLEN+1+LIMIT+1, \
     XINFO STREAM|GROUPS key, XSETID key 12|13",
];

/// What Redis 6.2 lacks or answers differently.
const SINCE_7: &str = "EXPIRE key 5000 NX|XX|NX+XX|NO, PEXPIREAT key 1|4000000000000 ?XX GT|LT, \
    EXPIRETIME key, PEXPIRETIME key, SET key text NX GET, XADD key 0-*|5-*|9-* member text, \
    HINCRBYFLOAT key real inf, INCRBYFLOAT real inf, \
    XSETID key x, LPOP key 0, ZPOPMIN key 0|-1, SINTER key key, EXPIRE key 9223372036854775807";

fn fill(word: &str, rng: &mut StdRng) -> String {
    let choices: &[&str] = match word {
        "key" => &["a", "a", "a", "b", "b", "c"],
        "member" => &["m", "n", "o", "p", "", "\u{0}é"],
        "text" => &["", "x", "hello world", "12", "007", "\u{0}\r\n"],
        "number" => {
            &["0", "1", "-3", "40", "9007199254740", "9223372036854770000", "+1", "1.5", ""]
        }
        "index" => &["0", "0", "1", "2", "3", "9", "-1", "-1", "-2", "-4", "-99", "x"],
        "secs" => &["5000", "9000", "0", "-1", "x"],
        "millis" => &["7000000", "0", "1.5"],
        "float" => &["0.25", "-1.5", "3", "1e3", "x"],
        "score" => &["0", "1", "1", "2", "-2.5", "1800000000000001", "inf", "-inf", "nan", "x"],
        "bound" => &["-inf", "-inf", "+inf", "+inf", "(inf", "(-inf", "0", "1", "(1", "(2", "x"],
        "id" => &["0", "0-1", "1", "2-5", "3-1", "3-2", "5", "6-0", "7-7", "8", "9-1", "12", "1-x"],
        _ => &[word],
    };
    (*choices.choose(rng).unwrap()).to_owned()
}

fn command(family: &str, rng: &mut StdRng) -> Vec<String> {
    let template = *family.split(", ").collect::<Vec<_>>().choose(rng).unwrap();
    let mut words = Vec::new();
    for part in template.split(' ') {
        if !part.starts_with('?') || rng.random_bool(0.4) {
            let choices: Vec<_> = part.trim_start_matches('?').split('|').collect();
            match *choices.choose(rng).unwrap() {
                "+" => words.push("+".into()),
                choice => words.extend(choice.split('+').map(|word| fill(word, rng))),
            }
        }
    }
    words
}

#[tokio::test]
async fn every_command_gets_the_reply_that_a_real_server_gives() {
    let server = Server::start();
    let is_old = server.query::<String>(&["INFO", "server"]).contains("redis_version:6.");
    let real = Probe::open(&server.url()).await;
    let mut tried = BTreeSet::new();
    for seed in 0..60 {
        let (engine, mut rng) = (Probe::open("memory:").await, StdRng::seed_from_u64(seed));
        server.query::<()>(&["FLUSHALL"]);
        let (favourite, mut history) = (COMMANDS[1 + seed as usize % 6], Vec::new());
        for _ in 0..200 {
            let family = match rng.random_range(0..20) {
                0 if !is_old => SINCE_7,
                1 => COMMANDS.choose(&mut rng).unwrap(),
                2 | 3 => COMMANDS[0],
                _ => favourite,
            };
            let words = command(family, &mut rng);
            let args: Vec<_> = words.iter().map(String::as_str).collect();
            let ours = engine.eval_with(SCRIPT, &args).await.unwrap();
            let theirs = real.eval_with(SCRIPT, &args).await.unwrap();
            assert_eq!(ours, theirs, "seed {seed}: {words:?}, after {history:?}");
            tried.insert(words[0].clone());
            history.push(words.join(" "));
        }
    }
    let untried = super::super::commands::names().filter(|&name| !tried.contains(name));
    let only_in_7 = |name: &&str| is_old && name.ends_with("EXPIRETIME");
    assert_eq!(untried.filter(|name| !only_in_7(name)).collect::<Vec<_>>(), ["TIME"]);
}

#[tokio::test]
async fn values_cross_between_lua_and_replies_as_on_a_real_server() {
    let server = Server::start();
    let (real, engine) = (Probe::open(&server.url()).await, Probe::open("memory:").await);
    for source in [
        "return {1, 3.99, -3.99, 2^53, 'a\\0b', true, false, {}, {{'deep'}}, nil, 'cut'}",
        "return {redis.status_reply('OK'), {ok = 'FINE'}, {err = 'CODE text'}, {other = 1}}",
        "return {redis.call('SET', 'k', 1).ok, redis.call('GET', 'none') == false}",
        "return {redis.call('ECHO', 1800000000000001), redis.call('ECHO', -2.5)}",
        "return {redis.pcall('GET', {}).err ~= nil, redis.pcall('NOSUCH').err ~= nil}",
        "return {redis.sha1hex('abc'), redis.LOG_WARNING, tostring(1e15), 7 % -3, #KEYS}",
        "redis.log(redis.LOG_DEBUG, 'a', 1) return redis.error_reply('MINE failed')",
        "return {select(2, pcall(error, 'plain')), xpcall(error, function() return 'met' end)}",
        "local t = {} for i = 1, 1000 do t[i] = i end return redis.call('MGET', unpack(t))",
        "return cjson.encode({1, 2.5, 1e15, 'a/\"\\n\\1\\255', {}, {k = cjson.null}, {[2] = true}})",
        "local v = cjson.decode('{\"a\":[1,null,\"\\\\u00e9\"]}') return {v.a[2] == cjson.null, v.a[3]}",
        "return {pcall(cjson.decode, '{') or 'bad', pcall(cjson.encode, {[99] = 1}) or 'sparse'}",
        "leak = 1",
        "return missing",
        "return require",
        "return (",
    ] {
        let (ours, theirs) = (engine.eval(source).await, real.eval(source).await);
        assert_eq!(ours.map_err(|e| e.code), theirs.map_err(|e| e.code), "{source}");
    }
}

#[tokio::test]
async fn a_scan_finds_the_keys_that_a_real_server_matches() {
    let server = Server::start();
    let engine = Probe::open("memory:").await;
    for key in ["a", "ab", "abc", "a*c", "a-c", "b]", "[a]", "a\\", "cab"] {
        server.query::<()>(&["SET", key, "1"]);
        engine.call::<()>(&format!("SET {key} 1")).await;
    }
    let mut rng = StdRng::seed_from_u64(1);
    let parts = ["*", "*", "?", "a", "b", "c", "\\*", "\\", "[a-b]", "[^a]", "[\\]]", "[", "-"];
    for _ in 0..300 {
        let length = rng.random_range(1..5);
        let pattern: String = (0..length).map(|_| *parts.choose(&mut rng).unwrap()).collect();
        let ours = engine.0.scan(Default::default(), pattern.as_bytes()).await.unwrap().keys;
        let theirs: BTreeSet<Vec<u8>> = server.query(&["KEYS", &pattern]);
        assert_eq!(BTreeSet::from_iter(ours), theirs, "{pattern}");
    }
}
