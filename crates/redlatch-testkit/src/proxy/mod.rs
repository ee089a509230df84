//! A TCP proxy that injects the faults of a network between clients and one server.

mod link;
mod resp;
mod rule;

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

use self::link::Link;
pub use self::rule::{Counter, Match, Rule};
use self::rule::{Fault, Rules};
use crate::{eventually, free_port};

#[derive(Default)]
struct Shared {
    target: AtomicU16,
    rules: Mutex<Rules>,
    links: Mutex<Vec<Weak<Link>>>,
    latency: Mutex<Duration>,
    blackhole: AtomicBool,
    drop_messages: AtomicBool,
    unread: AtomicBool,
    refusing: AtomicBool,
    closed: AtomicBool,
}

/// A proxy on a loopback port of its own. It passes everything until told otherwise.
///
/// Rules and counters see plain RESP only. TLS and replication streams pass unread, and are still
/// subject to cuts, blackholes and latency.
pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
    acceptor: Mutex<Option<JoinHandle<()>>>,
}

impl Proxy {
    /// Starts a proxy in front of the loopback port `target`.
    pub fn start(target: u16) -> Self {
        let proxy = Self { port: free_port(), shared: Arc::default(), acceptor: Mutex::default() };
        proxy.retarget(target);
        proxy.heal();
        proxy
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// `127.0.0.1:PORT`
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// `redis://127.0.0.1:PORT`, with no settings.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// Sends new connections to another port, as a changed DNS name would.
    pub fn retarget(&self, target: u16) {
        self.shared.target.store(target, SeqCst);
    }

    /// Closes every open connection, and loses what was on its way. New ones are accepted.
    pub fn cut(&self) {
        let links = std::mem::take(&mut *self.shared.links.lock());
        links.iter().filter_map(Weak::upgrade).for_each(|link| link.cut());
    }

    /// Closes every open connection, and refuses new ones until [`heal`](Self::heal).
    pub fn refuse(&self) {
        if let Some(acceptor) = self.acceptor.lock().take() {
            self.shared.refusing.store(true, SeqCst);
            // Wakes the acceptor.
            let _ = TcpStream::connect(self.address());
            let _ = acceptor.join();
        }
        self.cut();
    }

    /// Passes nothing either way, not even a close, until [`heal`](Self::heal). Then all that was
    /// sent meanwhile arrives, as after a partition; call [`cut`](Self::cut) first to lose it.
    pub fn blackhole(&self) {
        self.shared.blackhole.store(true, SeqCst);
    }

    /// Ends [`refuse`](Self::refuse) and [`blackhole`](Self::blackhole).
    pub fn heal(&self) {
        self.shared.blackhole.store(false, SeqCst);
        self.acceptor.lock().get_or_insert_with(|| {
            let mut listener = None;
            eventually("the proxy has its port", || {
                listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).ok();
                listener.is_some()
            });
            self.shared.refusing.store(false, SeqCst);
            let shared = Arc::clone(&self.shared);
            thread::spawn(move || accept(&listener.expect("a listener"), &shared))
        });
    }

    /// Adds this much to every round trip, by delaying all that the server sends.
    pub fn latency(&self, round_trip: Duration) {
        *self.shared.latency.lock() = round_trip;
    }

    /// Passes new connections on without parsing them, which costs a benchmark less.
    pub fn pass_unread(&self) {
        self.shared.unread.store(true, SeqCst);
    }

    /// Whether to drop published messages on their way to subscribers.
    pub fn drop_messages(&self, drop: bool) {
        self.shared.drop_messages.store(drop, SeqCst);
    }

    /// Loses the next matching request, and all later ones on its connection.
    pub fn drop_request(&self, requests: impl Into<Match>) -> Rule {
        self.arm(requests, Fault::DropRequest)
    }

    /// Lets the next matching request run, but loses its reply and all later ones on its connection.
    pub fn drop_reply(&self, requests: impl Into<Match>) -> Rule {
        self.arm(requests, Fault::DropReply)
    }

    /// Lets the next matching request run, and closes its connection in place of the reply.
    pub fn cut_at_reply(&self, requests: impl Into<Match>) -> Rule {
        self.arm(requests, Fault::CutAtReply)
    }

    /// Holds the next matching request, and those behind it on its connection, until
    /// [`Rule::release`] or [`Rule::land`]. It then runs even if its client has gone.
    pub fn hold_request(&self, requests: impl Into<Match>) -> Rule {
        self.arm(requests, Fault::HoldRequest)
    }

    /// Lets the next matching request run, and holds its reply until [`Rule::release`].
    pub fn hold_reply(&self, requests: impl Into<Match>) -> Rule {
        self.arm(requests, Fault::HoldReply)
    }

    /// Counts matching requests from now on.
    pub fn count(&self, requests: impl Into<Match>) -> Counter {
        self.shared.rules.lock().count(requests.into())
    }

    fn arm(&self, requests: impl Into<Match>, fault: Fault) -> Rule {
        self.shared.rules.lock().arm(requests.into(), fault)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.refuse();
        self.shared.closed.store(true, SeqCst);
    }
}

fn accept(listener: &TcpListener, shared: &Arc<Shared>) {
    for client in listener.incoming().flatten() {
        if shared.refusing.load(SeqCst) {
            return;
        }
        let link = Arc::new(Link::new(Arc::clone(shared), client));
        shared.links.lock().push(Arc::downgrade(&link));
        thread::spawn(move || link.run());
    }
}
