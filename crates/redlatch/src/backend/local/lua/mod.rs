//! Lua 5.1 as Redis offers it to scripts.

mod convert;
mod json;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mlua::chunk::ChunkMode;
use mlua::state::{GcIncParams, GcMode};
use mlua::{
    Function, HookTriggers, Lua, LuaOptions, LuaString, StdLib, Table, Value, Variadic, VmState,
};
use nix::time::ClockId;
use parking_lot::Mutex;

use super::commands::{self, Stop};
use super::fault::{Fault, Result};
use super::store::Store;
use crate::backend::{self, Failure, Fate};
use crate::error::printable;

const CHUNK: &str = "@user_script";
const MAX_MEMORY: usize = 1 << 30;
const MAX_SCRIPTS: usize = 500;

pub(super) struct Vm {
    lua: Lua,
    globals: Table,
    runner: Function,
    scripts: HashMap<String, Function>,
    watch: Arc<Mutex<Watch>>,
}

/// Stops the running script, for good, when it overruns or the store fails.
#[derive(Default)]
struct Watch {
    limit: Duration,
    /// The thread's processor time at the first look. Being descheduled is no overrun.
    started: Option<Duration>,
    commands: u32,
    fault: Option<Fault>,
}

impl Watch {
    fn look(&mut self) -> mlua::Result<()> {
        let now = ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_err(mlua::Error::external)?.into();
        if now - *self.started.get_or_insert(now) > self.limit {
            self.fault.get_or_insert(Fault::refused(format!(
                "the script ran for more than {:?}, so it was stopped and its writes were undone",
                self.limit
            )));
        }
        self.go_on()
    }

    fn go_on(&self) -> mlua::Result<()> {
        if self.fault.is_some() { Err(mlua::Error::runtime("stopped")) } else { Ok(()) }
    }
}

/// A command's error reply, as `redis.call` raises it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Raised(String);

impl Vm {
    pub fn new(store: &Arc<Mutex<Store>>) -> Result<Self> {
        let lua = Lua::new_with(StdLib::TABLE | StdLib::STRING | StdLib::MATH, LuaOptions::new())?;
        let watch = Arc::new(Mutex::new(Watch::default()));

        let redis = lua.create_table()?;
        for (name, raises) in [("call", true), ("pcall", false)] {
            let (store, watch) = (Arc::clone(store), Arc::clone(&watch));
            let call = move |lua: &Lua, args| match command(&store, &watch, args)? {
                Ok(reply) => convert::to_lua(lua, reply),
                Err(text) if raises => Err(mlua::Error::external(Raised(text))),
                Err(text) => lua.create_table_from([("err", text)]).map(Value::Table),
            };
            redis.set(name, lua.create_function(call)?)?;
        }
        let sha1 =
            |_: &Lua, text: LuaString| Ok(sha1_smol::Sha1::from(text.as_bytes()).hexdigest());
        redis.set("sha1hex", lua.create_function(sha1)?)?;
        redis.set("log", lua.create_function(log)?)?;

        let (engine, watching) = (lua.create_table()?, Arc::clone(&watch));
        let catch = move |lua: &Lua, error: Value| {
            watching.lock().go_on()?;
            match message(&error) {
                Some((text, _)) if !error.is_string() => lua.pack(text),
                _ => Ok(error),
            }
        };
        engine.set("catch", lua.create_function(catch)?)?;
        engine.set("describe", lua.create_function(|lua, error| Ok(describe(lua, &error)))?)?;

        let sandbox = lua.load(include_str!("sandbox.lua")).set_name("@sandbox");
        let (globals, runner) = sandbox.call((redis, json::library(&lua)?, engine))?;

        let watching = Arc::clone(&watch);
        lua.set_global_hook(HookTriggers::new().every_nth_instruction(10_000), move |_, _| {
            watching.lock().look().map(|()| VmState::Continue)
        })?;
        // The heap is small, so collecting it less often costs little memory.
        lua.gc_set_mode(GcMode::Incremental(GcIncParams::default().pause(400)));
        lua.set_memory_limit(MAX_MEMORY)?;
        Ok(Self { lua, globals, runner, scripts: HashMap::new(), watch })
    }

