//! An open store and the Lua state that works on it. Each call is one transaction.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::fault::Result;
use super::file::Files;
use super::flush::Chores;
use super::lua::Vm;
use super::store::{Flush, Store};
use super::wake::{Post, Subscription};
use crate::backend::{Call, Failure, Lua, Reply, Request, Wakes, Words};
use crate::config::Config;
use crate::host::Moment;

/// A call, in a form that another thread can run.
pub(super) struct Order {
    config: Arc<Config>,
    script: Arc<Lua>,
    keys: Words,
    args: Words,
    gated: bool,
    /// The processor time after which the script is stopped.
    limit: Duration,
}

impl Order {
    pub fn new(config: &Arc<Config>, request: &Request, call: &Call) -> Self {
        Self {
            config: Arc::clone(config),
            script: Arc::clone(&request.script),
            keys: call.keys.clone(),
            args: call.args.clone(),
            gated: request.gated,
            limit: request.patience.clamp(Duration::from_secs(1), Duration::from_secs(5)),
        }
    }
}

pub(super) struct Engine {
    store: Arc<Mutex<Store>>,
    vm: Vm,
    files: Option<Files>,
    has_lasting_writes: bool,
    flush: Flush,
}

impl Engine {
    pub fn new(store: Store, files: Option<Files>) -> Result<Self> {
        let store = Arc::new(Mutex::new(store));
        Ok(Self {
            vm: Vm::new(&store)?,
            store,
            files,
            has_lasting_writes: false,
            flush: Flush::Never,
        })
    }

    pub fn in_memory() -> Result<Self> {
        let db = rusqlite::Connection::open_in_memory()?;
        Store::format(&db)?;
        Self::new(Store::new(db, Post::in_memory())?, None)
    }

    /// Whether the files that it has open still go by their names.
    pub fn is_current(&self) -> bool {
        self.files.as_ref().is_none_or(Files::are_current)
    }

    /// The outer error leaves the store as it was; the inner one is the script's own.
    pub fn run(&mut self, order: &Order) -> Result<Result<Reply, Failure>> {
        let (sent, record) = (Moment::now(), order.config.keys.record(None));
        let value = self.transaction(&record, |engine| {
            let (mut digits, left) =
                (itoa::Buffer::new(), engine.store.lock().grace_left(order.config.grace));
            let gate = [if left > 0 { "restart" } else { "open" }, digits.format(left)];
            let gate = gate.into_iter().filter(|_| order.gated).map(str::as_bytes);
            let keys = order.gated.then_some(&record[..]).into_iter().chain(order.keys.iter());
            engine.vm.run(&order.script, keys, gate.chain(order.args.iter()), order.limit)
        })?;
        Ok(value.map(|value| Reply { value, sent }))
    }

    pub fn subscribe(&mut self, channel: Vec<u8>, wakes: Wakes) -> Result<Subscription> {
        self.transact(|store| store.subscribe(channel, wakes))
    }

    pub fn transact<T>(&mut self, work: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
        self.transaction(b"", |engine| work(&mut engine.store.lock()))
    }

    /// Commits what `work` did unless it fails. The server's `record` alone is not worth a flush.
    fn transaction<T>(
        &mut self,
        record: &[u8],
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let begun = self.store.lock().begin();
        let done = begun.and_then(|()| work(self));
        let mut store = self.store.lock();
        let (done, commit) = done
            .and_then(|done| Ok((done, store.commit(record)?)))
            .inspect_err(|_| store.roll_back())?;
        self.has_lasting_writes |= commit.lasting_data;
        self.flush = self.flush.max(commit.flush);
        Ok(done)
    }

    pub fn take_chores(&mut self) -> Chores {
        let log = self.files.as_ref().map(|files| &files.log);
        Chores::new(log, std::mem::take(&mut self.flush), self.store.lock().take_mail())
    }

    /// Moves lasting data from the log into the file, which may then be copied alone.
    pub fn tidy(&mut self) {
        if self.has_lasting_writes && self.files.as_ref().is_some_and(Files::are_current) {
            self.store.lock().checkpoint();
        }
    }
}
