//! Gets one lock: at once, by waiting in its queue, or under Redlock by trying again.
//!
//! The grant is owned by a [`Hold`] from before the first request, so dropping the future at any
//! point gives back whatever the server has given.

use super::answer::Denial;
use super::grant::{Grant, Name, State};
use super::options::Options;
use super::record::{self, Mode};
use super::release::Hold;
use super::waiter::Waiter;
use crate::backend::Recovery;
use crate::client::{Client, Core};
use crate::error::{Error, Loss, Result};
use crate::host::Moment;
use crate::metrics::Wait;

/// How long a caller waits.
#[derive(Clone, Copy)]
pub(super) enum Patience {
    /// For one answer.
    Once,
    /// For one answer, as the first look of a wait that ends at this time.
    Probe(Moment),
    Until(Moment),
}

/// The error for a caller that takes `denial` as final.
pub(super) fn denied(core: &Core, grant: &Grant, denial: &Denial) -> Error {
    let name = grant.name.printable();
    match (denial, grant.state.lock().mode) {
        (Denial::Busy { value, .. }, _) => Error::Busy { name, holder: record::describe(value) },
        (&Denial::Recovering(Recovery { left, cause }), _) => {
            Error::Recovering { server: core.lane.address(), cause, left }
        }
        (Denial::Limit(theirs), Mode::Permits { count, limit }) => Error::Invalid(format!(
            "semaphore \"{name}\" has a limit of {theirs} with its current holders, but this call \
             asks for {count} of a limit of {limit}"
        )),
        (Denial::Gone | Denial::Limit(_), _) => Error::Lost { name, reason: Loss::Removed },
    }
}

/// Takes the lock. The caller goes on with [`commence`] or [`keep_meanwhile`].
pub(super) async fn acquire(
    client: &Client,
    name: Name,
    options: &Options,
    patience: Patience,
) -> Result<Hold> {
    let core = client.core();
    core.keeper.start(&core.lane)?;
    let mut waiter = Waiter::new(core, options, patience);
    let mut watch = Wait::begin(name.bytes(), waiter.started, core.config.slow_wait);
    let mut hold = waiter.new_hold(client, name);
    let proof = loop {
        waiter.let_own_releases_pass(&hold.grant.name).await;
        let vote = waiter.ask(&hold.grant).await;
        if let Ok(Ok(proof)) = vote
            && waiter.is_usable(proof)
        {
            break proof;
        }
        // Boxed so that an uncontended acquire does not carry the rest around.
        match Box::pin(waiter.wait_watched(&mut hold, vote, &mut watch)).await {
            Ok(Some(proof)) => break proof,
            Ok(None) => {}
            Err(error) => {
                match (patience, &error) {
                    // The wait that follows is the request to count.
                    (Patience::Probe(end), Error::Busy { .. } | Error::Recovering { .. })
                        if !end.left().is_zero() =>
                    {
                        watch.forget()
                    }
                    _ => watch.failed(&error),
                }
                return Err(Box::pin(waiter.give_up(hold, error)).await);
            }
        }
    };
    waiter.finish(&hold.grant, proof, watch.granted());
    Ok(hold)
}

/// Starts the clocks of `min_hold` and `max_hold`, and hands the lease to the keeper.
pub(super) fn commence(hold: &Hold, options: &Options) {
    schedule(hold, |state, now| {
        state.renews = options.renews;
        if let Some(min_hold) = options.min_hold {
            state.keep_until = now + min_hold.get();
        }
        if let Some(max_hold) = options.max_hold {
            state.deadline.cap(now + max_hold.get());
        }
    });
}

/// Has the lease renewed, with no clock started, while its caller waits for other locks.
pub(super) fn keep_meanwhile(hold: &Hold) {
    schedule(hold, |_, _| {});
}

fn schedule(hold: &Hold, prepare: impl FnOnce(&mut State, Moment)) {
    let keeper = &hold.client.core().keeper;
    let (mut state, now) = (hold.grant.state.lock(), Moment::now());
    prepare(&mut state, now);
    let due = keeper.next_due(&state, now);
    drop(state);
    keeper.schedule.add(&hold.grant, now, due);
}
