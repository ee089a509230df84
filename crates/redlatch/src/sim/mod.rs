//! The real client and the real scripts on virtual machines, a virtual network and a virtual clock.
//!
//! Everything runs on one thread and draws from one seed, so a seed is a run. `docs/testing.md`
//! says what is simulated and what is checked.

mod judge;
mod machine;
mod network;
mod scenario;
mod server;
mod tests;
mod work;
mod world;

pub(crate) use self::machine::Machine;
