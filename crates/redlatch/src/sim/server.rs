//! A Redis server, played by the embedded engine with an INFO of its own, that can stop and forget.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;

use super::machine::Machine;
use super::scenario::Sabotage;
use super::world::World;
use crate::backend::{Backend, Call, Failure, Lua, Request, Value, Wake, Wakes, local};
use crate::{Config, Lease, Mode, keys};

/// Commands that rebuild a server's data.
pub(super) type Snapshot = Vec<Vec<String>>;

pub(super) struct Server {
    pub machine: Machine,
    world: World,
    config: Arc<Config>,
    sabotage: Sabotage,
    /// `None` while it is down.
    run: Mutex<Option<Run>>,
    /// Every key that a call has declared.
    keys: Mutex<BTreeSet<String>>,
}

/// From a start to a stop.
struct Run {
    id: u64,
    /// By its wall clock, in whole seconds, as Redis counts its uptime.
    started: u64,
    engine: Arc<dyn Backend>,
    scripts: BTreeMap<String, Arc<Lua>>,
    subscribers: Vec<Subscriber>,
}

struct Subscriber {
    client: Machine,
    link: u64,
    channel: Vec<u8>,
    wakes: Wakes,
    _engine: Arc<dyn Backend>,
}

fn text(word: &[u8]) -> String {
    String::from_utf8_lossy(word).into_owned()
}

impl Server {
    pub fn new(
        world: &World,
        machine: Machine,
        config: &Arc<Config>,
        sabotage: Sabotage,
    ) -> Arc<Self> {
        let (world, config) = (world.clone(), config.clone());
        let server = Self {
            machine,
            world,
            config,
            sabotage,
            run: Mutex::new(None),
            keys: Mutex::default(),
        };
        server.start(&Snapshot::new(), 1000);
        Arc::new(server)
    }

    /// Finishes a call of the engine, which never waits, by this server's clock.
    fn now<T>(&self, call: impl Future<Output = T>) -> T {
        let done = self.machine.enter(|| tokio::task::unconstrained(call).now_or_never());
        done.expect("the engine in memory answers at once")
    }

    fn call(&self, run: &Run, script: Arc<Lua>, call: Call) -> Result<Value, Failure> {
        let patience = Duration::from_secs(5);
        let request = Request { script, calls: vec![call], patience, confirm: false, gated: false };
        self.now(run.engine.run(&request)).remove(0).map(|reply| reply.value)
    }

