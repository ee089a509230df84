//! Tests of the `redlatch` binary, run as users run it, against real servers.

#![allow(unsafe_code, reason = "this is the process boundary")]

mod atomic;
mod backends;
mod family;
mod job;
mod lease;
mod nested;
mod operators;
mod run;
mod support;
mod terminal;
