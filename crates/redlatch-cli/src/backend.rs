//! Chooses the backend and finds its password. No message from here quotes either.

use std::fs::{DirBuilder, File};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use etcetera::base_strategy::{BaseStrategy, Xdg};
use redlatch::internal::is_memory;
use redlatch::{Client, Config};

use crate::exit::{Exit, Outcome, UNAVAILABLE};

const CHOICES: &str = "no backend is chosen; give one of these:
  --url redis://HOST:6379   a Redis or Valkey server (or set REDLATCH_URL)
  --url redis+sentinel://HOST:26379/SERVICE, redis+cluster://HOST:PORT, redlock://HOST,HOST,HOST
  --local                   no server: a file shared by your processes on this machine
  --url local:PATH          the same, in a file of your choice";

const NOT_TEXT: &str = "it is not UTF-8 text; if it is UTF-16, save it as UTF-8";
const LONGEST_PASSWORD_FILE: u64 = 16 * 1024;

#[derive(clap::Args)]
#[command(next_help_heading = "Backend")]
pub struct Backend {
    /// The server and its settings, such as redis://HOST:6379 [env: REDLATCH_URL]
    #[arg(long, global = true)]
    url: Option<String>,

    /// Use a file in your state directory instead of a server; locks hold on this machine only
    #[arg(long, global = true)]
    local: bool,

    /// Read the server's password from FILE [env: REDLATCH_PASSWORD_FILE, or REDLATCH_PASSWORD]
    #[arg(long, global = true, value_name = "FILE")]
    password_file: Option<PathBuf>,
}

impl Backend {
    /// For a command that is of use only if other processes see what it does, or it sees them.
    pub async fn connect(&self) -> Outcome<Client> {
        let config = self.config()?;
        if is_memory(&config) {
            return Err(Exit::usage(
                "memory: ends with this command, and no other process shares it; use --local",
            ));
        }
        Ok(Client::connect(config).await?)
    }

    pub fn is_chosen(&self) -> bool {
        self.url.is_some() || self.local || !matches!(variable("REDLATCH_URL"), Ok(None))
    }

    pub fn config(&self) -> Outcome<Config> {
        let url = match (&self.url, self.local) {
            (Some(_), true) => return Err(Exit::usage("give either --url or --local, not both")),
            (None, true) => return Ok(Config::local(local_file()?)),
            (Some(url), false) => url.clone(),
            (None, false) => variable("REDLATCH_URL")?.ok_or_else(|| Exit::usage(CHOICES))?,
        };
        let mut config: Config = url.parse()?;
        if let Some(password) = self.password()? {
            config = config.password(password);
        }
        if let Some(password) = variable("REDLATCH_SENTINEL_PASSWORD")? {
            config = config.sentinel_password(password);
        }
        Ok(config)
    }

    fn password(&self) -> Outcome<Option<String>> {
        let named = variable("REDLATCH_PASSWORD_FILE")?.map(PathBuf::from);
        match self.password_file.as_ref().or(named.as_ref()) {
            // The path is left out, in case the password was typed in its place.
            Some(path) => read_password(path)
                .map(Some)
                .map_err(|problem| Exit::usage(format!("cannot use the password file: {problem}"))),
            None => variable("REDLATCH_PASSWORD"),
        }
    }
}

/// An environment variable, less the line ending that a Windows `.env` file leaves on it. An empty
/// one counts as unset.
fn variable(name: &str) -> Outcome<Option<String>> {
    let value = std::env::var_os(name).unwrap_or_default();
    let value = value.to_str().ok_or_else(|| Exit::usage(format!("{name} is not UTF-8 text")))?;
    Ok(Some(value.trim_end_matches(['\r', '\n']).to_owned()).filter(|value| !value.is_empty()))
}

fn read_password(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    let length = File::open(path)
        .and_then(|file| file.take(LONGEST_PASSWORD_FILE + 1).read_to_string(&mut text))
        .map_err(|error| match error.kind() {
            ErrorKind::InvalidData => NOT_TEXT.into(),
            _ => error.to_string(),
        })?;
    let password = text.trim_start_matches('\u{feff}').trim();
    Err(if length as u64 > LONGEST_PASSWORD_FILE {
        "it is over 16 KiB long"
    } else if password.is_empty() {
        "it is empty"
    } else if password.contains('\0') {
        NOT_TEXT
    } else if password.contains(['\r', '\n']) {
        "it has several lines, and must hold the password alone"
    } else {
        return Ok(password.into());
    }
    .into())
}

/// The file of `--local`, in a directory that only this user can enter.
fn local_file() -> Outcome<PathBuf> {
    let state = Xdg::new().ok().and_then(|xdg| xdg.state_dir()).ok_or_else(|| {
        Exit::usage("--local needs a home directory; set HOME, or use --url local:PATH")
    })?;
    let dir = state.join("redlatch");
    DirBuilder::new().recursive(true).mode(0o700).create(&dir).map_err(|error| {
        Exit::Failure(UNAVAILABLE, format!("cannot create {dir:?} for --local: {error}"))
    })?;
    Ok(dir.join("local.db"))
}
