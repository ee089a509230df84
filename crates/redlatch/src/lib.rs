//! Distributed locks and atomic operations on Redis and Valkey.

#![warn(missing_docs)]

mod backend;
mod config;
mod error;
mod host;
mod keys;

pub use config::{Accept, Config, parse_duration};
pub use error::{Cause, Error, Loss, Result};
