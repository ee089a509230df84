//! The deployments, and the faults that each can have. A fault returns once it has healed.

mod cluster;
mod redlock;
mod replicated;
mod sentinel;
mod single;

use std::ops::Range;
use std::time::Duration;

use nix::sys::signal::Signal;
use rand::RngExt;
use rand::rngs::StdRng;
use redlatch_testkit::{Match, Proxy, Rule, Server, eventually};

pub use self::cluster::Cluster;
pub use self::redlock::Redlock;
pub use self::replicated::Replicated;
pub use self::sentinel::Sentinel;
pub use self::single::Single;
use crate::crowd::Crowd;

/// The clients are split between these users, so that a server can shut half of them out.
pub const USERS: [&str; 2] = ["east", "west"];

pub type Faults<D> = &'static [(&'static str, fn(&mut D, &mut Scene))];

pub trait Deployment: Sized + 'static {
    const FAULTS: Faults<Self>;
    /// More faults, for once it has been [made durable](Self::make_durable).
    const TRADE_FAULTS: Faults<Self> = &[];

    fn start() -> Self;

    fn url(&self, user: &str) -> String;

    /// Those that hold data.
    fn servers(&self) -> Vec<&Server>;

    /// The keys on all of them, less the record that each server or slot keeps.
    fn keys(&self) -> u64 {
        let keys = |server: &Server| server.try_query::<Vec<String>>(&["KEYS", "*"]);
        let keys = self.servers().into_iter().flat_map(keys).flatten();
        keys.filter(|key| !key.ends_with("}:server")).count() as u64
    }

    /// Makes it keep every acknowledged write, and gives the URL settings that this needs.
    fn make_durable(&mut self) -> &'static str {
        "&replicas=1"
    }
}

pub struct Scene<'a> {
    pub crowd: &'a Crowd,
    pub rng: StdRng,
}

impl Scene<'_> {
    pub fn pause(&mut self, milliseconds: Range<u64>) {
        std::thread::sleep(Duration::from_millis(self.rng.random_range(milliseconds)));
    }

    /// Lets a fault last for less than a lease, or for more.
    fn linger(&mut self) {
        self.pause(50..1500);
    }

    fn pick(&mut self, count: usize) -> usize {
        self.rng.random_range(0..count)
    }

    fn freeze(&mut self, servers: &[&Server]) {
        servers.iter().for_each(|server| server.freeze());
        self.linger();
        servers.iter().for_each(|server| server.thaw());
    }

    /// Stops up to half of the clients.
    fn freeze_clients(&mut self) {
        let size = self.crowd.size();
        let victims: Vec<_> = (0..size / 2).map(|_| self.pick(size)).collect();
        victims.iter().for_each(|&client| self.crowd.signal(client, Signal::SIGSTOP));
        self.linger();
        victims.iter().for_each(|&client| self.crowd.signal(client, Signal::SIGCONT));
    }

    /// Lets calls run, and loses their replies with or without a word.
    fn drop_replies(&mut self, proxies: &[Proxy]) {
        let mut rules = Vec::new();
        for _ in 0..8 {
            let proxy = &proxies[self.pick(proxies.len())];
            let calls = Match::when(|words| words[0].starts_with(b"EVAL"));
            let silently = self.rng.random();
            rules.push(if silently { proxy.drop_reply(calls) } else { proxy.cut_at_reply(calls) });
            self.pause(10..150);
        }
        // A rule that picks a connection which another has silenced never fires.
        eventually("a reply is lost", || rules.iter().any(Rule::has_fired));
    }
}

fn with_user(url: &str, user: &str) -> String {
    url.replacen("://", &format!("://{user}:{user}@"), 1)
}

/// Lets both users in, also after a restart.
fn admit_users(server: &Server) {
    for user in USERS {
        let password = format!(">{user}");
        server.query::<()>(&["ACL", "SETUSER", user, "on", &password, "~*", "&*", "+@all"]);
    }
    // A sentinel has no such command, and is never restarted.
    let _ = server.try_query::<()>(&["CONFIG", "REWRITE"]);
}

/// Closes some users' connections to a server, and turns new ones away until it is dropped.
///
/// Loopback cannot be partitioned without privileges, but this leaves the same parties in touch.
struct Wall<'a> {
    server: &'a Server,
    users: &'static [&'static str],
    /// The only way in once the default user is shut out.
    admin: redis::Connection,
}

impl<'a> Wall<'a> {
    fn new(server: &'a Server, users: &'static [&'static str]) -> Self {
        let mut admin = server.connection().expect("a connection");
        for user in users {
            let mut commands = redis::pipe();
            commands.cmd("ACL").arg(("SETUSER", user, "off"));
            commands.cmd("CLIENT").arg(("KILL", "USER", user));
            commands.exec(&mut admin).expect("the user is shut out");
        }
        Self { server, users, admin }
    }
}

impl Drop for Wall<'_> {
    fn drop(&mut self) {
        for user in self.users {
            let command = ["ACL", "SETUSER", user, "on"];
            // Sentinels close all the connections of a replica that they promote.
            if redis::Cmd::new().arg(&command).exec(&mut self.admin).is_err() {
                self.server.query::<()>(&command);
            }
        }
    }
}

/// Kills a server and starts it with no data.
fn restart_empty(server: &Server, scene: &mut Scene) {
    server.kill();
    let _ = std::fs::remove_file(server.dir().join("dump.rdb"));
    scene.pause(0..200);
    server.restart();
}
