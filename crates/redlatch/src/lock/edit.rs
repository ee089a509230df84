//! Changes a lease by hand: extends it, resumes it from a token, upgrades or downgrades it.
//!
//! What a change takes away is given up locally before it is sent; what it adds counts only once it
//! is confirmed. So an edit with an unknown outcome never leaves the holder believing too much.

use std::sync::Arc;
use std::time::Duration;

use super::acquire::{Patience, denied};
use super::answer::Denial;
use super::deadline::{Ttl, trusted_until};
use super::grant::{Grant, Name, State};
use super::ops::Action;
use super::options::Options;
use super::record::Mode;
use super::redlock;
use super::release::Hold;
use super::renewal;
use super::site::{Proof, Site, Vote};
use super::token::Token;
use super::vigil::Vigil;
use crate::backend::persist;
use crate::client::{Client, Core};
use crate::error::{Error, Loss, Result};
use crate::host::Moment;

async fn attempt(core: &Core, grant: &Arc<Grant>, action: Action, millis: u64) -> Vote {
    let turn = {
        let mut state = grant.state.lock();
        state.edit_turn += 1;
        state.longest_millis = state.longest_millis.max(millis);
        state.edit_turn
    };
    let step = |site: Arc<Site>| {
        let grant = grant.clone();
        async move { site.edit(&grant, turn, action, millis).await }
    };
    core.lane.vote(action == Action::Upgrade, step).await
}

/// Sends an edit of a valid lease, taking the lease back first if the server forgot it.
async fn send(core: &Core, grant: &Arc<Grant>, action: Action, millis: u64) -> Result<Proof> {
    let until = (Moment::now() + core.config.timeout).min(grant.state.lock().deadline.end());
    let vote = persist(until, || async {
        let vote = attempt(core, grant, action, millis).await?;
        let is_gone = vote.as_ref().is_err_and(|refusal| matches!(refusal.denial, Denial::Gone));
        if is_gone && grant.check().is_ok() && renewal::restore(&core.lane, grant).await?.is_ok() {
            return attempt(core, grant, action, millis).await;
        }
        Ok(vote)
    });
    let vote = vote.await;
    grant.check().map_err(|reason| grant.lost(reason))?;
    vote.map_err(|failure| core.lane.error(failure))?.map_err(|refusal| {
        if matches!(refusal.denial, Denial::Gone) {
            let _ = grant.stop(Loss::Removed);
            core.keeper.schedule.advance(grant, Moment::now());
        }
        denied(core, grant, &refusal.denial)
    })
}

/// Changes a valid lease's state, and tells the keeper and whoever awaits its loss.
fn change(core: &Core, grant: &Arc<Grant>, change: impl FnOnce(&mut State, Moment)) -> Result<()> {
    let (mut state, now) = (grant.state.lock(), Moment::now());
    state.deadline.check(now).map_err(|reason| grant.lost(reason))?;
    state.edition += 1;
    change(&mut state, now);
    let due = core.keeper.next_due(&state, now);
    drop(state);
    core.keeper.schedule.advance(grant, due);
    grant.changed.notify_waiters();
    Ok(())
}

pub(super) async fn extend(core: &Core, grant: &Arc<Grant>, ttl: Duration) -> Result<()> {
    let ttl = Ttl::new("a TTL", ttl)?;
    let _editing = grant.editing.lock().await;
    let mut millis = ttl.millis();
    change(core, grant, |state, now| {
        state.ttl = state.ttl.min(ttl);
        state.deadline.shorten(trusted_until(now, ttl.millis()));
        millis = millis.max((state.keep_until - now).as_millis() as u64);
    })?;
    let proof = send(core, grant, Action::Extend, millis).await?;
    change(core, grant, |state, now| {
        state.ttl = ttl;
        state.deadline.prolong(now, proof.until.min(trusted_until(now, ttl.millis())));
    })
}

