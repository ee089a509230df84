//! A backend whose requests, replies and wake-ups cross a network that delays, drops and repeats
//! them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::machine::Machine;
use super::scenario::Sabotage;
use super::server::Server;
use super::world::World;
use crate::backend::{
    Backend, Call, Cursor, Failure, Fate, Page, Recovery, Reply, Request, Wake, Wakes,
};
use crate::host::Moment;

/// The longest that anything is under way, in ms.
pub(super) const LATEST: u64 = 4000;

/// The probability of each fault, for each message.
#[derive(Clone, Copy, Default)]
pub(super) struct Weather {
    pub lost_request: f64,
    pub lost_reply: f64,
    pub lost_wake: f64,
    pub repeat: f64,
    /// Slow enough to use up a short lease, and sometimes to come after its retry.
    pub slow: f64,
}

/// The way between one process and one server.
pub(super) struct Route {
    pub world: World,
    pub client: Machine,
    pub server: Arc<Server>,
    pub weather: Weather,
    pub sabotage: Sabotage,
    pub cut_until: Mutex<Instant>,
}

impl Route {
    /// Carries one message, and says whether it arrived.
    async fn carry(&self, loss: f64) -> bool {
        let world = &self.world;
        let longest =
            if world.mishap(self.weather.slow) { world.pick(&[200, 900, LATEST]) } else { 3 };
        sleep(world.millis(0..=longest)).await;
        !world.mishap(loss) && *self.cut_until.lock() <= Instant::now()
    }

    /// How many copies of a message there are.
    fn copies(&self) -> usize {
        1 + usize::from(self.world.mishap(self.weather.repeat))
    }
}

/// One runtime's connections over a route.
pub(super) struct Link {
    route: Arc<Route>,
    id: u64,
    wakes: Wakes,
}

impl Link {
    pub fn open(route: &Arc<Route>, wakes: Wakes) -> Arc<dyn Backend> {
        let (id, carrier) = (route.world.draw(0..=u64::MAX), route.clone());
        let wakes: Wakes = Arc::new(move |wake| {
            let message =
                if let Wake::Message(message) = wake { Some(message.to_vec()) } else { None };
            for _ in 0..carrier.copies() {
                let (route, wakes, message) = (carrier.clone(), wakes.clone(), message.clone());
                carrier.client.spawn(async move {
                    if route.carry(route.weather.lost_wake).await {
                        wakes(message.as_deref().map_or(Wake::Disconnected, Wake::Message));
                    }
                });
            }
        });
        Arc::new(Self { route: route.clone(), id, wakes })
    }

    async fn exchange(&self, request: &Request, call: &Call) -> Result<Reply, Failure> {
        let (route, sent) = (self.route.clone(), Moment::now());
        let Some(run) = route.server.run_id() else {
            route.carry(0.0).await;
            return Err(Failure::new(Fate::NotRun, "connection refused"));
        };
        let (script, gated) = (request.script.clone(), request.gated);
        let call = Call { slot: 0, keys: call.keys.clone(), args: call.args.clone() };
        let (answer, answered) = oneshot::channel();
        // On no machine: what has been sent travels on, whatever becomes of its sender.
        tokio::spawn(async move {
            let execute = || route.server.execute(run, route.client.name(), &script, gated, &call);
            let reply =
                if route.carry(route.weather.lost_request).await { execute() } else { None };
            let Some(reply) = reply else { return };
            let reply = async {
                if route.carry(route.weather.lost_reply).await {
                    let _ = answer.send(reply);
                }
            };
            let repeat = async {
                if route.copies() > 1 {
                    let longest = route.world.pick(&[10, LATEST]);
                    sleep(route.world.millis(0..=longest)).await;
                    route.world.log("a request is repeated");
                    execute();
                }
            };
            futures_util::future::join(reply, repeat).await;
        });
        // A loss is met with silence, or now and then with a broken connection.
        let silence = async {
            match answered.await {
                Err(_) if self.route.world.chance(0.7) => std::future::pending().await,
                reply => reply.ok(),
            }
        };
        let value = timeout(request.patience, silence).await.ok().flatten();
        let value = value.ok_or_else(|| Failure::new(Fate::Unknown, "no answer"))??;
        let sent =
            if self.route.sabotage == Sabotage::DeadlineStart { Moment::now() } else { sent };
        Ok(Reply { value, sent })
    }
}

impl Backend for Link {
    fn address(&self) -> &str {
        self.route.server.machine.name()
    }

    fn has_slots(&self) -> bool {
        false
    }

    fn shard(&self, _: u16) -> usize {
        0
    }

    fn run<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Vec<Result<Reply, Failure>>> {
        Box::pin(join_all(request.calls.iter().map(|call| self.exchange(request, call))))
    }

    fn subscribe<'a>(&'a self, _: u16, channel: &'a [u8]) -> BoxFuture<'a, bool> {
        let Route { server, client, weather, .. } = &*self.route;
        Box::pin(async move {
            let arrives = timeout(Duration::from_secs(1), self.route.carry(weather.lost_request));
            server.is_subscribed(self.id, channel)
                || (arrives.await == Ok(true)
                    && server.subscribe(client, self.id, channel, self.wakes.clone()))
        })
    }

    fn is_final(&self, _: u16) -> bool {
        true
    }

    fn recovery(&self) -> BoxFuture<'_, Result<Option<Recovery>, Failure>> {
        Box::pin(async { Err(Failure::new(Fate::Refused, "the simulation does not ask this")) })
    }

    fn scan<'a>(&'a self, _: Cursor, _: &'a [u8]) -> BoxFuture<'a, Result<Page, Failure>> {
        Box::pin(async { Err(Failure::new(Fate::Refused, "the simulation does not scan")) })
    }

    fn sibling(&self, wakes: Wakes) -> Arc<dyn Backend> {
        Self::open(&self.route, wakes)
    }
}
