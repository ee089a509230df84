//! Puts one question to several servers, and makes one answer of theirs.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};

use crate::backend::{Failure, Fate};
use crate::config::Address;

/// Runs `questions` together, and returns their answers once `needed` of them `count`.
///
/// With `linger`, the rest get as long again, and 20 ms at least, in case one of them objects.
pub(super) async fn gather<T>(
    questions: Vec<impl Future<Output = T>>,
    needed: usize,
    counts: impl Fn(&T) -> bool,
    linger: bool,
) -> Vec<T> {
    let began = Instant::now();
    let (mut pending, mut answers) = (FuturesUnordered::from_iter(questions), Vec::new());
    while answers.iter().filter(|answer| counts(answer)).count() < needed {
        let Some(answer) = pending.next().await else { return answers };
        answers.push(answer);
    }
    if linger {
        let until = Instant::now() + began.elapsed().max(Duration::from_millis(20));
        while let Ok(Some(answer)) = timeout_at(until, pending.next()).await {
            answers.push(answer);
        }
    }
    answers
}

/// One informant's word on whether a node is still the primary.
#[derive(PartialEq, Eq)]
pub(super) enum Opinion {
    For,
    /// It did not answer, or cannot reach the node itself.
    Abstain,
    /// It knows of a failover, which the others may not have heard of yet.
    Veto,
}

/// Whether a majority of `electorate` is for the node, and no one vetoes.
pub(super) async fn poll(
    votes: Vec<impl Future<Output = Opinion>>,
    electorate: usize,
    voters: &str,
) -> Result<(), String> {
    let needed = electorate / 2 + 1;
    let votes = gather(votes, needed, |vote| *vote != Opinion::Abstain, true).await;
    let count = votes.iter().filter(|vote| **vote == Opinion::For).count();
    if votes.contains(&Opinion::Veto) {
        Err(format!("the {voters} report a failover"))
    } else if count < needed {
        Err(format!("only {count} of {electorate} {voters} vouch for this primary"))
    } else {
        Ok(())
    }
}

/// The failures of several servers as one, which is a refusal if any of them is and none is busy.
pub(super) fn summary(what: &str, failures: &[(&Address, Failure)]) -> Failure {
    let each: Vec<_> = failures.iter().map(|(at, it)| format!("{at}: {}", it.reason)).collect();
    let reason = format!("{what} ({})", each.join("; "));
    let coded = |fate| failures.iter().map(|(_, it)| it).find(|it| it.fate == fate);
    match coded(Fate::NotRun).filter(|it| !it.code.is_empty()).or(coded(Fate::Refused)) {
        Some(failure) => Failure::coded(failure.fate, &failure.code, reason),
        None => Failure::new(Fate::NotRun, reason),
    }
}
