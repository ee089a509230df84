//! What a simulated caller does: everything that the API offers for locks, at random, abandoning
//! calls at any await.

use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::judge::{Asked, Judge};
use super::machine::Machine;
use super::scenario::Scenario;
use super::world::World;
use crate::{Client, Error, Guard, Lock, Mode, Result, Token};

const NAMES: [&str; 2] = ["a", "b"];
const LIMIT: u32 = 3;
/// No lease is longer than this, which is the grace period.
pub(super) const LONGEST_TTL: Duration = Duration::from_secs(10);

/// Detached leases that any process may resume.
pub(super) type Parcels = Mutex<Vec<(Vec<u8>, Token)>>;

pub(super) struct Caller {
    pub who: String,
    pub world: World,
    pub scenario: Scenario,
    pub machine: Machine,
    pub client: Client,
    pub judge: Arc<Judge>,
    pub parcels: Arc<Parcels>,
}

impl Caller {
    /// Works until the faults stop, and must then get every lock once more.
    pub async fn run(&self) {
        while !self.world.is_healed() {
            let parcel = self.parcels.lock().pop();
            let guards = match parcel {
                Some((name, token)) => self.resume(&name, token).await,
                None => self.acquire().await,
            };
            for guard in guards {
                self.hold(guard).await;
            }
            let longest = self.world.pick(&[0, 20, 600]);
            sleep(self.world.millis(0..=longest)).await;
        }
        loop {
            match self.client.lock_all(NAMES).acquire().await {
                Ok(set) => {
                    break set.leases().iter().for_each(|l| self.judge.granted(&self.machine, l));
                }
                Err(error) => self.judge.erred(&self.who, &error),
            }
        }
    }

    /// Makes a call, or drops it after some polls or some time.
    async fn attempt<T: Debug>(
        &self,
        what: &str,
        call: impl Future<Output = Result<T>>,
    ) -> Option<T> {
        let (world, mut call) = (&self.world, pin!(call));
        let may_drop = self.scenario != Scenario::Alone;
        let mut polls = if may_drop && world.chance(0.15) { world.draw(1..=6) } else { u64::MAX };
        let longest = if may_drop && world.chance(0.1) { world.pick(&[8, 1500]) } else { 1 << 30 };
        let limit = world.millis(if longest < 1 << 30 { 0..=longest } else { longest..=longest });
        let counted = std::future::poll_fn(|context| match polls.checked_sub(1) {
            Some(left) => {
                polls = left;
                call.as_mut().poll(context).map(Some)
            }
            None => Poll::Ready(None),
        });
        world.log(format_args!("{} begins {what}", self.who));
        let outcome = timeout(limit, counted).await.ok().flatten();
        match &outcome {
            Some(Ok(value)) => world.log(format_args!("{} did {what}: {value:?}", self.who)),
            Some(Err(error)) => world.log(format_args!("{} failed {what}: {error}", self.who)),
            None => world.log(format_args!("{} dropped {what}", self.who)),
        }
        outcome?.inspect_err(|error| self.judge.erred(&self.who, error)).ok()
    }

    /// Where nothing is meant to expire, a lease outlasts a waiter's heartbeat.
    fn ttl(&self) -> Duration {
        let shortest =
            if self.scenario.has_expiries() { self.world.pick(&[40, 300, 1000]) } else { 1500 };
        self.world.millis(shortest..=shortest * 4)
    }

    fn configure<G>(&self, mut lock: Lock<G>, mode: Mode, wait: Option<Duration>) -> Lock<G> {
        let world = &self.world;
        lock = match mode {
            Mode::Exclusive => lock,
            Mode::Shared => lock.shared(),
            Mode::Permits { count, limit } => lock.permits(count, limit),
        };
        if let Some(wait) = wait {
            lock = lock.wait(wait);
        }
        // With the default TTL a waiter may use an offer without claiming it.
        if world.chance(0.75) {
            lock = lock.ttl(self.ttl());
        }
        match world.draw(0..=15) {
            _ if !self.scenario.has_expiries() => lock,
            0 | 1 => lock.renew(false),
            2 => lock.min_hold(self.ttl()),
            3 => lock.max_hold(self.ttl()),
            _ => lock,
        }
    }

