//! Job control: makes the job's process group and ours stop, go on and take signals as one.

use std::time::Duration;

use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::killpg;
use nix::unistd::{Pid, getpgrp, getpid};

use super::signals::{OUR_GROUP, listen, send_to_neighbours, take_default};
use super::terminal::Terminal;

/// What is caught while the job runs, besides the signals that end a program.
pub const CAUGHT: [Signal; 7] = [SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU];

/// Time for a signal that has been sent to take effect.
const SETTLE: Duration = Duration::from_millis(20);

pub struct Control {
    job: Pid,
    terminal: Terminal,
    /// We were told to stop, and will when the job does.
    stopping: bool,
    /// What stopped the job, if it was left stopped.
    paused_by: Option<Signal>,
}

impl Control {
    pub fn new(job: Pid, terminal: Terminal) -> Self {
        Self { job, terminal, stopping: false, paused_by: None }
    }

    /// Acts on a signal that this process got.
    pub fn received(&mut self, signal: Signal) {
        match signal {
            // A neighbour in our pipeline, such as a pager, wants the terminal.
            SIGTTIN | SIGTTOU if self.terminal.belongs_to(self.job) || self.terminal.is_ours() => {
                self.terminal.job_wants_it = false;
                self.terminal.reclaim(Some(self.job));
                let _ = killpg(getpgrp(), SIGCONT);
            }
            SIGTSTP | SIGTTIN | SIGTTOU => {
                self.stopping = true;
                self.send(SIGTSTP);
            }
            _ => {
                self.send(signal);
                if matches!(signal, SIGTERM | SIGHUP) {
                    self.send(SIGCONT);
                }
            }
        }
    }

    /// Acts on the job's leader being stopped, if it is. `news` is a signal that has just stopped it.
    pub async fn attend(&mut self, news: Option<Signal>) {
        let Some(signal) = news.or(self.paused_by) else { return };
        self.paused_by = None;
        let has_terminal = self.terminal.belongs_to(self.job);
        // Some programs, such as top, catch SIGTTOU and stop themselves with SIGSTOP.
        let for_terminal =
            matches!(signal, SIGTTIN | SIGTTOU) || (signal == SIGSTOP && self.terminal.is_ours());
        self.terminal.job_wants_it |= for_terminal;
        if std::mem::take(&mut self.stopping) {
            self.suspend(SIGTSTP, getpid());
        } else if for_terminal {
            let in_background = !has_terminal && !self.terminal.is_ours();
            if in_background && !self.wait_for_shell(signal).await {
                // No shell is left to bring us to the foreground. The kernel would do the same.
                self.send(SIGHUP);
            }
            // Such a program further down the job must have stopped before it can be continued.
            tokio::time::sleep(SETTLE).await;
        } else if has_terminal {
            self.suspend(SIGTSTP, OUR_GROUP);
        } else {
            // Someone paused the job alone, and it is theirs to continue.
            self.paused_by = Some(signal);
            return;
        }
        self.terminal.offer(self.job);
        self.send(SIGCONT);
    }

    fn suspend(&self, signal: Signal, target: Pid) {
        self.terminal.reclaim(Some(self.job));
        take_default(signal, target);
    }

    /// Stops our group until a shell continues it. Returns false if it is orphaned, and so cannot stop.
    async fn wait_for_shell(&self, signal: Signal) -> bool {
        let Ok(mut continued) = listen(SIGCONT) else { return true };
        self.suspend(signal, OUR_GROUP);
        tokio::time::timeout(Duration::from_secs(1), continued.recv()).await.is_ok()
    }

    /// Passes on what the terminal sent to the job alone. Once the job's leader has exited, the
    /// witness leaves too, so that the group can be seen to be empty.
    pub fn relay(&mut self, leader_exited: bool) {
        let Some(witness) = &mut self.terminal.witness else { return };
        if leader_exited {
            witness.0.close();
        }
        while let Some(signal) = witness.heard() {
            send_to_neighbours(signal);
        }
    }

    /// Notes that the child `pid` has been reaped.
    pub fn reaped(&mut self, pid: Pid) {
        self.terminal.witness.as_mut().map(|witness| witness.0.reaped(pid));
    }

    /// Takes the terminal back, and returns whether we are in the foreground.
    pub fn finish(self) -> bool {
        self.terminal.reclaim(Some(self.job));
        self.terminal.is_ours()
    }

    fn send(&self, signal: Signal) {
        let _ = killpg(self.job, signal);
    }
}
