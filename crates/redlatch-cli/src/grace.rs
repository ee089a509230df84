//! Waiting as the command does it: a grace period is sat out, and is no part of the wait.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use redlatch::{Client, Error, Lock};
use tokio::sync::mpsc;

use crate::output::say;

/// Takes `lock` within `wait`, not counting the time that the server spends in a grace period.
pub async fn past_grace<G>(
    client: &Client,
    lock: Lock<G>,
    mut wait: Option<Duration>,
    acquire: impl AsyncFn(Lock<G>) -> redlatch::Result<G>,
) -> redlatch::Result<G> {
    let (report, mut reasons) = mpsc::unbounded_channel();
    let lock = lock.on_wait(move |reason| drop(report.send(reason.clone())));
    let mut has_told_of_grace = false;
    let mut tell = |reason: &Error| match reason {
        Error::Busy { .. } if std::io::stderr().is_terminal() => {
            say(format_args!("waiting: {reason}"));
        }
        Error::Recovering { .. } if !std::mem::replace(&mut has_told_of_grace, true) => {
            say(format_args!("waiting: {reason}"));
        }
        _ => {}
    };
    loop {
        let started = Instant::now();
        let lock = lock.clone();
        let mut attempt = Box::pin(acquire(match wait {
            Some(wait) => lock.wait(wait),
            None => lock,
        }));
        let recovering = loop {
            tokio::select! {
                biased;
                Some(reason) = reasons.recv() => match reason {
                    // With no deadline to put off, the library's own wait is the right one.
                    Error::Recovering { .. } if wait.is_some() => break reason,
                    _ => tell(&reason),
                },
                result = &mut attempt => match result {
                    Err(reason @ Error::Recovering { .. }) => break reason,
                    result => return result,
                },
            }
        };
        drop(attempt);
        wait = wait.map(|wait| wait.saturating_sub(started.elapsed()));
        tell(&recovering);
        // The pause keeps this from spinning where `ready` dates the period earlier than a grant does.
        tokio::time::sleep(Duration::from_millis(50)).await;
        client.ready().await?;
    }
}
