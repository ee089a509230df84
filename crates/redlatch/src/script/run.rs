//! Sends a user's script, and reads what `lua/script/run.lua` says of it.
//!
//! A call is sent again only if the server did not run it, or the script is marked safe to repeat.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::source::Wrapping;
use super::trace::{bytes, step};
use super::{Call, Step, Trace, Value};
use crate::backend::{self, Backend, Failure, Fate, Lua, Request, persist_change};
use crate::error::{Error, Loss, Result, printable};
use crate::host::Moment;
use crate::{Client, keys};

struct Run<'a> {
    client: &'a Client,
    backend: &'a dyn Backend,
    call: Call,
    /// An earlier attempt may have run.
    in_doubt: bool,
}

pub(super) async fn run(client: &Client, call: Call, traced: bool) -> Trace {
    let mut steps = Vec::new();
    let result = async {
        let backend = &*client.only_server("script")?.backend;
        let mut run = Run { client, backend, call, in_doubt: false };
        let reply = run.send(traced).await?;
        run.read(reply, &mut steps).await
    };
    Trace { result: result.await, steps }
}

impl Run<'_> {
    async fn send(&mut self, traced: bool) -> Result<Value> {
        let (script, config) = (self.call.script.clone(), &self.client.core().config);
        let guarded = self.call.guard.is_some();
        let lua = script.chunk(Wrapping { atomic: script.atomic, traced, guarded });
        // The one attempt that may run gets nearly all the time.
        let patience = if script.repeatable { config.patience() } else { config.timeout * 9 / 10 };
        let request = request(lua, self.words()?, patience);
        let lease = self.call.guard.as_ref().and_then(|guard| guard.lease.as_ref());
        let in_doubt = AtomicBool::new(false);
        let attempt = || async {
            if let Some(Err(lost)) = lease.map(|lease| lease.check()) {
                return Ok(Err(lost));
            }
            match self.backend.run_one(&request).await {
                Err(failure) if failure.fate == Fate::Unknown && !script.repeatable => {
                    Ok(Err(self.client.core().lane.error(failure)))
                }
                Err(failure) => {
                    let may_have_run = failure.fate == Fate::Unknown;
                    in_doubt.fetch_or(may_have_run, Relaxed);
                    Err(failure)
                }
                Ok(value) => Ok(Ok(value)),
            }
        };
        let (slot, until) = (request.calls[0].slot, Moment::now() + config.timeout);
        let outcome = persist_change(self.backend, slot, until, attempt).await;
        self.in_doubt = in_doubt.into_inner();
        match outcome {
            Ok(Err(lost @ Error::Lost { .. })) => Err(self.unless_in_doubt(lost)),
            Ok(outcome) => outcome,
            Err(failure) => Err(Box::pin(explain(self.client, &script, failure)).await),
        }
    }

    /// The KEYS and ARGV: the caller's, and the guard's after them.
    fn words(&mut self) -> Result<backend::Call> {
        let (call, store) = (&mut self.call, &self.client.core().config.keys);
        let mut words = std::mem::take(&mut call.words);
        let lock = call.guard.as_ref().map(|guard| store.lock(&guard.name));
        let all = || words.keys.iter().chain(lock.as_deref());
        let first = all().next().filter(|_| self.backend.has_slots());
        if let Some(first) = first {
            let slot = keys::slot(first);
            if let Some(other) = all().find(|key| keys::slot(key) != slot) {
                return Err(Error::Invalid(format!(
                    "script \"{}\" needs its keys, and its lock if it is guarded, in one cluster \
                     slot, but \"{}\" and \"{}\" are in two; give them the same hash tag, as in \
                     {{order:7}}:state and {{order:7}}:items",
                    call.script.name,
                    printable(first),
                    printable(other),
                )));
            }
            words.slot = slot;
            if call.script.atomic {
                // While a slot migrates, a key that a script empties cannot be written back. A key
                // that never exists makes the server put the script off until the slot has moved.
                words.keys.push(store.side(slot, "absent", b""));
            }
        }
        if let Some((guard, lock)) = call.guard.as_ref().zip(lock) {
            keys::check_name("a lock's name", &guard.name)?;
            words.keys.push(&lock).push(store.side(keys::slot(&lock), "holders", &guard.name));
            words.args.push(guard.token.to_string());
        }
        Ok(words)
    }

    async fn read(&self, reply: Value, steps: &mut Vec<Step>) -> Result<Value> {
        let Value::Array(items) = reply else { return Ok(reply) };
        let mut items = items.into_iter();
        let mut next = || items.next().unwrap_or(Value::Nil);
        let ending = bytes(next());
        if let Value::Array(recorded) = next() {
            steps.extend(recorded.into_iter().filter_map(step));
        }
        match &ending[..] {
            b"done" => Ok(next()),
            b"lost" => Err(self.unless_in_doubt(Box::pin(self.lost()).await)),
            _ => {
                let (message, line, kept) = (bytes(next()), next(), bytes(next()));
                let line = redis::from_redis_value(line).ok().filter(|&line| line > 0);
                let script = &self.call.script;
                let mut error = script.error(&String::from_utf8_lossy(&message), line);
                if let (Error::Script { message, .. }, [_, ..]) = (&mut error, &kept[..]) {
                    *message += &format!("; not all its writes were undone: {}", printable(&kept));
                }
                Err(error)
            }
        }
    }

    /// A server that has just forgotten may yet get the lease back from its holder.
    async fn lost(&self) -> Error {
        match self.backend.recovery().await {
            Ok(Some(backend::Recovery { left, cause })) => {
                Error::Recovering { server: self.backend.address().into(), cause, left }
            }
            _ => {
                let name = self.call.guard.as_ref().map(|guard| printable(&guard.name));
                Error::Lost { name: name.unwrap_or_default(), reason: Loss::Removed }
            }
        }
    }

    fn unless_in_doubt(&self, error: Error) -> Error {
        if !self.in_doubt {
            return error;
        }
        let reason = format!("the script could not be sent again: {error}");
        Failure::new(Fate::Unknown, reason).into_error(self.backend.address())
    }
}

pub(super) fn request(script: Arc<Lua>, call: backend::Call, patience: Duration) -> Request {
    Request { script, calls: vec![call], patience, confirm: false, gated: false }
}

/// The error for a script that the server would not run, or ended from outside.
pub(super) async fn explain(
    client: &Client,
    script: &super::Script,
    mut failure: Failure,
) -> Error {
    if &*failure.code == "BUSY" {
        let cure = "; `redlatch eval --kill` stops a script that has not written";
        failure.reason = (failure.reason.into_string() + cure).into();
    }
    if failure.fate != Fate::Refused || &*failure.code != "ERR" {
        return client.core().lane.error(failure);
    }
    if failure.reason.contains("Error compiling script")
        && let Ok(batcher) = client.only_server("script")
    {
        // What surrounds the source can shift a syntax error, so the source is compiled alone.
        let (inert, patience) = (script.text.source.inert(), client.core().config.patience());
        let alone = batcher.backend.run_one(&request(inert, Default::default(), patience)).await;
        failure = alone.err().filter(|it| it.fate == Fate::Refused).unwrap_or(failure);
        if script.text.source.has_header() && failure.reason.contains("near '#'") {
            return script.error("a #! line with flags needs Redis 7 or later", Some(1));
        }
    }
    script.error(&failure.reason, None)
}
