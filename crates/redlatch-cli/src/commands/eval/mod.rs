//! `redlatch eval`: runs a Lua file.

mod reply;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use redlatch::internal::printable;
use redlatch::script::Call;
use redlatch::{Client, Error, Script};
use serde_json::json;

use self::reply::{lines_of, step_json, step_text, to_json};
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
        let (call, client) = (self.call(file)?, Client::connect(backend.config()?).await?);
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
