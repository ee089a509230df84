//! One run: its machines, the faults that befall them, and the checks once those have stopped.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::judge::Judge;
use super::machine::Machine;
use super::network::{LATEST, Link, Route, Weather};
use super::server::Server;
use super::work::{Caller, LONGEST_TTL, Parcels};
use super::world::{Report, World};
use crate::{Client, Config};

/// How long every caller has to finish, once the faults have stopped.
const TO_FINISH: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scenario {
    /// Only wake-ups are lost, so nothing may fail or expire, and order holds.
    Calm,
    /// One caller loses replies, and must never find the lock busy.
    Alone,
    /// Messages are slow, lost and repeated, and routes are cut.
    Lossy,
    /// Processes also pause and crash.
    Crashes,
    /// The server also restarts, with all, some or none of its data.
    Restarts,
    /// All of that, on three servers whose clocks disagree.
    Redlock,
    /// The same, with callers that mostly read, upgrade, downgrade, extend and detach, so that the
    /// servers come to differ on a lease.
    Edits,
}

impl Scenario {
    pub const ALL: [Self; 7] = [
        Self::Calm,
        Self::Alone,
        Self::Lossy,
        Self::Crashes,
        Self::Restarts,
        Self::Redlock,
        Self::Edits,
    ];

    pub fn of(seed: u64) -> Self {
        Self::ALL[(seed % Self::ALL.len() as u64) as usize]
    }

    pub fn has_expiries(self) -> bool {
        !matches!(self, Self::Calm | Self::Alone)
    }

    pub fn has_restarts(self) -> bool {
        self == Self::Restarts || self.is_redlock()
    }

    pub fn is_redlock(self) -> bool {
        matches!(self, Self::Redlock | Self::Edits)
    }

    fn weather(self, world: &World) -> Weather {
        let rate = || world.pick(&[if self == Self::Edits { 0.2 } else { 0.0 }, 0.02, 0.1]);
        match self {
            Self::Calm => Weather { lost_wake: rate(), ..Weather::default() },
            Self::Alone => Weather { lost_reply: 0.1, ..Weather::default() },
            _ => {
                let [lost_request, lost_reply, lost_wake, repeat, slow] = [(); 5].map(|()| rate());
                Weather { lost_request, lost_reply, lost_wake, repeat, slow }
            }
        }
    }
}

/// A protection to take out, to show that the checks notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sabotage {
    None,
    /// Leases count from the reply, not from the request.
    DeadlineStart,
    /// In every script, one text is replaced by another.
    Lua(&'static str, &'static str),
}

impl Sabotage {
    pub fn patch(self, source: String) -> String {
        if let Self::Lua(old, new) = self { source.replace(old, new) } else { source }
    }
}

struct Process {
    machine: Machine,
    routes: Vec<Arc<Route>>,
    /// Kept so that the keeper goes on clearing up after the callers have finished.
    client: Arc<Mutex<Option<Client>>>,
    /// Each caller holds a clone.
    callers: Arc<()>,
}

struct Run {
    world: World,
    scenario: Scenario,
    sabotage: Sabotage,
    weather: Weather,
    config: Arc<Config>,
    judge: Arc<Judge>,
    parcels: Arc<Parcels>,
    servers: Vec<Arc<Server>>,
    processes: Vec<Process>,
}

pub(super) fn simulate(seed: u64, sabotage: Sabotage) -> Report {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        let mut run = Run::new(seed, sabotage).await;
        run.disturb().await;
        run.conclude().await;
        let report = run.world.report();
        for process in &run.processes {
            process.crash();
        }
        run.servers.iter().for_each(|server| server.stop());
        sleep(Duration::from_millis(1)).await;
        report
    })
}

impl Process {
    fn crash(&self) {
        self.machine.crash();
        self.machine.enter(|| *self.client.lock() = None);
    }
}

impl Run {
    async fn new(seed: u64, sabotage: Sabotage) -> Self {
        let (world, scenario) = (World::new(seed), Scenario::of(seed));
        let config = Arc::new("memory:".parse::<Config>().unwrap());
        let server = |n| {
            // A server that forgets relies on its clock for fences, within the grace period.
            let machine = Machine::new(&world, format!("S{n}"), 0..=5000);
            Server::new(&world, machine, &config, sabotage)
        };
        let count = if scenario.is_redlock() { 3 } else { 1 };
        let servers: Vec<_> = (0..count).map(server).collect();
        let mut run = Self {
            weather: scenario.weather(&world),
            judge: Arc::new(Judge::new(&world, scenario, &servers)),
            servers,
            parcels: Arc::default(),
            processes: Vec::new(),
            world,
            scenario,
            sabotage,
            config,
        };
        for _ in 0..if scenario == Scenario::Alone { 1 } else { run.world.draw(2..=4) } {
            run.start_process().await;
        }
        run
    }

