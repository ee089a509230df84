//! Receives signals, and takes their default action on request.
//!
//! A signal that was ignored when this process started stays ignored, for the job too, as `nohup`
//! and a script's `&` expect.

use std::io;
use std::mem::MaybeUninit;
use std::task::Poll;

use nix::libc;
use nix::sys::signal::{
    SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, kill, sigaction,
};
use nix::unistd::Pid;
use tokio::signal::unix::{self, SignalKind};

use crate::exit::{Exit, Outcome};

/// How `kill` names the caller's process group.
pub const OUR_GROUP: Pid = Pid::from_raw(0);

const ENDING: [Signal; 4] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];

pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    /// Catches the signals that ask a program to end.
    pub fn ending() -> io::Result<Self> {
        let mut signals = Self(Vec::new());
        signals.catch(&ENDING)?;
        Ok(signals)
    }

    /// Runs `work`, and drops it if a signal comes first, so that it can clean up before the exit.
    pub async fn unless_ended<T>(&mut self, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        tokio::select! {
            biased;
            signal = self.next() => Err(Exit::Signal(signal)),
            outcome = work => outcome,
        }
    }

    /// Catches those of `signals` that are not ignored.
    pub fn catch(&mut self, signals: &[Signal]) -> io::Result<()> {
        for &signal in signals.iter().filter(|&&signal| !is_ignored(signal)) {
            self.0.push((signal, listen(signal)?));
        }
        Ok(())
    }

    /// The next signal; of several, the one that was caught first.
    pub async fn next(&mut self) -> Signal {
        std::future::poll_fn(|context| {
            let mut listeners = self.0.iter_mut();
            let ready = listeners.find_map(|(signal, listener)| {
                listener.poll_recv(context).is_ready().then_some(*signal)
            });
            ready.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

pub fn listen(signal: Signal) -> io::Result<unix::Signal> {
    unix::signal(SignalKind::from_raw(signal as i32))
}

fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, this only fills in the old one, and all zeroes is valid too.
    unsafe {
        libc::sigaction(signal as i32, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Sends `signal` to `target`, which is or includes this process, and takes it as if it had never
/// been caught. For a signal that stops, it returns when this process goes on.
pub fn take_default(signal: Signal, target: Pid) {
    send_with(SigHandler::SigDfl, signal, target);
}

/// Sends `signal` to the rest of our process group.
pub fn send_to_neighbours(signal: Signal) {
    send_with(SigHandler::SigIgn, signal, OUR_GROUP);
}

fn send_with(handler: SigHandler, signal: Signal, target: Pid) {
    let action = SigAction::new(handler, SaFlags::empty(), SigSet::empty());
    // SAFETY: neither caller's action runs code, and what is put back is what was there.
    unsafe {
        if let Ok(usual) = sigaction(signal, &action) {
            let _ = kill(target, signal);
            let _ = sigaction(signal, &usual);
        }
    }
}

/// Runs `action`, which may use the terminal even from the background. It is async-signal-safe.
pub fn without_ttou<T>(action: impl FnOnce() -> T) -> T {
    let mask = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let result = action();
    let _ = mask.map(|mask| mask.thread_set_mask());
    result
}
