//! What the client takes from its machine: time, tasks, a thread, randomness and a name.
//!
//! All of it passes through here, so that the simulation can run the same client on a virtual
//! machine.

use std::ops::{Add, Sub};
use std::time::Duration;

use nix::sys::signal::{SigSet, SigmaskHow};
use nix::time::ClockId;
use rand::rngs::StdRng;

/// In a test, returns what the virtual machine gives, if this code is running on one.
macro_rules! simulated {
    ($($call:tt)+) => {
        #[cfg(all(test, feature = "local"))]
        if let Some(machine) = crate::sim::Machine::current() {
            return machine.$($call)+;
        }
    };
}

/// A reading of a monotonic clock that goes on counting while the machine is suspended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(u64);

#[cfg(any(target_os = "linux", target_os = "android"))]
const CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;
#[cfg(not(any(target_os = "linux", target_os = "android")))]
const CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;

impl Moment {
    /// Earlier than every reading.
    pub const START: Self = Self(0);
    /// Later than every reading.
    pub const NEVER: Self = Self(u64::MAX);

    pub fn now() -> Self {
        simulated!(now());
        Self::START + Duration::from(CLOCK.now().expect("the monotonic clock can be read"))
    }

    /// The time until this moment; zero once it has passed.
    pub fn left(self) -> Duration {
        self - Self::now()
    }
}

fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }
}

impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// Runs `task` on the current runtime.
pub(crate) fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    simulated!(spawn(task));
    tokio::spawn(task);
}

/// A runtime that works only while a thread is inside it, and that can be dropped anywhere.
pub(crate) struct Driver(Option<tokio::runtime::Runtime>);

impl Driver {
    /// The threads that it starts to look names up take no signals.
    pub fn new() -> std::io::Result<Self> {
        let block_signals = || SigSet::all().thread_block().expect("any signal can be blocked");
        let mut builder = tokio::runtime::Builder::new_current_thread();
        Ok(Self(Some(builder.enable_all().on_thread_start(block_signals).build()?)))
    }

    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.0.as_ref().expect("the runtime is there until it is dropped").block_on(future)
    }
}

impl Drop for Driver {
    /// A plain drop would wait for a name lookup that hangs, and panic inside another runtime.
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// Starts a thread that takes no signals: they belong to the program, which may be PHP.
pub(crate) fn thread(name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = std::thread::Builder::new().name(name.into()).spawn(body);
    mask.thread_set_mask()?;
    thread.map(drop)
}

/// Runs `task` on a [`thread`] and runtime of its own.
pub(crate) fn spawn_thread(task: impl Future<Output = ()> + Send + 'static) -> std::io::Result<()> {
    simulated!(spawn_thread(task));
    let driver = Driver::new()?;
    thread("redlatch-keeper", move || driver.block_on(task))
}

/// The time since 1970. No lease depends on it.
#[cfg(feature = "local")]
pub(crate) fn wall_clock() -> Duration {
    simulated!(wall_clock());
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// What tells this boot of the machine from every other, where the system says.
#[cfg(feature = "local")]
pub(crate) fn boot_id() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

/// A generator seeded by the operating system. A thread-local one would repeat its tokens in a
/// forked child.
pub(crate) fn rng() -> StdRng {
    simulated!(rng());
    use rand::SeedableRng;
    StdRng::try_from_rng(&mut rand::rngs::SysRng).expect("the operating system has random bytes")
}

/// This process's id and its machine's name.
pub(crate) fn identity() -> (u32, String) {
    simulated!(identity());
    let host = nix::unistd::gethostname().unwrap_or_default();
    (std::process::id(), host.to_string_lossy().into_owned())
}

/// Blocks this thread until `signal` is notified, or says `false` once `until` has passed.
pub(crate) fn block<T>(
    signal: &parking_lot::Condvar,
    guard: &mut parking_lot::MutexGuard<'_, T>,
    until: Moment,
) -> bool {
    simulated!(block());
    !signal.wait_for(guard, until.left()).timed_out()
}
