//! Replication between test servers.

use crate::{Server, ServerBuilder, Tls, eventually};

/// A field of the server's INFO; empty if there is none, or the server is down.
pub fn info(server: &Server, field: &str) -> String {
    let text = server.try_query::<String>(&["INFO"]).unwrap_or_default();
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value.unwrap_or_default().to_owned()
}

pub fn is_primary(server: &Server) -> bool {
    info(server, "role") == "master"
}

/// Starts a replica of `primary`, and waits until it is in step.
pub fn start(primary: &Server) -> Server {
    let replica = Server::start();
    follow(&replica, primary);
    replica
}

/// Makes `replica` follow `primary`, and waits until it is in step.
pub fn follow(replica: &Server, primary: &Server) {
    // One that has just restarted refuses the command until it has read its snapshot.
    eventually("the replica has loaded", || info(replica, "loading") == "0");
    replica.query::<()>(&["REPLICAOF", "127.0.0.1", &primary.port().to_string()]);
    eventually("the replica is in step", || is_in_step(replica, primary));
}

/// Whether `replica` has a write that `primary` is sent now. The write leaves no key behind.
pub fn is_in_step(replica: &Server, primary: &Server) -> bool {
    let offset = |server| info(server, "master_repl_offset").parse::<u64>().unwrap_or(0);
    let write = "redis.call('SET', KEYS[1], '') redis.call('DEL', KEYS[1])";
    // A cluster node may not serve this key, but its own pings move the offset too.
    let _ = primary.try_query::<()>(&["EVAL", write, "1", "testkit:ping"]);
    let written = offset(primary);
    written > 0
        && info(replica, "master_link_status") == "up"
        && info(replica, "master_replid") == info(primary, "master_replid")
        && offset(replica) >= written
}

pub fn promote(replica: &Server) {
    replica.query::<()>(&["REPLICAOF", "NO", "ONE"]);
}

/// Keeps a replica from its primary until [`resume`], while it answers everyone else.
pub fn stall(replica: &Server) {
    replica.query::<()>(&["CONFIG", "SET", "masterauth", "stalled"]);
    replica.query::<()>(&["CLIENT", "KILL", "TYPE", "master"]);
}

pub fn resume(replica: &Server) {
    replica.query::<()>(&["CONFIG", "SET", "masterauth", ""]);
    // A sentinel may have made it store the wrong password.
    replica.query::<()>(&["CONFIG", "REWRITE"]);
}

/// A member of a deployment whose servers speak TLS to each other if `tls` is given.
pub(crate) fn member(tls: Option<&Tls>) -> ServerBuilder {
    match tls {
        Some(tls) => Server::builder().tls_with(tls).config("tls-replication yes"),
        None => Server::builder(),
    }
}

/// The port by which the other members know `server`.
pub(crate) fn member_port(server: &Server, tls: Option<&Tls>) -> u16 {
    if tls.is_some() { server.tls_port() } else { server.port() }
}

/// `127.0.0.1:PORT,…`
pub(crate) fn member_addresses(servers: &[Server], tls: Option<&Tls>) -> String {
    let address = |server| format!("127.0.0.1:{}", member_port(server, tls));
    servers.iter().map(address).collect::<Vec<_>>().join(",")
}
