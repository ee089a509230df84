//! Creating, tuning and deleting a store.

use std::time::Duration;

use super::{Store, Word, check_span};
use crate::backend::{lua, persist};
use crate::error::{Error, Result};
use crate::host::Moment;

const KEEP_IDS: Duration = Duration::from_secs(24 * 3600);

impl Store {
    /// Creates it with a first `entry` in its log, if that is not empty, and with more fields in
    /// its `head`. It says `false`, and changes nothing, if it exists.
    pub async fn create(&self, entry: &[&str], head: &[&str]) -> Result<bool> {
        let core = self.client.core();
        let (life, deadline) = (core.stores.draw_life(), Moment::now() + core.config.timeout);
        // The first request is void, and learns the server's time.
        let mut void_after = 0;
        while Moment::now() < deadline {
            let numbers = [life, void_after, KEEP_IDS.as_millis() as u64, entry.len() as u64];
            let numbers = numbers.map(|number| number.to_string());
            let words = numbers.iter().map(String::as_str).chain([entry, head].concat());
            let args: Vec<_> = words.map(str::as_bytes).collect();
            let answer = self.write(&lua!("store/create", "store"), "any", &args).await?;
            match answer.word {
                Word::Again if void_after == 0 => self.check_durable().await?,
                Word::Again => {}
                Word::Done => {
                    self.place.learn(life);
                    return Ok(true);
                }
                Word::Exists => return Ok(false),
                _ => return Err(self.refusal(answer)),
            }
            void_after = answer.number + core.config.patience().as_millis() as u64;
        }
        let reason = "its answers come too slowly; raise timeout".into();
        Err(Error::Unavailable { server: core.lane.address(), reason })
    }

    async fn check_durable(&self) -> Result<()> {
        let (backend, core) = (&self.batcher()?.backend, self.client.core());
        if core.config.accept_data_loss {
            return Ok(());
        }
        let until = Moment::now() + core.config.timeout;
        let frailty = persist(until, || backend.frailty(self.place.slot)).await;
        let Some(frailty) = frailty.map_err(|failure| core.lane.unavailable(failure))? else {
            return Ok(());
        };
        let reason = format!(
            "it could lose {}: {frailty}, or add accept=data-loss to the URL",
            self.title()
        );
        Err(Error::Refused { server: core.lane.address(), reason })
    }

    pub async fn keep_ids(&self, span: Duration) -> Result<()> {
        let millis = check_span("the time that ids are kept", span)?.to_string();
        let answer = self.change(&lua!("store/keep", "store"), &[millis.as_bytes()]).await?;
        if answer.word == Word::Done { Ok(()) } else { Err(self.refusal(answer)) }
    }

    /// Says whether it existed.
    pub async fn delete(&self) -> Result<bool> {
        let script = lua!("store/delete", "store");
        let found = self.write(&script, 0, &[]).await?;
        let answer = match found.word {
            Word::Missing => return Ok(false),
            Word::Stale => self.write(&script, found.number, &[]).await?,
            _ => found,
        };
        match answer.word {
            // Whatever has the name now, the life that was found is over.
            Word::Done | Word::Missing | Word::Stale => Ok(true),
            _ => Err(self.refusal(answer)),
        }
    }
}
