//! The Redlatch extension for PHP: the library's blocking API as PHP classes.
//!
//! It holds no locking logic. `stubs/` describes the classes for PHP's users; `engine` is all that
//! touches PHP's internals, and `request` and `pool` decide how long things live.

mod client;
mod engine;
mod exceptions;
mod fork;
mod lease;
mod ledger;
mod metrics;
mod module;
mod options;
mod pool;
mod request;
mod sale;
mod script;
mod status;
mod wait;
