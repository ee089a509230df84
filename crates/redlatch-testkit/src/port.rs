//! Hands out loopback ports that no other test, in this process or another, is given.
//!
//! They lie below the ephemeral range, so no outgoing connection takes one while its server is
//! down. A lock on one byte of a shared file reserves each until the process ends.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use socket2::{Domain, Socket, Type};

const FIRST: u32 = 10_000;
const COUNT: u32 = 10_000;
/// A cluster node also listens this far above its port.
const BUS_OFFSET: u16 = 10_000;

static RESERVATIONS: LazyLock<File> = LazyLock::new(|| {
    let path = std::env::temp_dir().join(format!("redlatch-ports-{}", nix::unistd::getuid()));
    File::create(&path).unwrap_or_else(|error| panic!("cannot open {}: {error}", path.display()))
});

/// A port that nothing listens on, reserved for the rest of this process's life. The port 10,000
/// above it is free too, for a cluster's bus.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    // Starting apart keeps a process off the ports that another has only just given up.
    let start = std::process::id().wrapping_mul(613) % COUNT;
    loop {
        let tried = TRIED.fetch_add(1, Ordering::Relaxed);
        assert!(tried < COUNT, "no test port is left");
        let port = (FIRST + (start + tried) % COUNT) as u16;
        if reserve(port) && is_free(port) && is_free(port + BUS_OFFSET) {
            return port;
        }
    }
}

fn reserve(port: u16) -> bool {
    let byte = libc::flock {
        l_type: libc::F_WRLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: port.into(),
        l_len: 1,
        l_pid: 0,
    };
    fcntl(&*RESERVATIONS, FcntlArg::F_SETLK(&byte)).is_ok()
}

fn is_free(port: u16) -> bool {
    // Binding without listening: a child forked meanwhile inherits the socket for a moment, and a
    // listening one would keep the server off its port.
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).expect("a socket");
    socket.set_reuse_address(true).expect("SO_REUSEADDR");
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into()).is_ok()
}
