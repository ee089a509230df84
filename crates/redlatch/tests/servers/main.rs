//! Connections, servers that forget, and each kind of deployment.

mod acl;
mod cluster;
mod confirmation;
mod connection;
mod forgetting;
mod managed;
mod redlock;
mod sentinel;
mod support;
#[cfg(feature = "tls")]
mod tls;
