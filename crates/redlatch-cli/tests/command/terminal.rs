//! Jobs under an interactive shell on a real terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::sync::{Arc, Mutex};

use nix::errno::Errno;
use redlatch_testkit::{Server, eventually};

use crate::support::{STAY, Site, is_alive, ps, served};

const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";

/// Asks for a line, and answers it.
const ASK: &str = "echo $$ > job; echo asking; read -r line; echo \"got-$line\"";

struct Console {
    shell: Child,
    keyboard: File,
    screen: Arc<Mutex<String>>,
    site: Site,
    _server: Server,
}

impl Console {
    fn open() -> Self {
        let (server, site) = served();
        site.write("ask", ASK);
        site.write("idle", format!("echo $$ > job; echo idling; {STAY}"));
        let pty = nix::pty::openpty(None, None).unwrap();
        // The copies are closed on exec, so the shell does not hold its own terminal open.
        let [master, slave] = [pty.master, pty.slave].map(|fd| File::from(fd.try_clone().unwrap()));
        let mut shell = site.command("bash");
        shell.args(["--norc", "--noediting", "-i"]).env("PS1", "[$?]> ").stdin(slave);
        // SAFETY: login_tty makes only async-signal-safe calls.
        unsafe { shell.pre_exec(|| Ok(Errno::result(nix::libc::login_tty(0)).map(drop)?)) };
        let shell = shell.spawn().unwrap();

        let screen = Arc::<Mutex<String>>::default();
        let (mut output, shown) = (master.try_clone().unwrap(), Arc::clone(&screen));
        std::thread::spawn(move || {
            let mut chunk = [0; 1024];
            while let Ok(length @ 1..) = output.read(&mut chunk) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&chunk[..length]));
            }
        });
        let console = Self { shell, keyboard: master, screen, site, _server: server };
        console.shows("]> ");
        console
    }

    fn types(&self, keys: &str) -> &Self {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for `text`, and forgets all up to its end.
    #[track_caller]
    fn shows(&self, text: &str) -> &Self {
        eventually(&format!("the terminal shows {text:?}"), || {
            let mut screen = self.screen.lock().unwrap();
            screen.find(text).map(|start| drop(screen.drain(..start + text.len()))).is_some()
        });
        self
    }

    /// Waits until `ps` gives the job this state: `+` for the foreground, `T` for stopped.
    #[track_caller]
    fn job_is(&self, state: char, so: bool) -> &Self {
        let job = self.site.line("job");
        eventually("the job's state changes", || {
            ps(&["-o", "stat=", "-p", &job]).contains(state) == so
        });
        self
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The terminal shows: {}", self.screen.lock().unwrap());
        }
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

/// The ways to start `job`: alone, in pipelines, from a script, and nested.
fn settings(job: &str) -> [String; 4] {
    let run = format!("redlatch run a -- {job}");
    let script = format!("bash -c '{run}; exit $?'");
    [format!("{run} | cat"), script, format!("redlatch run b -- {run}"), run]
        .map(|line| line + "\n")
}

#[test]
fn the_job_reads_the_terminal() {
    let console = Console::open();
    for line in settings("sh ask") {
        console.types(&line).shows("asking").types("one\n").shows("got-one").shows("[0]> ");
    }
}

#[test]
fn a_job_that_stops_itself_for_want_of_the_terminal_gets_it() {
    let console = Console::open();
    let wait_for_it = "until ps -o stat= -p $$ | grep -q +; do kill -STOP $$; done";
    console.site.write("polite", format!("{wait_for_it}; {ASK}"));
    for line in settings("sh polite") {
        console.types(&line).shows("asking").types("one\n").shows("got-one").shows("[0]> ");
    }
}

#[test]
fn outside_a_pipeline_the_job_is_in_the_foreground_from_the_start() {
    let console = Console::open();
    for line in settings("sh idle").iter().filter(|line| !line.contains('|')) {
        console.types(line).shows("idling").job_is('+', true).types(CTRL_C).shows("[130]> ");
    }
}

#[test]
fn ctrl_c_reaches_the_script_and_a_job_that_catches_it_once_each() {
    let console = Console::open();
    console.site.write("job.sh", "trap 'echo job >> heard; echo caught' INT; . ./idle; exit 0");
    console.site.write("script", "trap 'echo script >> heard' INT; redlatch run a -- sh job.sh");
    console.types("sh script\n").shows("idling").types(CTRL_C).shows("caught");
    console.site.finish_jobs();
    console.shows("[0]> ");
    assert_eq!(console.site.read("heard"), "job\nscript\n");
}

#[test]
fn a_script_has_the_terminal_back_after_its_job() {
    let console = Console::open();
    console.types("sh -c 'redlatch run a -- sh ask; redlatch run a -- absent; sh ask'\n");
    console.shows("asking").types("one\n").shows("got-one");
    console.shows("asking").types("two\n").shows("got-two").shows("[0]> ");
}

#[test]
fn a_pager_reads_the_terminal_before_and_after_the_job_does() {
    let console = Console::open();
    console.site.write("job.sh", format!("read -r go < turn; {ASK}; {STAY}"));
    let pager = "sh ask < /dev/tty; echo > turn; head -n 2; sh ask < /dev/tty; rm stay";
    console.types(&format!("mkfifo turn; redlatch run a -- sh job.sh | {{ {pager}; }}\n"));
    console.shows("asking").types("one\n").shows("got-one");
    console.types("two\n").shows("got-two").shows("asking");
    console.types("three\n").shows("got-three").shows("[0]> ");
}

#[test]
fn ctrl_c_ends_the_job_and_releases_the_lock() {
    let console = Console::open();
    for line in settings("sh idle") {
        console.types(&line).shows("idling").types(CTRL_C).shows("[130]> ");
        eventually("the lock is free", || console.site.is_free("a"));
        assert!(!is_alive(&console.site.line("job")));
    }
}

#[test]
fn ctrl_c_ends_a_loop_of_jobs() {
    let console = Console::open();
    let looped = |job| format!("for i in 1 2; do redlatch run a -- sh {job}; touch went-on; done");
    console.types(&format!("{}\n", looped("idle"))).shows("idling").types(CTRL_C).shows("[130]> ");
    console.types(&format!("bash -c '{}'\n", looped("idle"))).shows("idling");
    console.types(CTRL_C).shows("[130]> ");
    console.types(&format!("bash -c '{}'\n", looped("ask"))).shows("asking").job_is('+', true);
    console.types(CTRL_C).shows("[130]> ");
    assert!(!console.site.has("went-on"));
}

#[test]
fn ctrl_z_suspends_the_job_and_fg_resumes_it() {
    let console = Console::open();
    for line in settings("sh ask") {
        console.types(&line).shows("asking").job_is('+', true).job_is('T', false);
        console.types(CTRL_Z).shows("Stopped").shows("]> ").job_is('T', true);
        console.types("fg\n").job_is('+', true).types("one\n").shows("got-one").shows("[0]> ");
    }
}

#[test]
fn ctrl_z_suspends_a_job_that_never_had_the_terminal() {
    let console = Console::open();
    console.site.write("idle", "echo $$ > job; echo idling; exec sleep 60");
    console.types("redlatch run a -- sh idle | cat\n").shows("idling");
    console.types(CTRL_Z).shows("Stopped").job_is('T', true);
    console.types("bg\n").job_is('T', false).job_is('+', false);
    console.types("kill %1\n");
    eventually("the lock is free", || console.site.is_free("a"));
}

#[test]
fn a_background_job_that_reads_waits_for_fg() {
    let console = Console::open();
    console.types("set -b; redlatch run a -- sh ask &\n").shows("Stopped");
    console.types("fg\n").job_is('+', true).types("one\n").shows("got-one").shows("[0]> ");
}

#[test]
fn a_job_suspended_past_its_lease_is_ended() {
    let console = Console::open();
    console.types("redlatch run --ttl 2s a -- sh ask\n").shows("asking");
    console.types(CTRL_Z).shows("Stopped");
    console.site.redlatch("run a -- true").output();
    assert!(!is_alive(&console.site.line("job")));
    console.types("fg\n").shows("[76]> ");
}

#[test]
fn with_no_shell_to_return_to_ctrl_z_does_nothing() {
    let console = Console::open();
    console.types("exec redlatch run a -- sh ask\n").shows("asking");
    console.types(CTRL_Z).types("one\n").shows("got-one");
}

#[test]
fn an_abandoned_job_that_reads_the_terminal_does_not_keep_the_lock() {
    let console = Console::open();
    console.site.write("job.sh", ". ./idle; read -r line < /dev/tty");
    console.types("(redlatch run a -- sh job.sh &)\n").shows("]> ");
    console.site.line("job");
    console.site.finish_jobs();
    eventually("the lock is free", || console.site.is_free("a"));
}

#[test]
fn a_waiter_says_whom_it_waits_for() {
    let console = Console::open();
    let holder = console.site.hold("--label backup a");
    console.types("redlatch run a -- true\n").shows("waiting").shows(&holder.pid().to_string());
    console.types(CTRL_C).shows("[130]> ");
}
