//! Carries one connection through the proxy.
//!
//! Each direction has a reader, which never waits on a fault, and a writer, which does. Order is
//! always kept, as TCP keeps it: whatever follows a held or lost message is held or lost with it.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Shared;
use super::resp::Frame;
use super::rule::{Fault, Trap};

struct Packet {
    bytes: Vec<u8>,
    due: Instant,
    trap: Option<Arc<Trap>>,
}

/// A reply that the server still owes.
struct Owed {
    trap: Option<Arc<Trap>>,
    /// The confirmations to come, if the request changed subscriptions.
    confirmations: usize,
}

pub(super) struct Link {
    shared: Arc<Shared>,
    client: TcpStream,
    owed: Mutex<VecDeque<Owed>>,
    cut: AtomicBool,
    subscribed: AtomicBool,
    /// The stream is TLS or replication, so it is passed on unread.
    opaque: AtomicBool,
}

impl Link {
    pub fn new(shared: Arc<Shared>, client: TcpStream) -> Self {
        let [cut, subscribed, opaque] =
            [false, false, shared.unread.load(SeqCst)].map(AtomicBool::new);
        Self { shared, client, owed: Mutex::default(), cut, subscribed, opaque }
    }

    pub fn cut(&self) {
        self.cut.store(true, SeqCst);
        let _ = self.client.shutdown(Shutdown::Both);
    }

    pub fn run(&self) -> io::Result<()> {
        self.passable()?;
        let server = &TcpStream::connect((Ipv4Addr::LOCALHOST, self.shared.target.load(SeqCst)))?;
        server.set_nodelay(true)?;
        self.client.set_nodelay(true)?;
        let (requests, to_server) = channel();
        let (replies, to_client) = channel();
        thread::scope(|scope| {
            scope.spawn(|| self.read_requests(requests));
            scope.spawn(|| self.read_replies(server, replies));
            scope.spawn(|| {
                let _ = self.write(to_client, &self.client);
                let _ = self.passable();
                let _ = self.client.shutdown(Shutdown::Both);
            });
            let _ = self.write(to_server, server);
            let _ = self.passable();
            server.shutdown(Shutdown::Write)
        })
    }

    fn read_requests(&self, out: Sender<Packet>) -> io::Result<()> {
        let mut from = BufReader::new(&self.client);
        while let Some(&first) = from.fill_buf()?.first() {
            let (bytes, trap) = if self.opaque.fetch_or(first != b'*', SeqCst) || first != b'*' {
                (take_buffer(&mut from), None)
            } else {
                let mut request = Frame::read(&mut from)?;
                let trap = self.shared.rules.lock().inspect(&mut request);
                let channels =
                    if request.is_subscription() { request.strings.len() - 1 } else { 0 };
                self.subscribed.fetch_or(channels > 0, SeqCst);
                self.opaque.fetch_or(request.is("psync") || request.is("sync"), SeqCst);
                self.owed.lock().push_back(Owed { trap: trap.clone(), confirmations: channels });
                (request.bytes, trap.filter(|trap| strikes_request(trap)))
            };
            let _ = out.send(Packet { bytes, due: Instant::now(), trap });
        }
        Ok(())
    }

    fn read_replies(&self, server: &TcpStream, out: Sender<Packet>) -> io::Result<()> {
        let mut from = BufReader::new(server);
        while !from.fill_buf()?.is_empty() {
            let (bytes, trap) = if self.opaque.load(SeqCst) {
                (take_buffer(&mut from), None)
            } else {
                let reply = Frame::read(&mut from)?;
                let is_message = self.subscribed.load(SeqCst)
                    && matches!(reply.bytes[0], b'*' | b'>')
                    && ["message", "pmessage", "smessage"].iter().any(|kind| reply.is(kind));
                if is_message && self.shared.drop_messages.load(SeqCst) {
                    continue;
                }
                let trap = if is_message { None } else { self.settle(&reply) };
                (reply.bytes, trap)
            };
            let due = Instant::now() + *self.shared.latency.lock();
            let _ = out.send(Packet { bytes, due, trap });
        }
        Ok(())
    }

    /// Pairs `reply` with its request, and returns the trap that waits for it.
    fn settle(&self, reply: &Frame) -> Option<Arc<Trap>> {
        let mut owed = self.owed.lock();
        let oldest = owed.front_mut()?;
        if reply.is_subscription() && oldest.confirmations > 1 {
            oldest.confirmations -= 1;
            return None;
        }
        if reply.bytes[0] == b'>' && oldest.confirmations == 0 {
            return None;
        }
        let trap = owed.pop_front()?.trap?;
        trap.answered.store(true, SeqCst);
        (!strikes_request(&trap)).then_some(trap)
    }

    fn write(&self, packets: Receiver<Packet>, to: &TcpStream) -> io::Result<()> {
        let mut to = BufWriter::new(to);
        loop {
            let packet = match packets.try_recv() {
                Ok(packet) => packet,
                Err(_) => {
                    to.flush()?;
                    packets.recv().map_err(io::Error::other)?
                }
            };
            if packet.trap.is_some() || packet.due > Instant::now() {
                to.flush()?;
                thread::sleep(packet.due.saturating_duration_since(Instant::now()));
            }
            let Some(trap) = packet.trap else {
                self.passable()?;
                to.write_all(&packet.bytes)?;
                continue;
            };
            trap.fired.store(true, SeqCst);
            match trap.fault {
                Fault::HoldRequest | Fault::HoldReply => {
                    // What is held is already on its way, so it outlasts a cut.
                    while !trap.released.load(SeqCst) && !self.shared.closed.load(SeqCst) {
                        thread::sleep(POLL);
                    }
                    to.write_all(&packet.bytes)?;
                }
                Fault::DropRequest | Fault::DropReply => packets.iter().for_each(drop),
                Fault::CutAtReply => self.cut(),
            }
        }
    }

    /// Waits out a blackhole. Fails if the connection has been cut.
    fn passable(&self) -> io::Result<()> {
        while !self.cut.load(SeqCst) {
            if !self.shared.blackhole.load(SeqCst) {
                return Ok(());
            }
            thread::sleep(POLL);
        }
        Err(io::ErrorKind::ConnectionAborted.into())
    }
}

const POLL: Duration = Duration::from_millis(2);

fn strikes_request(trap: &Trap) -> bool {
    matches!(trap.fault, Fault::DropRequest | Fault::HoldRequest)
}

fn take_buffer(from: &mut BufReader<&TcpStream>) -> Vec<u8> {
    let bytes = from.buffer().to_vec();
    from.consume(bytes.len());
    bytes
}
