//! Runs the binary in a scratch directory, with nothing of the developer's environment.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{SigHandler, Signal, kill, killpg, signal};
use nix::unistd::Pid;
use redlatch_testkit::{Server, eventually};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

/// Shell text that waits until the test calls [`Site::finish_jobs`], or ends.
pub const STAY: &str = "while [ -e stay ]; do sleep 0.02; done";

/// A working directory and a backend.
pub struct Site {
    dir: TempDir,
    pub url: String,
}

/// A new server, and a site that uses it with no grace period.
pub fn served() -> (Server, Site) {
    let server = Server::start();
    let site = Site::new(format!("{}?grace=0", server.url()));
    (server, site)
}

impl Site {
    pub fn new(url: impl Into<String>) -> Self {
        let site = Self { dir: TempDir::new().unwrap(), url: url.into() };
        site.write("stay", "");
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// Waits until a job has written a whole line to `name`, and returns it.
    #[track_caller]
    pub fn line(&self, name: &str) -> String {
        eventually(&format!("{name} is written"), || self.read(name).ends_with('\n'));
        self.read(name).trim().into()
    }

    pub fn finish_jobs(&self) {
        fs::remove_file(self.path("stay")).unwrap();
    }

    /// `program`, with `redlatch` on its path and the backend in its environment.
    pub fn command(&self, program: &str) -> Command {
        let bin = Path::new(env!("CARGO_BIN_EXE_redlatch")).parent().unwrap();
        let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.env_clear().env("PATH", path).env("HOME", self.dir.path());
        command.env("REDLATCH_URL", &self.url).current_dir(&self.dir).stdin(Stdio::null());
        // Tests that were started with `nohup` or `&` would pass their ignored signals on.
        // SAFETY: `signal` is async-signal-safe, and the default action runs no code.
        unsafe {
            command.pre_exec(|| {
                Signal::iterator().for_each(|each| _ = signal(each, SigHandler::SigDfl));
                Ok(())
            })
        };
        command
    }

    pub fn start(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Running {
        Running::new(self.command("redlatch").args(args))
    }

    /// Runs `redlatch` with the words of `line`.
    #[track_caller]
    pub fn redlatch(&self, line: &str) -> Finished {
        self.start(line.split_whitespace()).wait()
    }

    /// Starts `redlatch run OPTIONS -- sh -c SCRIPT`.
    pub fn job(&self, options: &str, script: &str) -> Running {
        let options = options.split_whitespace();
        self.start(["run"].into_iter().chain(options).chain(["--", "sh", "-c", script]))
    }

    /// Starts a job that stays, and waits until it runs.
    #[track_caller]
    pub fn hold(&self, options: &str) -> Running {
        let holder = self.job(options, &format!("echo > holding; {STAY}"));
        self.line("holding");
        fs::remove_file(self.path("holding")).unwrap();
        holder
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> Finished {
        Running::new(self.command("sh").args(["-c", script])).wait()
    }

    #[track_caller]
    pub fn status(&self, name: &str) -> Value {
        self.redlatch(&format!("status {name} --json")).json()
    }

    #[track_caller]
    pub fn is_free(&self, name: &str) -> bool {
        self.status(name)["held"] == false
    }

    #[track_caller]
    pub fn await_waiters(&self, name: &str, count: usize) {
        eventually("the waiters have queued", || self.status(name)["waiters"] == count);
    }
}

/// A process in a group of its own, which is killed if the test fails.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn new(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let open = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        command.process_group(0).stdout(open(&stdout)).stderr(open(&stderr));
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    #[track_caller]
    pub fn wait(mut self) -> Finished {
        eventually("the command ends", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        let code = status.code().unwrap_or_else(|| -status.signal().unwrap());
        Finished { code, stdout: fs::read_to_string(&self.stdout).unwrap(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    /// The exit status, or the negated signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:?}");
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert!(self.stderr.contains(part), "{part:?} is not in {self:?}");
        self
    }

    /// The standard output of a command that succeeded and had no complaint.
    #[track_caller]
    pub fn output(self) -> String {
        assert_eq!((self.code, &*self.stderr), (0, ""), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.output()).unwrap()
    }
}

pub fn ps(args: &[&str]) -> String {
    String::from_utf8(Command::new("ps").args(args).output().unwrap().stdout).unwrap()
}

/// Whether `pid` exists and is not a zombie.
pub fn is_alive(pid: &str) -> bool {
    ps(&["-o", "stat=", "-p", pid]).trim().chars().next().is_some_and(|state| state != 'Z')
}
