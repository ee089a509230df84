//! Replica confirmation: WAIT after the scripts, and the appeal when too few replicas answer.

use std::time::Duration;

use redis::{Cmd, Value};
use tokio::time::Instant;

use super::exchange::{Exchange, count};
use super::session::Session;
use super::shared::Attempt;
use crate::backend::{Failure, Fate};

/// What follows the scripts of one pipeline.
#[derive(Default)]
pub(super) struct Plan {
    pub reads_replicas: bool,
    pub waits_for: u32,
    pub confirms: bool,
}

impl Exchange<'_> {
    pub(super) fn plan(&self, session: &Session) -> Result<Plan, Failure> {
        let plan = match self.node.common.config.replicas {
            Some(count) if self.request.confirm => {
                Plan { reads_replicas: false, waits_for: count, confirms: count > 0 }
            }
            None if self.request.confirm => {
                let replicas = self.node.replicas.lock();
                let blind = session.info.text().is_empty();
                let reads_replicas = !blind && replicas.is_stale();
                let waits_for = if blind { replicas.presumed_prompt() } else { replicas.prompt() };
                Plan { reads_replicas, waits_for, confirms: reads_replicas || replicas.known() > 0 }
            }
            _ => Plan::default(),
        };
        match &session.no_wait {
            Some(failure) if plan.waits_for > 0 => {
                let reason = "it has replicas but forbids WAIT; give the ACL user +wait, or accept \
                    unconfirmed writes with replicas=0";
                Err(Failure::coded(Fate::Refused, &failure.code, reason))
            }
            _ => Ok(plan),
        }
    }

    /// It blocks the connection, so it leaves time for the calls behind it, and for an appeal.
    pub(super) fn wait(&self, replicas: u32) -> Cmd {
        let share = if self.node.common.config.replicas.is_some() { 2 } else { 4 };
        let limit = self.request.patience.min(self.deadline - Instant::now()) / share;
        redis::cmd("WAIT").arg(replicas).arg(limit.as_millis().max(1) as u64).take()
    }

    /// Whether the writes sent at `began` count, given the answer to a WAIT for `asked` replicas.
    pub(super) async fn confirm(
        &self,
        session: &Session,
        mut asked: u32,
        waited: Option<Value>,
        began: Instant,
    ) -> Result<(), String> {
        let counted = |reply| count(reply).inspect_err(|_| session.retire());
        let mut have = waited.map_or(Ok(0), counted)?;
        if let Some(wanted) = self.node.common.config.replicas {
            if have >= wanted {
                return Ok(());
            }
            // The address may lead to a new primary by now.
            session.retire();
            return Err(format!("only {have} of {wanted} replicas confirmed the write"));
        }

        let prompt = self.node.replicas.lock().prompt();
        if have >= asked && prompt > have {
            // The INFO in this very pipeline showed a new replica.
            let reply = session.ask(self.wait(prompt), self.deadline).await;
            (asked, have) = (prompt, counted(reply.map_err(|it| it.reason.into_string())?)?);
        }
        let known = {
            let mut replicas = self.node.replicas.lock();
            if have < asked {
                replicas.fell_short(have);
            }
            replicas.known()
        };
        if have >= known {
            return Ok(());
        }
        self.appeal(session, began).await.map_err(|why| {
            format!("only {have} of {known} replicas confirmed the write, and {why}")
        })
    }

    /// A verdict also serves writes sent a hundredth of the grace period after it was asked for,
    /// which bounds the rate of appeals. A promoted server's grace period is longer by that much.
    async fn appeal(&self, session: &Session, began: Instant) -> Result<(), String> {
        let grace = self.node.common.config.grace;
        let reach = if grace.is_zero() { Duration::from_millis(100) } else { grace / 100 };
        // A verdict from before this session may have been on another process at this address.
        let serves = |it: &Attempt<_>| it.began + reach >= began && it.began >= session.opened;
        let vouch = || self.around.vouch(self.node, session, self.deadline);
        let verdict = self.node.verdict.run(self.deadline, serves, vouch).await;
        verdict.unwrap_or_else(|| Err("nobody vouched for this primary in time".into()))
    }
}