    fn eval(
        &self,
        run: &Run,
        source: &'static str,
        args: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Value {
        let mut call = Call::default();
        args.into_iter().for_each(|arg| _ = call.args.push(arg));
        self.call(run, Arc::new(Lua::new("own", source.as_bytes())), call).unwrap()
    }

    pub fn start(&self, data: &Snapshot, uptime: u64) {
        let run = Run {
            id: self.world.draw(1..=u64::MAX),
            started: self.machine.wall_clock().as_secs() - uptime,
            engine: self.machine.enter(|| local::open(&self.config, Arc::new(|_| {}))).unwrap(),
            scripts: BTreeMap::new(),
            subscribers: Vec::new(),
        };
        for command in data {
            self.eval(&run, "redis.call(unpack(ARGV))", command);
        }
        self.world.log(format_args!("{} starts with {data:?}", self.machine.name()));
        *self.run.lock() = Some(run);
    }

    pub fn stop(&self) {
        self.world.log(format_args!("{} stops", self.machine.name()));
        self.disconnect(|_| true);
        *self.run.lock() = None;
    }

    /// Names the present run, which a connection does not outlive.
    pub fn run_id(&self) -> Option<u64> {
        self.run.lock().as_ref().map(|run| run.id)
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        let data =
            self.eval(self.run.lock().as_ref()?, include_str!("snapshot.lua"), &*self.keys.lock());
        Some(redis::from_redis_value(data).unwrap())
    }

    /// Whether it is down, or has not yet been up for a whole grace period.
    pub fn is_closed(&self) -> bool {
        let uptime = |run: &Run| self.machine.wall_clock().as_secs() - run.started;
        self.run.lock().as_ref().is_none_or(|run| uptime(run) <= self.config.grace.as_secs() + 1)
    }

    /// For how much longer it lists the lease, in no weaker a mode; `None` if it does not.
    pub fn time_left(&self, lease: &Lease) -> Option<Duration> {
        let source = "local text = redis.call('GET', ARGV[1]) or ''
            if string.find(text, ARGV[3] .. ARGV[4]) then return redis.call('PEXPIRETIME', ARGV[1]) end
            return ARGV[4] == '' and string.find(text, '^rl1:0+:') and tonumber(redis.call('ZSCORE', ARGV[2], ARGV[3]))";
        let (key, token) = (self.config.keys.lock(lease.name()), lease.token().to_string());
        let holders = self.config.keys.side(keys::slot(&key), "holders", lease.name());
        let mode = if lease.mode() == Mode::Exclusive { ":x" } else { "" };
        let words = [key, holders, token.into(), mode.into()];
        let expires = self.eval(self.run.lock().as_ref()?, source, words);
        let expires: Option<u64> = redis::from_redis_value(expires).unwrap();
        Duration::from_millis(expires? + 1).checked_sub(self.machine.wall_clock())
    }

    /// Runs a call that was sent to the run `id`, with the gate that a real server gets.
    pub fn execute(
        &self,
        id: u64,
        from: &str,
        script: &Lua,
        gated: bool,
        sent: &Call,
    ) -> Option<Result<Value, Failure>> {
        self.disconnect(Machine::has_crashed);
        let mut run = self.run.lock();
        let run = run.as_mut().filter(|run| run.id == id)?;
        let mut call = Call::default();
        if gated {
            call.keys.push(self.config.keys.record(None));
            call.args.push("check").push_number(self.config.grace.as_millis());
        }
        sent.keys.iter().for_each(|key| _ = call.keys.push(key));
        sent.args.iter().for_each(|arg| _ = call.args.push(arg));
        self.keys.lock().extend(call.keys.iter().map(text));

        // A last argument, which the script's first statement takes off, stands in for INFO.
        let uptime = self.machine.wall_clock().as_secs() - run.started;
        call.args
            .push(format!("\nrun_id:{id:x}\nmaster_replid:{id:x}\nuptime_in_seconds:{uptime}\n"));
        let patched = run.scripts.entry(script.sha.clone()).or_insert_with(|| {
            let source =
                self.sabotage.patch(text(&script.source)).replace("call('INFO', section)", "INFO");
            let source = format!("local INFO = table.remove(ARGV) {source}");
            Arc::new(Lua::new(script.name.clone(), source.into_bytes()))
        });
        let patched = patched.clone();
        let reply = self.call(run, patched, call);

        let words = sent.keys.iter().filter(|key| !key.contains(&b'{')).chain(sent.args.iter());
        let words: Vec<_> = words.map(text).collect();
        let (name, script) = (self.machine.name(), &script.name);
        match &reply {
            Ok(value) => self
                .world
                .log(format_args!("{name} <- {from} {script} {words:?} = {}", show(value))),
            Err(failure) => {
                self.world.fail(format!("script: {script} {words:?}: {}", failure.reason))
            }
        }
        Some(reply)
    }

    pub fn is_subscribed(&self, link: u64, channel: &[u8]) -> bool {
        let run = self.run.lock();
        run.iter().flat_map(|run| &run.subscribers).any(|s| s.link == link && s.channel == channel)
    }

    pub fn subscribe(&self, client: &Machine, link: u64, channel: &[u8], wakes: Wakes) -> bool {
        let is_subscribed = self.is_subscribed(link, channel);
        let Some(run) = &mut *self.run.lock() else { return false };
        if !is_subscribed {
            let (client, _engine) = (client.clone(), run.engine.sibling(wakes.clone()));
            assert!(self.now(_engine.subscribe(0, channel)));
            run.subscribers.push(Subscriber {
                client,
                link,
                channel: channel.into(),
                wakes,
                _engine,
            });
        }
        true
    }

    /// Ends the subscriptions of some clients.
    pub fn disconnect(&self, which: impl Fn(&Machine) -> bool) {
        if let Some(run) = &mut *self.run.lock() {
            for subscriber in run.subscribers.extract_if(.., |subscriber| which(&subscriber.client))
            {
                (subscriber.wakes)(Wake::Disconnected);
            }
        }
    }
}

fn show(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(" "))
        }
        Value::BulkString(bytes) => text(bytes),
        Value::Int(number) => number.to_string(),
        other => format!("{other:?}"),
    }
}
