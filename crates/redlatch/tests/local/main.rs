//! `local:` between real processes, and on files that are not as they should be.

#![cfg(feature = "local")]

mod files;
mod fork;
mod processes;
mod stage;
