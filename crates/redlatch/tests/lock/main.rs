//! The lock on one real server, through the faults that have hurt other locks' users.

mod cancellation;
#[cfg(feature = "internal")]
mod hosted;
mod leases;
mod overload;
mod processes;
mod replies;
mod server_states;
mod stage;
mod strangers;
mod waiting;
