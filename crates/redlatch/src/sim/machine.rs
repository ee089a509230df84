//! A virtual process on a machine of its own: what `host.rs` gives the code that runs on it.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rand::SeedableRng;
use rand::rngs::StdRng;
use tokio::task::AbortHandle;
use tokio::time::{Instant, Sleep};

use super::world::World;
use crate::host::Moment;

thread_local! {
    static CURRENT: RefCell<Option<Machine>> = const { RefCell::new(None) };
}

/// One thread of a virtual process.
#[derive(Clone)]
pub(crate) struct Machine {
    process: Arc<Process>,
    is_keeper: bool,
}

struct Process {
    world: World,
    name: String,
    /// What its clocks read when the run began.
    uptime: Duration,
    wall_clock: Duration,
    /// How fast they run. Two machines together stay inside the margin of a lease, which is 1%.
    rate: f64,
    /// Until when its own thread, and its keeper, do not run.
    stopped: Mutex<[Instant; 2]>,
    crashed: AtomicBool,
    tasks: Mutex<Vec<AbortHandle>>,
}

/// The host's side.
impl Machine {
    pub fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub fn now(&self) -> Moment {
        Moment::START + self.process.uptime + self.elapsed()
    }

    pub fn wall_clock(&self) -> Duration {
        self.process.wall_clock + self.elapsed()
    }

    pub fn rng(&self) -> StdRng {
        StdRng::seed_from_u64(self.process.world.draw(0..=u64::MAX))
    }

    pub fn identity(&self) -> (u32, String) {
        (1, self.process.name.clone())
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if !self.has_crashed() {
            let task = Task { machine: self.clone(), future: Some(task.boxed()), stop: None };
            let mut tasks = self.process.tasks.lock();
            tasks.retain(|task| !task.is_finished());
            tasks.push(tokio::spawn(task).abort_handle());
        }
    }

    pub fn spawn_thread(
        &self,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> std::io::Result<()> {
        Self { process: self.process.clone(), is_keeper: true }.spawn(task);
        Ok(())
    }

    /// The one real thread must not block, so the wait is over at once.
    pub fn block(&self) -> bool {
        false
    }
}

/// The simulation's side.
impl Machine {
    /// Its wall clock is ahead by a number of ms drawn from `skew`.
    pub(super) fn new(world: &World, name: String, skew: RangeInclusive<u64>) -> Self {
        let process = Process {
            world: world.clone(),
            name,
            uptime: Duration::from_micros(world.draw(1 << 30..=1 << 40)),
            wall_clock: Duration::from_secs(1_800_000_000) + world.millis(skew),
            rate: world.pick(&[0.996, 1.0, 1.004]),
            stopped: Mutex::new([Instant::now(); 2]),
            crashed: AtomicBool::new(false),
            tasks: Mutex::default(),
        };
        Self { process: Arc::new(process), is_keeper: false }
    }

    pub(super) fn name(&self) -> &str {
        &self.process.name
    }

    fn elapsed(&self) -> Duration {
        self.process.world.elapsed().mul_f64(self.process.rate)
    }

    /// Runs `code` with this machine's clock.
    pub(super) fn enter<T>(&self, code: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(Some(self.clone()));
        let outcome = std::panic::catch_unwind(AssertUnwindSafe(code));
        CURRENT.set(outer);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Stops the whole process, or blocks its executor and lets its keeper run.
    pub(super) fn pause(&self, time: Duration, keeper_too: bool) {
        for until in &mut self.process.stopped.lock()[..1 + usize::from(keeper_too)] {
            *until = (Instant::now() + time).max(*until);
        }
    }

    /// Nothing of it runs again, and whatever its destructors would start is dropped.
    pub(super) fn crash(&self) {
        self.process.crashed.store(true, Relaxed);
        self.process.tasks.lock().drain(..).for_each(|task| task.abort());
    }

    pub(super) fn has_crashed(&self) -> bool {
        self.process.crashed.load(Relaxed)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.process.tasks.lock().iter().all(AbortHandle::is_finished)
    }
}

struct Task {
    machine: Machine,
    future: Option<BoxFuture<'static, ()>>,
    stop: Option<Pin<Box<Sleep>>>,
}

impl Future for Task {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self { machine, future, stop } = &mut *self;
        let world = &machine.process.world;
        let until = machine.process.stopped.lock()[usize::from(machine.is_keeper)];
        if until > Instant::now() {
            ready!(stop.insert(Box::pin(tokio::time::sleep_until(until))).poll_unpin(context));
        }
        if !world.step() {
            return Poll::Pending;
        }
        // Going to the back of the queue now and then shuffles the tasks that are ready together.
        if world.chance(0.2) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let Some(future) = future else { return Poll::Ready(()) };
        let mut future = AssertUnwindSafe(future).catch_unwind();
        if ready!(machine.enter(|| future.poll_unpin(context))).is_err() {
            world.fail(format!("panic: on {}", machine.name()));
        }
        Poll::Ready(())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.machine.enter(|| self.future = None);
    }
}
