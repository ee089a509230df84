//! A child process that never outlives the test, even one that is killed.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub(crate) struct Process {
    pub child: Child,
    /// Reads a pipe that closes when this process dies, then cleans up. A parent-death signal would
    /// come as soon as the spawning thread ended.
    reaper: Child,
}

impl Process {
    pub fn spawn(command: &mut Command, dir: &Path) -> io::Result<Self> {
        let child = command.spawn()?;
        let reaper = Command::new("sh")
            .args(["-c", r#"read -r _; kill -KILL "$0"; rm -rf "$1""#])
            .arg(child.id().to_string())
            .arg(dir)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { child, reaper })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The reaper goes first, so that it never signals a pid that has been reused.
        for process in [&mut self.reaper, &mut self.child] {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
