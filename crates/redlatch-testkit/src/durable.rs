//! A server that is set up as the manual asks for sales and ledgers, and its return from a crash.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::Server;
use crate::server::program;

/// Starts a server that flushes before it answers, and will not load a torn write.
pub fn start() -> Server {
    Server::builder().config("appendonly yes\nappendfsync always\naof-load-truncated no").start()
}

/// The file that the server appends to. Redis 6.2 has no other.
pub fn log(server: &Server) -> PathBuf {
    let parts = server.dir().join("appendonlydir").read_dir().into_iter().flatten().flatten();
    let parts = parts.map(|it| it.path()).filter(|it| it.to_string_lossy().ends_with(".incr.aof"));
    let newest = parts.max_by_key(|it| (it.as_os_str().len(), it.clone()));
    newest.unwrap_or_else(|| server.dir().join("appendonly.aof"))
}

/// Kills the server, cuts a torn write off its file, and starts it again.
pub fn crash(server: &Server) {
    server.kill();
    // The checker is the server's own program under another name.
    let mut check = Command::new(program());
    check.arg0("redis-check-aof").arg("--fix").arg(log(server));
    let mut check = check.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("a checker");
    // It asks only if there is something to cut, and may have ended already.
    let _ = check.stdin.take().expect("a pipe").write_all(b"y\n");
    let checked = check.wait_with_output().expect("the checker ends");
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stdout));
    server.restart();
}
