//! Your own Lua scripts: run as they are, all-or-nothing, or only while a lease holds.
//!
//! ```
//! use redlatch::script::Script;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> redlatch::Result<()> {
//! let client = redlatch::Client::connect("memory:").await?;
//! let spend = Script::new(
//!     "spend",
//!     "local left = redis.call('DECRBY', KEYS[1], ARGV[1])
//!      if left < 0 then error('not enough credit') end
//!      return left",
//! )
//! .atomic();
//!
//! // The error takes the DECRBY back.
//! let refused = client.eval::<i64>(spend.call().key("credit").arg(5)).await.unwrap_err();
//! assert_eq!(refused.to_string(), "script \"spend\" failed at line 2: not enough credit");
//! # Ok(()) }
//! ```

mod run;
mod source;
mod trace;

use std::fmt;
use std::sync::{Arc, OnceLock};

pub use redis::{FromRedisValue, ToRedisArgs, Value};

use self::source::{Source, Wrapping};
pub use self::trace::{Step, Trace};
use crate::backend::{self, Lua, persist};
use crate::error::{Error, Result, printable};
use crate::host::Moment;
use crate::{Client, Config, Lease, Token};

/// A Lua script. Make it once and keep it: it is sent by its hash, and in full only to a server
/// that lacks it. Clones are cheap.
#[derive(Clone)]
pub struct Script {
    name: Arc<str>,
    text: Arc<Text>,
    atomic: bool,
    repeatable: bool,
}

struct Text {
    source: Source,
    /// One for each [`Wrapping`].
    chunks: [OnceLock<Arc<Lua>>; 8],
}

impl Script {
    /// A script that is called `name` in errors. A byte-order mark and CRLF make no difference.
    pub fn new(name: impl AsRef<[u8]>, source: impl AsRef<[u8]>) -> Self {
        let text = Text { source: Source::new(source.as_ref()), chunks: Default::default() };
        let name = printable(name.as_ref()).into();
        Self { name, text: text.into(), atomic: false, repeatable: false }
    }

    /// Makes it all-or-nothing: if it raises or returns an error, its writes are undone, expiries
    /// included, and nothing is published. A write that cannot be undone is refused before it runs.
    #[must_use]
    pub fn atomic(self) -> Self {
        Self { atomic: true, ..self }
    }

    /// Declares that running it twice, or late, does no harm, so it may be sent again when its
    /// answer is lost.
    #[must_use]
    pub fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    /// Starts a call with no keys and no arguments.
    pub fn call(&self) -> Call {
        Call { script: self.clone(), words: backend::Call::sized(0, 0), guard: None }
    }

    fn chunk(&self, wrapping: Wrapping) -> Arc<Lua> {
        let Wrapping { atomic, traced, guarded } = wrapping;
        let place = usize::from(atomic) + 2 * usize::from(traced) + 4 * usize::from(guarded);
        self.text.chunks[place].get_or_init(|| self.text.source.wrap(&self.name, wrapping)).clone()
    }

