//! `top`, as a terminal shows it.

use redlatch_testkit::eventually;

use crate::support::{Site, served};

/// A tmux server of the test's own, with one shell.
struct Window<'a>(&'a Site);

impl Window<'_> {
    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        let output = tmux.args(["-u", "-f", "/dev/null", "-S", "tmux"]).args(args).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    }

    fn types(&self, keys: &[&str]) -> &Self {
        self.tmux(&[&["send-keys"], keys].concat());
        self
    }

    #[track_caller]
    fn shows(&self, present: &[&str], absent: &[&str]) -> &Self {
        eventually(&format!("it shows {present:?} without {absent:?}"), || {
            let screen = self.tmux(&["capture-pane", "-p"]);
            present.iter().all(|it| screen.contains(it))
                && !absent.iter().any(|it| screen.contains(it))
        });
        self
    }
}

impl Drop for Window<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The terminal shows:\n{}", self.tmux(&["capture-pane", "-p"]));
        }
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn top_follows_the_locks_filters_them_and_gives_the_terminal_back() {
    let (server, site) = served();
    site.start(["acquire", "--ttl", "1h", "--label", "\x1b[2Jnightly", "backup"]).wait().output();
    let window = Window(&site);
    window.tmux(&["new-session", "-d", "-x", "120", "-y", "16", "sh"]);
    window.types(&["redlatch top --every 200ms; echo ended $?; stty -a", "Enter"]);
    window.shows(&["Locks: 1", "backup", r"(\u{1b}[2Jnightly)", "primary", "%"], &[]);

    site.redlatch("acquire --ttl 1h report").output();
    let _waiter = site.job("report", "true");
    window.shows(&["Locks: 2   Waiters: 1", "1-2 of 2"], &[]);
    window.types(&["/", "NIGHT", "Enter"]).shows(&["backup", "1-1 of 1"], &["report"]);
    window.types(&["Escape"]).shows(&["backup", "report"], &[]);
    window.tmux(&["resize-window", "-x", "1", "-y", "1"]);
    window.tmux(&["resize-window", "-x", "120", "-y", "30"]);

    server.kill();
    window.shows(&["down", "unavailable"], &["backup"]);
    window.types(&["q"]).shows(&["ended 0", " icanon"], &["WAITERS"]);
}

#[test]
fn piped_it_prints_one_reading_and_with_no_server_it_fails() {
    let (server, site) = served();
    let _holders = [site.hold("backup"), site.hold("report")];
    let text = site.redlatch("top b*").output();
    assert!(
        text.contains("backup") && !text.contains("report") && !text.contains('\x1b'),
        "{text}"
    );
    server.kill();
    site.redlatch("top").exits(69);
}
