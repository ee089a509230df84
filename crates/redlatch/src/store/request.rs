//! Sends requests to a store until its script has answered.
//!
//! Once an attempt may have run, only the script's own answer settles the request. Failing that,
//! the error carries the id to ask again with.

use std::sync::Arc;

use redis::FromRedisValue;

use super::{Answer, Place, Store, Word};
use crate::backend::{Call, Lua, Member, Request, Value, Words, persist_change};
use crate::error::{Error, Result};
use crate::host::Moment;
use crate::keys;

/// What makes a request take effect once.
pub(crate) enum Id {
    Given(Vec<u8>),
    Drawn([u8; 20]),
}

impl Id {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Given(bytes) => bytes,
            Self::Drawn(bytes) => bytes,
        }
    }
}

/// A change that travels in a batch with others of the same store.
pub(crate) trait Operation: Send + Sync + 'static {
    fn script() -> Arc<Lua>;

    /// Its name in the metrics, if it is counted there.
    fn call(&self) -> Option<&'static str>;

    fn id(&self) -> &Id;

    /// `unique` says that no other request has had this id, nor will once this one is answered.
    fn write(&self, unique: bool, args: &mut Words);
}

struct Attempt<O> {
    place: Arc<Place>,
    operation: Arc<O>,
    unique: bool,
}

impl<O: Operation> Member for Attempt<O> {
    type Answer = Answer;
    const CONFIRM: bool = true;

    fn script() -> Arc<Lua> {
        O::script()
    }

    fn slot(&self) -> u16 {
        self.place.slot
    }

    fn group(&self) -> &[u8] {
        &self.place.head
    }

    fn open(&self, call: &mut Call) {
        call.keys.clone_from(&self.place.keys);
        call.args.push_number(self.place.life());
    }

    fn write(&self, call: &mut Call) {
        self.operation.write(self.unique, &mut call.args);
    }

    fn read(answer: Value) -> Option<Answer> {
        Answer::read(&answer)
    }
}

impl Store {
    /// The caller's id, or else a new one.
    pub fn id(&self, given: Option<Vec<u8>>) -> Result<Id> {
        match given {
            Some(id) => keys::check_name("an id", &id).map(|()| Id::Given(id)),
            None => Ok(Id::Drawn(self.client.core().stores.draw_id())),
        }
    }

    pub async fn apply<O: Operation>(&self, operation: &Arc<O>) -> Result<Answer> {
        let (batcher, config) = (self.batcher()?, &self.client.core().config);
        let mut unique = matches!(operation.id(), Id::Drawn(_));
        let attempt = || {
            let unique = std::mem::take(&mut unique);
            async move {
                loop {
                    let (place, operation) = (self.place.clone(), operation.clone());
                    let sent =
                        batcher.send(Attempt { place, operation, unique }, config.patience());
                    let answer = sent.await?.answer;
                    match answer.word {
                        Word::Stale => self.place.learn(answer.number),
                        Word::Again => {}
                        _ => return Ok(answer),
                    }
                }
            }
        };
        let until = Moment::now() + config.timeout;
        let answer = persist_change(&*batcher.backend, self.place.slot, until, attempt).await;
        let answer = answer.map_err(|failure| {
            let mut error = self.error(failure);
            if let Error::Unknown { id, .. } = &mut error {
                *id = Some(operation.id().bytes().into());
            }
            error
        });
        if let Some(call) = operation.call() {
            let outcome = answer.as_ref().map(|answer| answer.word.outcome());
            crate::metrics::answer(self.kind.metric, &self.name, call, outcome);
        }
        answer
    }

    /// Runs a script that only reads, and gives its reply unless that is a refusal.
    pub async fn read<T: FromRedisValue>(&self, script: Arc<Lua>, args: &[&[u8]]) -> Result<T> {
        let value = self.run(&script, "any", args, false).await.map_err(|error| match error {
            Error::Unknown { server, reason, .. } => Error::Unavailable { server, reason },
            error => error,
        })?;
        match Answer::read(&value) {
            Some(answer) => Err(self.refusal(answer)),
            None => redis::from_redis_value(value).map_err(|_| self.unreadable()),
        }
    }

    /// Runs a script that writes and is safe to repeat, on the store that has this `life`.
    pub(super) async fn write(
        &self,
        script: &Arc<Lua>,
        life: impl ToString,
        args: &[&[u8]],
    ) -> Result<Answer> {
        let value = self.run(script, &life.to_string(), args, true).await?;
        Answer::read(&value).ok_or_else(|| self.unreadable())
    }

    /// [`write`](Self::write) on the store as it is now.
    pub(super) async fn change(&self, script: &Arc<Lua>, args: &[&[u8]]) -> Result<Answer> {
        loop {
            match self.write(script, self.place.life(), args).await? {
                Answer { word: Word::Stale, number, .. } => self.place.learn(number),
                answer => return Ok(answer),
            }
        }
    }

    pub fn unreadable(&self) -> Error {
        self.damaged("holds data that Redlatch did not write")
    }

    async fn run(
        &self,
        script: &Arc<Lua>,
        life: &str,
        args: &[&[u8]],
        confirm: bool,
    ) -> Result<Value> {
        let (backend, config) = (&self.batcher()?.backend, &self.client.core().config);
        let mut call = self.place.call(life);
        for arg in args {
            call.args.push(arg);
        }
        let (script, patience) = (script.clone(), config.patience());
        let request = Request { script, calls: vec![call], patience, confirm, gated: false };
        let (until, attempt) = (Moment::now() + config.timeout, || backend.run_one(&request));
        let reply = persist_change(&**backend, self.place.slot, until, attempt).await;
        reply.map_err(|failure| self.error(failure))
    }
}
