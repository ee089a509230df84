//! Checks that need a client: locks that never expire, and the embedded engine.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::{Finding, Level};
use crate::error::{Result, printable};
use crate::inspect::Survey;
use crate::{Client, Config, State};

/// How long the search for locks may go on.
const SEARCH: Duration = Duration::from_secs(10);
const KEYS_A_LOOK: u32 = 100_000;

pub(super) fn survey(config: &Config, foreign: Option<&[u8]>) -> Result<Vec<Survey>> {
    let survey = |pattern| Survey::new(config.clone(), pattern, KEYS_A_LOOK);
    let foreign = foreign.map(|pattern| survey(pattern).map(|it| it.with_foreign(true)));
    [survey(b"*")].into_iter().chain(foreign).collect()
}

pub(super) async fn expiry(surveys: Vec<Survey>) -> Finding {
    let (mut endless, mut gap) = (BTreeSet::new(), None);
    for mut survey in surveys {
        let started = Instant::now();
        loop {
            let locks = survey.look().await;
            let found = locks.held.into_iter().filter(|lock| lock.remaining.is_none());
            let found = found.filter(|lock| lock.state != State::Free);
            endless.extend(found.map(|lock| (lock.state == State::Foreign, lock.name)));
            if let Some(problem) = locks.problem {
                gap = Some(problem.to_string());
            } else if started.elapsed() > SEARCH && !survey.has_been_round() {
                gap = Some(format!("there are more keys than can be scanned in {SEARCH:?}"));
            } else if !survey.has_been_round() {
                continue;
            }
            break;
        }
    }
    let Some((is_foreign, name)) = endless.first() else {
        return gap.map_or(Finding::ok("expiry", "every lock has one"), |gap| {
            let risk = "A lock with no expiry may have been missed.";
            Finding::ok("expiry", gap).but(Level::Unknown, risk, "redlatch list")
        });
    };
    let names: Vec<_> = endless.iter().take(5).map(|(_, name)| printable(name)).collect();
    let seen = format!("{} with no expiry: \"{}\"", endless.len(), names.join("\", \""));
    let value = if *is_foreign { " --value VALUE" } else { "" };
    Finding::ok("expiry", seen).fails(
        "If its holder has died, such a lock is never free again.",
        format!("redlatch break{value} -- {}", shell_word(name)),
    )
}

/// `name` as bash and zsh read it back.
fn shell_word(name: &[u8]) -> String {
    match name.iter().all(|byte| byte.is_ascii_alphanumeric() || b":_-./".contains(byte)) {
        true => printable(name),
        false => format!("$'{}'", name.escape_ascii()),
    }
}

pub(super) async fn embedded(config: &Config, surveys: Vec<Survey>) -> Vec<Finding> {
    let Some(path) = crate::internal::local_path(config) else {
        let finding = Finding::ok("store", "memory: belongs to one client");
        return vec![finding.warns("Its locks exclude no other process.", "use local:PATH")];
    };
    // Connecting would create it.
    if !path.metadata().is_ok_and(|file| file.len() > 0) {
        let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(".".as_ref());
        return vec![match nix::unistd::access(dir, nix::unistd::AccessFlags::W_OK) {
            Ok(()) => Finding::ok("store", "the file will be made when it is first used"),
            Err(error) => Finding::ok("store", format!("its directory cannot be written: {error}"))
                .fails(
                    "No client can take a lock.",
                    format!("mkdir -p -- {}", shell_word(dir.as_os_str().as_encoded_bytes())),
                ),
        }];
    }
    match Client::connect(config.clone()).await {
        Ok(_) => vec![super::client(None), expiry(surveys).await],
        Err(error) => vec![super::client(Some(error))],
    }
}
