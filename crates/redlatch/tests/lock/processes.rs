//! Holders and waiters that are real processes: killed, frozen, or with a wall clock that jumps.

use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use redlatch_testkit::eventually;

use crate::stage::{SECOND, Stage, config, runtime};

/// What the child processes run: `TASKS` acquires of "x", held until standard input closes.
#[test]
#[ignore = "the other tests run this in a child process"]
fn child() {
    let [url, tasks] = ["URL", "TASKS"].map(|name| std::env::var(name).unwrap());
    runtime().block_on(async {
        let client = redlatch::Client::connect(config(&url)).await.unwrap();
        let acquire = |_| tokio::spawn(client.lock("x").ttl(2 * SECOND).acquire());
        let mut tasks: Vec<_> = (0..tasks.parse().unwrap()).map(acquire).collect();
        tokio::task::spawn_blocking(|| std::io::stdin().read(&mut [0])).await.unwrap().unwrap();
        tasks.remove(0).await.unwrap().unwrap().release().await.unwrap();
    });
}

struct Process(Child);

impl Process {
    fn start(stage: &Stage, tasks: u32, mut command: Command) -> Self {
        command
            .args(["--ignored", "--exact", "processes::child"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null());
        Self(
            command.env("URL", stage.server.url()).env("TASKS", tasks.to_string()).spawn().unwrap(),
        )
    }

    fn plain(stage: &Stage, tasks: u32) -> Self {
        Self::start(stage, tasks, Command::new(std::env::current_exe().unwrap()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn killed_waiters_are_skipped_by_the_release_itself() {
    let stage = Stage::new();
    let holder = stage.direct.lock("x").acquire().unwrap();
    let process = Process::plain(&stage, 100);
    eventually("they wait", || stage.waiters() == 100);
    let live = stage.enqueue(stage.client.lock("x").label("live"));
    drop(process);
    eventually("the server sees it go", || {
        stage
            .server
            .query::<Vec<String>>(&["PUBSUB", "CHANNELS", "redlatch:????????????????"])
            .len()
            == 1
    });
    holder.release().unwrap();
    assert_eq!(stage.direct.status("x").unwrap().holders[0].label, b"live");
    live.join().unwrap().release().unwrap();
}

#[test]
fn a_frozen_process_with_hundreds_of_waiters_delays_the_rest_once() {
    let stage = Stage::new();
    let holder = stage.direct.lock("x").acquire().unwrap();
    let process = Process::plain(&stage, 600);
    eventually("they wait", || stage.waiters() == 600);
    // At a second for each of them, this wait would run out.
    let live = stage.enqueue(stage.client.lock("x").wait(20 * SECOND));
    kill(Pid::from_raw(process.0.id().cast_signed()), Signal::SIGSTOP).unwrap();
    holder.release().unwrap();
    live.join().unwrap().release().unwrap();
    assert!(stage.direct.lock("x").try_acquire().unwrap().is_some());
}

#[test]
fn a_waiter_takes_over_from_a_killed_holder_once_its_lease_has_run_out() {
    let stage = Stage::new();
    let process = Process::plain(&stage, 1);
    eventually("it holds", || stage.value().is_some());
    let waiter = stage.enqueue(stage.client.lock("x"));
    drop(process);
    let expires = Instant::now() + stage.time_left();
    let guard = waiter.join().unwrap();
    assert!(Instant::now() >= expires && stage.is_held_by(&guard));
}

#[test]
fn a_wall_clock_that_is_wrong_and_jumps_has_no_effect() {
    let stage = Stage::new();
    let offset = stage.server.dir().join("offset");
    std::fs::write(&offset, "-400d").unwrap();
    // `env` takes away the fixed offset that faketime sets, so that the file counts.
    let mut command = Command::new("faketime");
    command.args(["-m", "--exclude-monotonic", "now", "env", "-u", "FAKETIME"]);
    command.arg(std::env::current_exe().unwrap());
    command.env("FAKETIME_TIMESTAMP_FILE", &offset).env("FAKETIME_NO_CACHE", "1");
    let before = stage.direct.lock("x").run(|lease| lease.fence()).unwrap();
    let mut process = Process::start(&stage, 1, command);
    eventually("it holds", || stage.value().is_some());
    let fence = stage.direct.status("x").unwrap().holders[0].fence;

    for jump in ["+400d", "-800d"] {
        std::fs::write(&offset, jump).unwrap();
        assert!(stage.direct.lock("x").wait(5 * SECOND / 2).acquire().is_err());
    }
    drop(process.0.stdin.take());
    assert!(process.0.wait().unwrap().success());
    assert!(before < fence && fence < stage.direct.lock("x").acquire().unwrap().fence());
}