    /// The error for `message`, less the positions that Lua and the server put before it.
    fn error(&self, mut message: &str, mut line: Option<u32>) -> Error {
        while let Some((before, rest)) = message.split_once("user_script:")
            && let Some((number, rest)) = rest.split_once(':')
            && let Ok(number) = number.trim().parse::<u32>()
            && (before.starts_with("ERR ") || matches!(before, "" | "@"))
        {
            line = Some(number).filter(|&it| it as usize <= self.text.source.lines()).or(line);
            message = rest.trim_start();
        }
        let message = message.strip_prefix("ERR ").unwrap_or(message).trim_end();
        let message = printable(message.as_bytes()).replace("\\\"", "\"");
        Error::Script { name: self.name.to_string(), line, message }
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A script with its keys and arguments, which always travel as data.
#[must_use = "a call does nothing until it is given to a client"]
pub struct Call {
    script: Script,
    words: backend::Call,
    guard: Option<Guard>,
}

struct Guard {
    name: Vec<u8>,
    token: Token,
    lease: Option<Lease>,
}

impl Call {
    /// Adds to `KEYS`. The key is used as it is, without the client's prefix.
    pub fn key(mut self, key: impl AsRef<[u8]>) -> Self {
        self.words.keys.push(key);
        self
    }

    /// Adds to `ARGV`: one word for a number, string or bytes, and one for each item of a list.
    pub fn arg(mut self, arg: impl ToRedisArgs) -> Self {
        for word in arg.to_redis_args() {
            self.words.args.push(word);
        }
        self
    }

    /// Runs the script only if the server still lists this lease, checked in the same step. In a
    /// cluster, the lock's name needs the hash tag of the script's keys.
    pub fn guarded_by(self, lease: &Lease) -> Self {
        let (name, token) = (lease.name().into(), lease.token());
        Self { guard: Some(Guard { name, token, lease: Some(lease.clone()) }), ..self }
    }

    /// [`guarded_by`](Self::guarded_by) for a lease that another process holds, or a detached one.
    pub fn guarded_by_token(self, name: impl AsRef<[u8]>, token: Token) -> Self {
        Self { guard: Some(Guard { name: name.as_ref().into(), token, lease: None }), ..self }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("script", &self.script.name).finish_non_exhaustive()
    }
}

impl Client {
    /// Runs a script, and converts what it returns.
    ///
    /// # Errors
    ///
    /// - [`Error::Script`] if it does not compile, raises or returns an error, or returns what is
    ///   not a `T`. Unless it is [atomic](Script::atomic), its earlier writes stand.
    /// - [`Error::Unknown`] if its answer was lost. It is not sent again unless it is
    ///   [repeatable](Script::repeatable).
    /// - [`Error::Lost`] if its guard's lease has ended, or [`Error::Recovering`] if the server has
    ///   forgotten that lease and may still get it back. It did not run.
    /// - [`Error::Invalid`] if its keys are in several cluster slots; [`Error::Unavailable`];
    ///   [`Error::Refused`]. It did not run.
    ///
    /// # Cancel safety
    ///
    /// If dropped, the script may or may not run.
    pub async fn eval<T: FromRedisValue>(&self, call: Call) -> Result<T> {
        let script = call.script.clone();
        redis::from_redis_value(run::run(self, call, false).await.result?).map_err(|problem| {
            script.error(&format!("it ran, but its result has another type: {problem}"), None)
        })
    }

    /// [`eval`](Self::eval), with a record of each command, its reply, and each `redis.log` line.
    /// The script really runs.
    ///
    /// # Errors
    ///
    /// Those of [`eval`](Self::eval), in the [`Trace`].
    ///
    /// # Cancel safety
    ///
    /// If dropped, the script may or may not run.
    pub async fn trace(&self, call: Call) -> Trace {
        run::run(self, call, true).await
    }

    /// Compiles a script on every primary, so that its first unguarded call there need not send it.
    ///
    /// # Errors
    ///
    /// [`Error::Script`] if it does not compile; [`Error::Unavailable`]; [`Error::Refused`].
    ///
    /// # Cancel safety
    ///
    /// If dropped, some servers may have the script.
    pub async fn preload(&self, script: &Script) -> Result<()> {
        let backend = &self.only_server("script")?.backend;
        let chunk = script.chunk(Wrapping { atomic: script.atomic, traced: false, guarded: false });
        let config = &self.core().config;
        let check = run::request(script.text.source.inert(), Default::default(), config.patience());
        let load = || async {
            backend.run_one(&check).await?;
            backend.preload(&chunk).await
        };
        match persist(Moment::now() + config.timeout, load).await {
            Ok(()) => Ok(()),
            Err(failure) => Err(run::explain(self, script, failure).await),
        }
    }

    /// Stops the script that keeps a server busy, and says whether there was one. It makes its own
    /// connections, because a busy server lets no client start.
    ///
    /// # Errors
    ///
    /// [`Error::Refused`] if the script has written, in which case only `SHUTDOWN NOSAVE` ends it.
    ///
    /// # Cancel safety
    ///
    /// If dropped, the script may or may not be stopped.
    pub async fn kill_script(config: impl TryInto<Config, Error: Into<Error>>) -> Result<bool> {
        let config = config.try_into().map_err(Into::into)?;
        config.check()?;
        backend::kill_script(&Arc::new(config)).await
    }
}