    /// After the inner error, which is the script's own, its writes stand.
    pub fn run<'a>(
        &mut self,
        script: &backend::Lua,
        keys: impl Iterator<Item = &'a [u8]>,
        args: impl Iterator<Item = &'a [u8]>,
        limit: Duration,
    ) -> Result<Result<backend::Value, Failure>> {
        let function = match self.compile(script) {
            Err(mlua::Error::SyntaxError { message, .. }) => {
                return Ok(Err(refusal(&format!("ERR Error compiling script: {message}"))));
            }
            function => function?,
        };
        *self.watch.lock() = Watch { limit, ..Watch::default() };
        let keys = self.lua.create_sequence_from(keys.map(LuaString::wrap))?;
        let args = self.lua.create_sequence_from(args.map(LuaString::wrap))?;
        let ended = self.runner.call::<(bool, Value)>((function, keys, args));
        if let Some(fault) = self.watch.lock().fault.take() {
            return Err(fault);
        }
        Ok(match ended? {
            (true, value) => convert::from_lua(&value).map_err(|text| refusal(&text)),
            (false, error) => {
                // Lua reports a lack of memory without calling `describe`, and garbage is then kept.
                self.lua.gc_collect()?;
                Err(refusal(&message(&error).unwrap_or_default().0))
            }
        })
    }

    fn compile(&mut self, script: &backend::Lua) -> mlua::Result<Function> {
        if let Some(function) = self.scripts.get(&script.sha) {
            return Ok(function.clone());
        }
        if self.scripts.len() >= MAX_SCRIPTS {
            self.scripts.clear();
        }
        let comment: &[u8] = if script.source.starts_with(b"#!lua") { b"--" } else { b"" };
        let chunk = self.lua.load([comment, &script.source].concat()).set_name(CHUNK);
        let chunk = chunk.set_mode(ChunkMode::Text).set_environment(self.globals.clone());
        let function = chunk.into_function()?;
        self.scripts.insert(script.sha.clone(), function.clone());
        Ok(function)
    }
}

/// Runs one command for a script. The inner error is an error reply.
fn command(
    store: &Mutex<Store>,
    watch: &Mutex<Watch>,
    args: Variadic<Value>,
) -> mlua::Result<Result<backend::Value, String>> {
    let mut watch = watch.lock();
    watch.commands += 1;
    if watch.commands.is_multiple_of(16) { watch.look() } else { watch.go_on() }?;

    let Some(words) = convert::words(&args) else {
        return Ok(Err("ERR Lua redis lib command arguments must be strings or integers".into()));
    };
    match commands::run(&mut store.lock(), &words.iter().collect::<Vec<_>>()) {
        Ok(reply) => Ok(Ok(reply)),
        Err(Stop::Reply(text)) => Ok(Err(text)),
        Err(Stop::Fault(fault)) => {
            watch.fault = Some(fault);
            watch.go_on().map(|()| Ok(backend::Value::Nil))
        }
    }
}

fn log(_: &Lua, (level, words): (i64, Variadic<LuaString>)) -> mlua::Result<()> {
    let line = words.iter().map(|word| printable(&word.as_bytes())).collect::<Vec<_>>().join(" ");
    match level {
        0 | 1 => tracing::debug!(target: "redlatch::script", "{line}"),
        2 => tracing::info!(target: "redlatch::script", "{line}"),
        3 => tracing::warn!(target: "redlatch::script", "{line}"),
        _ => return Err(mlua::Error::runtime("Invalid log level")),
    }
    Ok(())
}

/// The text of a raised value, and whether it is an error reply, which starts with its code.
fn message(error: &Value) -> Option<(String, bool)> {
    match error {
        Value::String(text) => Some((text.to_string_lossy(), false)),
        Value::Table(table) => Some((convert::text_field(table, "err")?, true)),
        Value::Error(error) => {
            let mut cause = &**error;
            while let mlua::Error::CallbackError { cause: inner, .. } = cause {
                cause = inner;
            }
            Some(match cause {
                mlua::Error::RuntimeError(text) => (text.clone(), false),
                _ => (cause.to_string(), cause.downcast_ref::<Raised>().is_some()),
            })
        }
        _ => None,
    }
}

/// An uncaught error as `CODE user_script:LINE: text`. It runs while the stack still stands.
fn describe(lua: &Lua, error: &Value) -> String {
    let (text, has_code) = message(error)
        .unwrap_or_else(|| (error.to_string().unwrap_or_else(|_| "unknown error".into()), false));
    let (code, text) = text.split_once(' ').filter(|_| has_code).unwrap_or(("ERR", &text));
    let line_in_script = |frame: &mlua::debug::Debug<'_>| {
        frame.current_line().filter(|_| frame.source().source.as_deref() == Some(CHUNK))
    };
    match (0..).map_while(|level| lua.inspect_stack(level, line_in_script)).flatten().next() {
        Some(line) if !text.starts_with("user_script:") => {
            format!("{code} user_script:{line}: {text}")
        }
        _ => format!("{code} {text}"),
    }
}

fn refusal(text: &str) -> Failure {
    let code = text.split(' ').next().unwrap_or_default();
    Failure::coded(Fate::Refused, code, text.replace(char::is_control, " "))
}
