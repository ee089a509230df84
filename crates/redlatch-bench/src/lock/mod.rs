//! The lock's scenarios.

pub mod contended;
pub mod deployments;
pub mod held;
pub mod local;
pub mod permits;
pub mod sides;
pub mod takeover;
pub mod uncontended;
