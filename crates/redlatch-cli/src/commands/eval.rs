//! `redlatch eval`: runs a Lua file.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use redlatch::internal::printable;
use redlatch::script::{Call, Step, Value};
use redlatch::{Client, Error, Script};
use serde_json::json;

use crate::backend::Backend;
use crate::books::Format;
use crate::exit::{Exit, Outcome};
use crate::output::{print, print_json};

const LONGEST_FILE: u64 = 8 << 20;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Eval {
    /// The script, or - for standard input
    #[arg(required_unless_present = "kill")]
    file: Option<PathBuf>,

    /// Its keys, then a comma with a space on each side, then its arguments
    #[arg(value_name = "KEY... , ARG")]
    words: Vec<OsString>,

    /// Undo its writes if it fails
    #[arg(long)]
    atomic: bool,

    /// Show each command, its reply, and the redis.log lines on standard error
    #[arg(long)]
    trace: bool,

    /// It is safe to run twice, so send it again if its answer is lost
    #[arg(long)]
    repeatable: bool,

    /// Run it only while --token holds this lock
    #[arg(long, value_name = "NAME", requires = "token")]
    lock: Option<OsString>,

    /// What `acquire` printed
    #[arg(long, requires = "lock")]
    token: Option<String>,

    /// Run nothing; stop the script that keeps the server busy
    #[arg(long, conflicts_with = "file")]
    kill: bool,

    #[command(flatten)]
    format: Format,
}

impl Eval {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        let Some(file) = &self.file else {
            let killed = Client::kill_script(backend.config()?).await?;
            let text = if killed { "killed" } else { "no script is running" };
            return self.format.show(text, json!({ "killed": killed }));
        };
        let (call, client) = (self.call(file)?, backend.connect().await?);
        let (steps, result) = if self.trace {
            let trace = client.trace(call).await;
            (trace.steps, trace.result)
        } else {
            (Vec::new(), client.eval(call).await)
        };
        if !self.format.json {
            let lines: String = steps.iter().map(|step| step_text(step) + "\n").collect();
            let _ = io::stderr().write_all(lines.as_bytes());
            return lines_of(&result?).iter().try_for_each(print);
        }
        let mut object = match &result {
            Ok(value) => json!({ "result": to_json(value) }),
            Err(Error::Script { line, message, .. }) => json!({ "error": message, "line": line }),
            Err(_) => return Ok(result.map(drop)?),
        };
        if self.trace {
            object["trace"] = steps.iter().map(step_json).collect();
        }
        print_json(&object)?;
        Ok(result.map(drop)?)
    }

    fn call(&self, file: &Path) -> Outcome<Call> {
        let name = file.as_os_str().as_bytes();
        let unusable = |why| Exit::usage(format!("cannot use \"{}\": {why}", printable(name)));
        let mut script = Script::new(name, read(file).map_err(unusable)?);
        script = if self.atomic { script.atomic() } else { script };
        script = if self.repeatable { script.repeatable() } else { script };

        let words: Vec<_> = self.words.iter().map(|word| word.as_bytes()).collect();
        let (keys, args) = match words.iter().position(|word| word == b",") {
            Some(comma) => (&words[..comma], &words[comma + 1..]),
            None if words.iter().any(|word| word.starts_with(b",") || word.ends_with(b",")) => {
                return Err(Exit::usage(
                    "the comma between keys and arguments needs a space on each side",
                ));
            }
            None => (&words[..], &[][..]),
        };
        let call = args.iter().fold(keys.iter().fold(script.call(), Call::key), Call::arg);
        Ok(match (&self.lock, &self.token) {
            (Some(lock), Some(token)) => call.guarded_by_token(lock.as_bytes(), token.parse()?),
            _ => call,
        })
    }
}

fn read(file: &Path) -> io::Result<Vec<u8>> {
    let input: Box<dyn Read> =
        if file == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let mut source = Vec::new();
    if input.take(LONGEST_FILE + 1).read_to_end(&mut source)? as u64 > LONGEST_FILE {
        return Err(io::Error::other("it is over 8 MiB long"));
    }
    if source.trim_ascii().is_empty() {
        return Err(io::Error::other("it is empty"));
    }
    if source.contains(&0) {
        return Err(io::Error::other("it holds NUL bytes, as UTF-16 does; save it as UTF-8"));
    }
    Ok(source)
}

/// Plain text as it is, and anything else escaped.
fn text(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(char::is_control) => text.into(),
        _ => printable(bytes),
    }
}

/// A line for each item of a list, or one for anything else.
fn lines_of(value: &Value) -> Vec<String> {
    let line = |value: &Value| match value {
        Value::BulkString(bytes) => text(bytes),
        Value::SimpleString(status) => text(status.as_bytes()),
        Value::Okay => "OK".into(),
        value => inline(value),
    };
    match value {
        Value::Array(items) => items.iter().map(line).collect(),
        value => vec![line(value)],
    }
}

fn inline(value: &Value) -> String {
    match value {
        Value::Nil => "(nil)".into(),
        Value::BulkString(bytes) => format!("\"{}\"", printable(bytes)),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", "))
        }
        value => text(to_json(value).to_string().trim_matches('"').as_bytes()),
    }
}

fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Nil => json!(null),
        Value::Int(number) => json!(number),
        Value::BulkString(bytes) => bytes_json(bytes),
        Value::Array(items) => items.iter().map(to_json).collect(),
        Value::SimpleString(status) => json!(status),
        Value::Okay => json!("OK"),
        Value::ServerError(error) => json!({ "error": error.to_string() }),
        other => json!(format!("{other:?}")),
    }
}

fn bytes_json(bytes: &[u8]) -> serde_json::Value {
    str::from_utf8(bytes).map_or_else(|_| json!({ "hex": hex::encode(bytes) }), |text| json!(text))
}

fn step_text(step: &Step) -> String {
    match step {
        Step::Command { words, reply } => {
            let word = |word: &Vec<u8>| match printable(word) {
                text if text.is_empty() || text.contains([' ', '\\']) => format!("\"{text}\""),
                text => text,
            };
            let reply = reply.as_ref().map_or_else(|error| format!("(error) {error}"), inline);
            format!("{} -> {reply}", words.iter().map(word).collect::<Vec<_>>().join(" "))
        }
        Step::Log { text: line, .. } => format!("log: {}", text(line)),
        Step::Omitted(count) => format!("and {count} more steps"),
    }
}

fn step_json(step: &Step) -> serde_json::Value {
    match step {
        Step::Command { words, reply } => {
            let words: Vec<_> = words.iter().map(|word| bytes_json(word)).collect();
            match reply {
                Ok(reply) => json!({ "command": words, "reply": to_json(reply) }),
                Err(error) => json!({ "command": words, "error": error }),
            }
        }
        Step::Log { level, text } => json!({ "log": bytes_json(text), "level": level }),
        Step::Omitted(count) => json!({ "omitted": count }),
    }
}
