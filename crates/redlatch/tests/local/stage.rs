//! A store's file, and other processes that use it as they are told.

use std::fs::File;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use redlatch::Config;
use redlatch::blocking::Client;
use redlatch_testkit::eventually;

pub const SECOND: Duration = Duration::from_secs(1);

pub struct Stage {
    pub dir: tempfile::TempDir,
    pub file: PathBuf,
}

impl Stage {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { file: dir.path().join("locks.db"), dir }
    }

    /// The timeout is long because a flush can be slow on a loaded machine.
    pub fn config(&self) -> Config {
        Config::local(&self.file).timeout(30 * SECOND)
    }

    pub fn client(&self) -> Client {
        Client::connect(self.config()).unwrap()
    }

    pub fn process(&self) -> Process {
        self.process_after("")
    }

    /// A process that a shell starts after running `prelude`.
    pub fn process_after(&self, prelude: &str) -> Process {
        let mut child = Command::new("sh")
            .args([
                "-c",
                &format!("{prelude}\nexec \"$0\" --ignored --exact stage::child --nocapture"),
            ])
            .arg(std::env::current_exe().unwrap())
            .env("STORE", &self.file)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Process { answers: BufReader::new(child.stderr.take().unwrap()).lines(), child }
    }

    /// A process that has joined the queue for "x".
    pub fn waiter(&self, client: &Client) -> Process {
        let (before, mut process) = (client.status("x").unwrap().waiters, self.process());
        process.tell("acquire 10");
        eventually("it waits", || client.status("x").unwrap().waiters > before);
        process
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Caught {
    InACall,
    BetweenCalls,
}

pub struct Process {
    child: Child,
    answers: Lines<BufReader<ChildStderr>>,
}

impl Process {
    pub fn tell(&mut self, order: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{order}").unwrap();
    }

    pub fn answer(&mut self) -> String {
        self.answers.next().expect("an answer").unwrap()
    }

    pub fn ask(&mut self, order: &str) -> String {
        self.tell(order);
        self.answer()
    }

    #[track_caller]
    pub fn fence(&mut self) -> u64 {
        let answer = self.answer();
        answer.parse().expect(&answer)
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// Stops it again and again until it is caught as wanted.
    pub fn freeze(&self, stage: &Stage, wanted: Caught) {
        let door = File::open(stage.dir.path().join("locks.db-lock")).unwrap();
        eventually("it is caught", || {
            kill(self.pid(), Signal::SIGSTOP).unwrap();
            waitpid(self.pid(), Some(WaitPidFlag::WUNTRACED)).unwrap();
            let (l_type, l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
            let mut probe = libc::flock { l_type, l_whence, l_start: 0, l_len: 0, l_pid: 0 };
            fcntl(&door, FcntlArg::F_GETLK(&mut probe)).unwrap();
            let is_caught = (probe.l_pid != 0) == (wanted == Caught::InACall);
            if !is_caught {
                self.thaw();
            }
            is_caught
        });
    }

    pub fn thaw(&self) {
        kill(self.pid(), Signal::SIGCONT).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Answers each line of input with a line on standard error, which the test harness leaves alone.
#[test]
#[ignore = "the other tests run this in a child process"]
fn child() {
    let file = PathBuf::from(std::env::var_os("STORE").unwrap());
    let connect = || Client::connect(Config::local(&file).timeout(30 * SECOND));
    let (mut client, mut guards) = (None, Vec::new());
    for line in std::io::stdin().lines() {
        let line = line.unwrap();
        let (order, number) = line.split_once(' ').unwrap_or((&line, "0"));
        let number: u32 = number.parse().unwrap();
        let mut obey = || -> redlatch::Result<String> {
            let client = client.get_or_insert_with(connect).clone()?;
            match order {
                "acquire" => {
                    guards.push(client.lock("x").ttl(number * SECOND).acquire()?);
                    return Ok(guards[guards.len() - 1].fence().to_string());
                }
                "release" => guards.pop().unwrap().release()?,
                "check" => guards[0].check()?,
                // Adds to a number in a file, which goes wrong unless the lock excludes.
                "count" => (0..number).try_for_each(|_| {
                    client.lock("x").run(|_| {
                        let counter = file.with_extension("count");
                        let count =
                            std::fs::read_to_string(&counter).map_or(0, |n| n.parse().unwrap());
                        std::fs::write(&counter, (count + 1u32).to_string()).unwrap();
                    })
                })?,
                "fork" => crate::fork::fork_while_holding(&file, client),
                "spin" => loop {
                    client.lock(std::process::id().to_string()).run(|_| ())?;
                },
                "fill" => {
                    for name in 0..number {
                        client
                            .lock(format!("{name:0500}"))
                            .ttl(600 * SECOND)
                            .acquire()?
                            .detach()?;
                    }
                }
                _ => panic!("no such order: {order}"),
            }
            Ok("done".into())
        };
        eprintln!("{}", obey().unwrap_or_else(|error| error.to_string()));
    }
}
