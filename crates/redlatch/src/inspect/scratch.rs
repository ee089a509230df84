//! A prefix for one experiment, which can be cleared away without a scan.

use rand::RngExt;

use crate::backend::{Call, Request, lua, persist};
use crate::error::Result;
use crate::host::{self, Moment};
use crate::{Config, keys};

/// Records deleted in one pipeline.
const AT_ONCE: usize = 256;

/// A new prefix inside that of a [`Config`], where an ACL for the one covers the other.
#[derive(Debug)]
pub struct Scratch(Config);

impl Scratch {
    /// Draws the prefix. It does no I/O.
    pub fn new(config: Config) -> Self {
        let own = format!("redlatch:scratch-{:016x}:", host::rng().random::<u64>());
        let prefix = [config.keys.prefix(), own.as_bytes()].concat();
        Self(config.prefix(prefix))
    }

    /// The settings for clients that work under it.
    pub fn config(&self) -> Config {
        self.0.clone()
    }

    /// Deletes all that locks leave behind once they are released: the server's records. Drop its
    /// clients first.
    ///
    /// # Errors
    ///
    /// If a server could not be cleared; the others still are.
    pub async fn clear(self) -> Result<()> {
        let (client, config) = (super::onlooker(&self.0).await?, &self.0);
        let call = |slot| {
            let key = config.keys.record(slot);
            let mut call = Call { slot: keys::slot(&key), ..Call::default() };
            call.keys.push(key);
            call
        };
        let mut outcome = Ok(());
        for backend in client.core().lane.backends() {
            let slots = (0..keys::SLOTS).filter(|_| backend.has_slots()).map(Some);
            for slots in slots.chain([None]).collect::<Vec<_>>().chunks(AT_ONCE) {
                let request = Request {
                    script: lua!("server/forget"),
                    calls: slots.iter().copied().map(call).collect(),
                    patience: config.patience(),
                    confirm: false,
                    gated: false,
                };
                let attempt = || async {
                    backend.run(&request).await.into_iter().try_for_each(|it| it.map(drop))
                };
                if let Err(failure) = persist(Moment::now() + config.timeout, attempt).await {
                    outcome = Err(failure.into_error(backend.address()));
                    break;
                }
            }
        }
        outcome
    }
}
