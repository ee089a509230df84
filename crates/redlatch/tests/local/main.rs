//! `local:` between real processes, and on files that are not as they should be.

#![cfg(feature = "local")]

mod commits;
mod files;
mod fork;
mod processes;
mod stage;
