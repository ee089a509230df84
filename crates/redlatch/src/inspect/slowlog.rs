//! Reads script calls from a server's slow log.
//!
//! A call's arguments and source never leave here: they hold tokens, ours and other programs', in
//! any position and perhaps cut short. Nor do the commands that a script ran, which are logged too.

use std::time::{Duration, SystemTime};

use redis::{FromRedisValue, Value};

use crate::backend::{Failure, Lua, Server};
use crate::error::printable;

/// The most entries that are read: all that a server keeps by default, eight times over.
const ENTRIES: u32 = 1024;

/// One slow call of a script or function.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SlowCall {
    /// Rises with each entry of the log, until the server restarts.
    pub id: u64,
    /// When it ran, by the server's clock, to the second.
    pub time: SystemTime,
    /// How long it held the server up.
    pub duration: Duration,
    /// Its name, such as `lock/acquire`, if it is Redlatch's; otherwise its SHA-1, a function's
    /// name, or `(source)`. It is safe to print.
    pub script: String,
    /// How many keys it had.
    pub key_count: u64,
    /// Its keys, as far as the log keeps them.
    pub keys: Vec<Vec<u8>>,
    /// The caller's address. It is safe to print.
    pub client: String,
}

pub(super) async fn read(server: &Server) -> Result<Vec<SlowCall>, Failure> {
    let entries: Vec<Vec<Value>> =
        server.ask(redis::cmd("SLOWLOG").arg("GET").arg(ENTRIES)).await?;
    Ok(entries.into_iter().filter_map(call).collect())
}

fn call(mut entry: Vec<Value>) -> Option<SlowCall> {
    entry.truncate(5);
    let (id, seconds, micros, words, client) =
        <(u64, u64, u64, Vec<Vec<u8>>, Vec<u8>)>::from_redis_value(Value::Array(entry)).ok()?;
    let [command, script, key_count, rest @ ..] = &words[..] else { return None };
    let script = match &command.to_ascii_lowercase()[..] {
        b"evalsha" | b"evalsha_ro" => {
            let ours = Lua::all().find(|it| it.sha.as_bytes().eq_ignore_ascii_case(script));
            ours.map_or_else(|| printable(script), |ours| ours.name.to_string())
        }
        b"eval" | b"eval_ro" => {
            let first_line = script.split(|&byte| byte == b'\n').next()?;
            let name = first_line.strip_prefix(b"-- redlatch ");
            let ours = Lua::all().find(|it| Some(it.name.as_bytes()) == name);
            ours.map_or_else(|| "(source)".into(), |ours| ours.name.to_string())
        }
        b"fcall" | b"fcall_ro" => printable(script),
        _ => return None,
    };
    let key_count = str::from_utf8(key_count).ok()?.parse().ok()?;
    let is_kept = |word: &&Vec<u8>| !word.ends_with(b" more arguments)");
    Some(SlowCall {
        id,
        time: SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))?,
        duration: Duration::from_micros(micros),
        script,
        key_count,
        keys: rest.iter().take(key_count as usize).filter(is_kept).cloned().collect(),
        client: printable(&client),
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs::read_dir;

    use super::*;

    #[test]
    fn every_script_file_can_be_named() {
        let mut files = BTreeSet::new();
        for dir in read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/lua")).unwrap().flatten() {
            for file in read_dir(dir.path()).unwrap().flatten() {
                let (dir, path) = (dir.file_name(), file.path());
                files.insert(format!("{}/{}", dir.display(), path.file_stem().unwrap().display()));
            }
        }
        // Includes, and the wrappers of users' scripts, are never called by themselves.
        let is_called =
            |name: &String| !name.starts_with("include/") && !name.starts_with("script/");
        files.retain(is_called);
        let listed = Lua::all().map(|it| it.name.to_string()).filter(is_called);
        assert_eq!(listed.collect::<BTreeSet<_>>(), files);
    }
}