    async fn start_process(&mut self) {
        let Self { world, scenario, sabotage, weather, .. } = self;
        let machine = Machine::new(world, format!("P{}", self.processes.len()), 0..=1 << 30);
        let route = |server: &Arc<Server>| {
            let (world, client, server) = (world.clone(), machine.clone(), server.clone());
            let cut_until = Mutex::new(Instant::now());
            Arc::new(Route {
                world,
                client,
                server,
                weather: *weather,
                sabotage: *sabotage,
                cut_until,
            })
        };
        let routes: Vec<_> = self.servers.iter().map(route).collect();
        let (config, ways) = (Config::clone(&self.config), routes.clone());
        let (connected, client) = tokio::sync::oneshot::channel();
        machine.spawn(async move {
            let links = async |_, wakes| {
                Ok(ways.iter().map(|way| Link::open(way, Arc::clone(&wakes))).collect())
            };
            let _ = connected.send(Client::assemble(config, links).await.unwrap());
        });
        let Ok(Ok(client)) = tokio::time::timeout(TO_FINISH, client).await else { return };

        let callers = Arc::new(());
        for n in 0..if *scenario == Scenario::Alone { 1 } else { world.draw(1..=3) } {
            let caller = Caller {
                who: format!("{}.{n}", machine.name()),
                world: world.clone(),
                scenario: *scenario,
                machine: machine.clone(),
                client: client.clone(),
                judge: self.judge.clone(),
                parcels: self.parcels.clone(),
            };
            let running = callers.clone();
            machine.spawn(async move {
                caller.run().await;
                drop(running);
            });
        }
        let client = Arc::new(Mutex::new(Some(client)));
        self.processes.push(Process { machine, routes, client, callers });
    }

    fn live(&self) -> impl Iterator<Item = &Process> {
        self.processes.iter().filter(|process| !process.machine.has_crashed())
    }

    async fn disturb(&mut self) {
        let world = self.world.clone();
        let end = Duration::from_secs(if self.scenario.has_restarts() { 40 } else { 20 });
        while world.elapsed() < end && !world.has_failed() {
            sleep(world.millis(0..=1500)).await;
            let process = world.pick(&self.live().collect::<Vec<_>>());
            let (machine, route) = (&process.machine, world.pick(&process.routes));
            let longest = world.pick(&[100, 1500, 5000]);
            let (time, who, server) =
                (world.millis(0..=longest), machine.name(), route.server.machine.name());
            match world.draw(0..=19) {
                _ if !self.scenario.has_expiries() => {}
                0..=2 => {
                    world.log(format_args!("{who} is cut off from {server} for {time:?}"));
                    *route.cut_until.lock() = Instant::now() + time;
                }
                3..=4 => {
                    world.log(format_args!("{who} loses its subscriptions on {server}"));
                    route.server.disconnect(|client| client.name() == who);
                }
                _ if self.scenario == Scenario::Lossy => {}
                n @ 5..=10 => {
                    let what = if n < 9 { "pauses" } else { "blocks its executor" };
                    world.log(format_args!("{who} {what} for {time:?}"));
                    machine.pause(time, n < 9);
                }
                11 => {
                    world.log(format_args!("{who} crashes"));
                    process.crash();
                    self.start_process().await;
                }
                12 if self.scenario.has_restarts() => restart(&world, &route.server, time).await,
                _ => {}
            }
        }
        world.heal();
    }

    /// Fails with `failure` unless `condition` comes to hold within `limit`.
    async fn expect(&self, limit: Duration, failure: impl Fn() -> Option<String>) {
        let end = Instant::now() + limit;
        while let Some(failure) = failure().filter(|_| !self.world.has_failed()) {
            if Instant::now() >= end {
                return self.world.fail(failure);
            }
            sleep(Duration::from_millis(50).max(limit / 100)).await;
        }
    }

    async fn conclude(&self) {
        let find = |failure: &str, is_busy: fn(&Process) -> bool| {
            self.live()
                .find(|process| is_busy(process))
                .map(|p| format!("{failure} {}", p.machine.name()))
        };
        let is_calling = |process: &Process| Arc::strong_count(&process.callers) > 1;
        self.expect(TO_FINISH, || find("progress: a caller still waits on", is_calling)).await;

        // Where no request was lost, nothing may be left to expire.
        let late = LONGEST_TTL + Duration::from_millis(3 * LATEST);
        let limit = if self.scenario == Scenario::Calm { Duration::from_millis(100) } else { late };
        let record = self.config.keys.record(None);
        self.expect(limit, || {
            let mut data = self.servers.iter().filter_map(|server| server.snapshot()).flatten();
            data.find(|command| command[1].as_bytes() != record)
                .map(|left| format!("clean: {left:?}"))
        })
        .await;

        for process in self.live() {
            process.machine.enter(|| *process.client.lock() = None);
        }
        self.expect(late, || {
            find("clean: a task outlives its client on", |p| !p.machine.is_idle())
        })
        .await;
    }
}

/// The data that comes back is none, or a snapshot from just before the stop or a while before.
async fn restart(world: &World, server: &Server, downtime: Duration) {
    let data = server.snapshot().filter(|_| world.chance(0.6));
    let age = world.pick(&[0, 300, 3000]);
    if age > 0 {
        sleep(world.millis(0..=age)).await;
    }
    server.stop();
    sleep(downtime).await;
    server.start(&data.unwrap_or_default(), 0);
}