    async fn acquire(&self) -> Vec<Guard> {
        let world = &self.world;
        let mode = match world.draw(0..=9) {
            0..=2 => Mode::Shared,
            3..=6 if self.scenario == Scenario::Edits => Mode::Shared,
            3..=4 if !self.scenario.is_redlock() => {
                Mode::Permits { count: world.pick(&[1, 1, 2]), limit: LIMIT }
            }
            _ => Mode::Exclusive,
        };
        let waits = [None, Some(Duration::ZERO), Some(world.millis(1..=3000))];
        let wait = if self.scenario == Scenario::Alone { waits[1] } else { world.pick(&waits) };
        let names =
            world.pick(&[&NAMES[..1], &NAMES[..1], &NAMES[..1], &NAMES[1..], &NAMES, &["b", "a"]]);
        let (at, what) = (world.elapsed(), format!("acquire {names:?} {mode:?} within {wait:?}"));
        let until = wait.map_or(Duration::MAX, |wait| at + wait.mul_f64(0.99));
        let asked = |name| Asked { who: self.who.clone(), name, mode, at, until };

        let guards = if let [name] = *names {
            let _waiting = self.judge.waiting(&asked(name));
            let lock = self.configure(self.client.lock(name), mode, wait);
            Vec::from_iter(self.attempt(&what, lock.acquire()).await)
        } else {
            let locks = self.configure(self.client.lock_all(names), mode, wait);
            self.attempt(&what, locks.acquire()).await.map_or(Vec::new(), |set| set.into_guards())
        };
        for (guard, name) in guards.iter().zip(names) {
            self.judge.granted(&self.machine, guard);
            self.judge.served(&asked(name));
        }
        guards
    }

    async fn resume(&self, name: &[u8], token: Token) -> Vec<Guard> {
        let resumed = async {
            match self.client.lock(name).ttl(self.ttl()).resume(token).await {
                // It may have run out on the way.
                Err(Error::Lost { .. }) => Ok(None),
                resumed => resumed.map(Some),
            }
        };
        let guard = self.attempt(&format!("resume {token}"), resumed).await.flatten();
        guard.into_iter().inspect(|guard| self.judge.holds(&self.machine, guard)).collect()
    }

    async fn hold(&self, guard: Guard) {
        let world = &self.world;
        let what = |action| format!("{action} {}", guard.token());
        let is_restless = self.scenario == Scenario::Edits;
        for _ in 0..world.draw(if is_restless { 1..=6 } else { 0..=3 }) {
            self.judge.trusts(&guard);
            match (world.draw(0..=if is_restless { 4 } else { 7 }), guard.mode()) {
                (0, _) => {
                    let ttl = self.ttl();
                    self.attempt(&what(format!("extend to {ttl:?}")), guard.extend(ttl)).await;
                }
                (1 | 2, Mode::Shared) => {
                    if self.attempt(&what("upgrade".into()), guard.upgrade()).await.is_some() {
                        self.judge.granted(&self.machine, &guard);
                    }
                }
                (1, Mode::Exclusive) => {
                    self.attempt(&what("downgrade".into()), guard.downgrade()).await;
                }
                _ => {
                    let longest = world.pick(&[5, 5, 100, 100, 600, 2500]);
                    sleep(world.millis(0..=longest)).await;
                }
            }
        }
        self.judge.trusts(&guard);
        let release = what("release".into());
        match world.draw(0..=if is_restless { 4 } else { 9 }) {
            0 if self.scenario.has_expiries() => {
                world.log(format_args!("{} does {}", self.who, what("detach".into())));
                let name = guard.name().to_vec();
                self.parcels.lock().extend(guard.detach().map(|token| (name, token)));
            }
            1..=3 if self.scenario != Scenario::Alone => {
                world.log(format_args!("{} does {}", self.who, what("drop".into())));
            }
            _ => {
                // A caller that is alone may then expect the lock to be free.
                if self.attempt(&release, guard.release()).await.is_none()
                    && self.scenario == Scenario::Alone
                {
                    sleep(LONGEST_TTL).await;
                }
            }
        }
    }
}
