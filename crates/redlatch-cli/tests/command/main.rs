//! Tests of the `redlatch` binary, run as users run it, against real servers.

#![allow(unsafe_code, reason = "this is the process boundary")]

mod atomic;
mod backends;
mod doctor;
mod exporter;
mod family;
mod job;
mod lease;
mod manual;
mod monitoring;
mod nested;
mod operators;
mod run;
mod support;
mod terminal;
mod tools;
mod top;
