//! Checks the promises from outside, by what holders are told and by their own clocks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::machine::Machine;
use super::scenario::Scenario;
use super::server::Server;
use super::world::World;
use crate::{Error, Fence, Lease, Loss, Mode, Token};

/// On a calm network, a caller is in the queue this long after it asked.
const QUEUED_WITHIN: Duration = Duration::from_millis(100);

pub(super) struct Judge {
    world: World,
    scenario: Scenario,
    servers: Vec<Arc<Server>>,
    holders: Mutex<Vec<(Machine, Lease)>>,
    /// For each name, the greatest fence of a valid lease so far.
    fences: Mutex<BTreeMap<Vec<u8>, (Fence, Token)>>,
    waiters: Mutex<Vec<Asked>>,
}

/// A call for one lock.
#[derive(Clone, PartialEq)]
pub(super) struct Asked {
    pub who: String,
    pub name: &'static str,
    pub mode: Mode,
    pub at: Duration,
    /// When it gives up.
    pub until: Duration,
}

/// Counts a caller as waiting until it is dropped.
pub(super) struct Waiting<'a>(&'a Judge, Asked);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiters.lock().retain(|waiter| *waiter != self.1);
    }
}

fn can_share(modes: &[Mode]) -> bool {
    let permits = |mode: &Mode| match *mode {
        Mode::Permits { count, limit } => Some((count, limit)),
        _ => None,
    };
    let within_limit = |all: Vec<(u32, u32)>| all.iter().map(|p| p.0).sum::<u32>() <= all[0].1;
    modes.len() < 2
        || modes.iter().all(|mode| *mode == Mode::Shared)
        || modes.iter().map(permits).collect::<Option<_>>().is_some_and(within_limit)
}

impl Judge {
    pub fn new(world: &World, scenario: Scenario, servers: &[Arc<Server>]) -> Self {
        let (holders, fences, waiters) = Default::default();
        Self { world: world.clone(), scenario, servers: servers.into(), holders, fences, waiters }
    }

    /// A lease that its holder has just been given, resumed or upgraded. Loss is final, so these are
    /// the only moments at which two holders can begin to overlap.
    pub fn holds(&self, machine: &Machine, lease: &Lease) {
        let mut holders = self.holders.lock();
        holders.retain(|(_, other)| other.token() != lease.token());
        holders.push((machine.clone(), lease.clone()));
        holders.retain(|(machine, lease)| {
            !machine.has_crashed() && machine.enter(|| lease.is_valid())
        });
        let rivals = || holders.iter().filter(|(_, other)| other.name() == lease.name());
        if !can_share(&rivals().map(|(_, lease)| lease.mode()).collect::<Vec<_>>()) {
            let describe = |(machine, lease): &(Machine, Lease)| {
                machine.enter(|| {
                    format!("{} {} {:?} {lease:?}", machine.name(), lease.token(), lease.mode())
                })
            };
            self.world.fail(format!("exclusion: {:?}", rivals().map(describe).collect::<Vec<_>>()));
        }
    }

    /// A majority of the servers must keep a lease, or be closed, while its holder would trust it.
    /// This sees what `holds` would see only if a rival happened to come at the right moment.
    pub fn trusts(&self, lease: &Lease) {
        // The holder's clock may be the faster one.
        let trusted = lease.remaining().mul_f64(0.992);
        let open = self.servers.iter().filter(|server| !server.is_closed());
        let kept = open.map(|server| server.time_left(lease));
        let short: Vec<_> = kept.filter(|&kept| kept < Some(trusted)).collect();
        if !trusted.is_zero() && short.len() > self.servers.len() / 2 {
            self.world.fail(format!("told: {} {lease:?} is kept for {short:?}", lease.token()));
        }
    }

    /// A lease that has just been given a fence.
    pub fn granted(&self, machine: &Machine, lease: &Lease) {
        self.holds(machine, lease);
        let mut fences = self.fences.lock();
        let this = (lease.fence(), lease.token());
        match fences.get(lease.name()) {
            // An upgrade keeps its fence if the downgrade before it never arrived.
            Some(&earlier) if earlier == this => {}
            _ if !lease.is_valid() => {}
            Some(&(earlier, _)) if earlier >= this.0 => {
                if lease.mode() == Mode::Exclusive {
                    self.world.fail(format!("fence: {lease:?} after {earlier}"));
                }
            }
            _ => _ = fences.insert(lease.name().into(), this),
        }
    }

    pub fn waiting(&self, asked: &Asked) -> Waiting<'_> {
        self.waiters.lock().push(asked.clone());
        Waiting(self, asked.clone())
    }

    /// A call that has been granted must not have passed a waiter that it excludes.
    pub fn served(&self, asked: &Asked) {
        let is_passed = |waiter: &&Asked| {
            waiter.name == asked.name
                && waiter.at + QUEUED_WITHIN < asked.at
                && waiter.until > self.world.elapsed() + QUEUED_WITHIN
                && (waiter.mode == Mode::Exclusive
                    || std::mem::discriminant(&waiter.mode) != std::mem::discriminant(&asked.mode))
        };
        if let Some(waiter) = self.waiters.lock().iter().find(is_passed)
            && self.scenario == Scenario::Calm
        {
            self.world.fail(format!("order: {} was served before {}", asked.who, waiter.who));
        }
    }

    /// An error must be one that the scenario can explain.
    pub fn erred(&self, who: &str, error: &Error) {
        let is_explained = match error {
            Error::Busy { .. } => self.scenario != Scenario::Alone,
            Error::Lost { reason: Loss::MaxHold, .. } => true,
            Error::Lost { reason: Loss::Removed, .. } | Error::Recovering { .. } => {
                self.scenario.has_restarts()
            }
            Error::Lost { .. } | Error::Unavailable { .. } | Error::Unknown { .. } => {
                self.scenario != Scenario::Calm
            }
            _ => false,
        };
        if !is_explained {
            self.world.fail(format!("outcome: {who} was told: {error}"));
        }
    }
}