pub(super) async fn upgrade(core: &Core, grant: &Arc<Grant>) -> Result<()> {
    let _editing = grant.editing.lock().await;
    if is_already(grant, Mode::Exclusive)? {
        return Ok(());
    }
    let upgraded = async {
        // Under Redlock the servers that agree need not be those that the deadline rests on.
        let is_redlock = core.lane.single().is_none();
        let millis = if is_redlock { grant.state.lock().deadline.millis_to_cover() } else { 0 };
        let Proof { until, fence, .. } = send(core, grant, Action::Upgrade, millis).await?;
        if is_redlock {
            let until = Moment::now() + core.config.timeout;
            let sealed = persist(until, || redlock::seal(core, grant, fence)).await;
            sealed.map_err(|failure| core.lane.error(failure))?;
        }
        change(core, grant, |state, _| {
            (state.mode, state.fence) = (Mode::Exclusive, fence);
            state.deadline.shorten(if is_redlock { until } else { Moment::NEVER });
        })
    };
    let result = upgraded.await;
    if core.lane.single().is_none()
        && matches!(result, Err(Error::Busy { .. } | Error::Recovering { .. }))
    {
        // A minority may have agreed.
        let _ = attempt(core, grant, Action::Downgrade, 0).await;
    }
    result
}

/// `may` is asked under the lock that an owner's re-entry reads the mode under.
pub(super) async fn downgrade(
    core: &Core,
    grant: &Arc<Grant>,
    may: impl Fn() -> Result<()>,
) -> Result<()> {
    let _editing = grant.editing.lock().await;
    // Sent even if it is already shared here, since an earlier attempt may not have arrived.
    is_already(grant, Mode::Shared)?;
    let mut allowed = Ok(());
    change(core, grant, |state, _| allowed = may().map(|()| state.mode = Mode::Shared))?;
    allowed?;
    send(core, grant, Action::Downgrade, 0).await.map(drop)
}

fn is_already(grant: &Grant, wanted: Mode) -> Result<bool> {
    grant.check().map_err(|reason| grant.lost(reason))?;
    match grant.state.lock().mode {
        Mode::Permits { .. } => Err(Error::Invalid(format!(
            "\"{}\" is held as a semaphore, whose permits cannot be upgraded or downgraded",
            grant.name.printable()
        ))),
        mode => Ok(mode == wanted),
    }
}

/// Takes over the lease that `token` holds. It waits out a grace period, during which the server
/// may list a holder that has since been replaced.
pub(super) async fn resume(
    client: &Client,
    name: Name,
    token: Token,
    options: &Options,
    patience: Patience,
) -> Result<Hold> {
    let core = client.core();
    core.keeper.start(&core.lane)?;
    let grant = core.keeper.new_grant(name, token, options, &core.lane);
    grant.state.lock().traces.iter_mut().for_each(|trace| trace.edits = 0);
    let mut vigil = Vigil::default();
    loop {
        let until = Moment::now() + core.config.timeout;
        let resume = || async {
            let vote = attempt(core, &grant, Action::Resume, options.first_millis()).await?;
            redlock::sealed(core, &grant, vote).await
        };
        let vote = persist(until, resume).await;
        match (vote.map_err(|failure| core.lane.unavailable(failure))?, patience) {
            (Ok(proof), _) => {
                let mut state = grant.state.lock();
                (state.fence, state.mode) = (proof.fence, proof.mode.unwrap_or(state.mode));
                state.deadline.shorten(proof.until);
                drop(state);
                // Only now: a resume that fails or is cancelled must not release the lease.
                return Ok(Hold::new(client.clone(), grant));
            }
            (Err(refusal), patience) => match (&refusal.denial, patience) {
                (&Denial::Recovering(recovery), Patience::Until(end)) if !end.left().is_zero() => {
                    tokio::time::sleep(vigil.watch(core, recovery)?.min(end.left())).await;
                }
                (denial, _) => return Err(denied(core, &grant, denial)),
            },
        }
    }
}
