//! The embedded engine: the same Lua scripts, run in this process over SQLite.
//!
//! A call goes from here to the [`site`] that has the store, waits for its turn there, and runs as
//! one transaction of the [`engine`].

mod commands;
mod engine;
mod fault;
mod file;
mod flush;
mod lua;
mod registry;
mod site;
mod store;
mod wake;

use std::sync::Arc;

use futures_util::future::{BoxFuture, TryFutureExt};

use self::engine::Order;
use self::registry::Handle;
#[cfg(feature = "internal")]
pub(crate) use self::registry::keep_files_across_forks;
use self::wake::Subscription;
use super::{Backend, Cursor, Failure, Page, Recovery, Reply, Request, Wakes};
use crate::config::{Config, Target};
use crate::error::{Result, printable};
use crate::host::Moment;

struct Local {
    config: Arc<Config>,
    address: Arc<str>,
    site: Handle,
    wakes: Wakes,
    subscriptions: tokio::sync::Mutex<Vec<Subscription>>,
}

/// Opens the file that `config` names, or else a new store in memory.
pub(crate) fn open(config: &Arc<Config>, wakes: Wakes) -> Result<Arc<dyn Backend>> {
    let (address, site) = match &config.target {
        Target::Local(path) => {
            let name = printable(path.as_os_str().as_encoded_bytes());
            (format!("local:{name}"), Handle::file(path))
        }
        _ => ("memory:".to_owned(), Ok(Handle::memory())),
    };
    let site = site.and_then(|site| site.check().map(|()| site));
    Ok(Arc::new(Local {
        config: Arc::clone(config),
        site: site.map_err(|fault| Failure::from(fault).into_error(&address))?,
        address: address.into(),
        wakes,
        subscriptions: Default::default(),
    }))
}

impl Backend for Local {
    fn address(&self) -> &str {
        &self.address
    }

    fn has_slots(&self) -> bool {
        false
    }

    fn shard(&self, _: u16) -> usize {
        0
    }

    fn run<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Vec<Result<Reply, Failure>>> {
        Box::pin(async move {
            let deadline = Moment::now() + request.patience;
            let mut results = Vec::with_capacity(request.calls.len());
            for call in &request.calls {
                let order = Order::new(&self.config, request, call);
                let result = self.site.visit(deadline.left(), move |engine| engine.run(&order));
                results.push(result.await.flatten());
            }
            results
        })
    }

    fn reach(&self, _: u16) -> BoxFuture<'_, Result<(), Failure>> {
        let turn = self.site.visit(self.config.patience(), |_| Ok(()));
        Box::pin(turn.map_err(Failure::without_effect))
    }

    fn subscribe<'a>(&'a self, _: u16, channel: &'a [u8]) -> BoxFuture<'a, bool> {
        Box::pin(async move {
            let mut subscriptions = self.subscriptions.lock().await;
            subscriptions.retain(Subscription::is_live);
            if subscriptions.iter().any(|subscription| subscription.channel() == channel) {
                return true;
            }
            let (channel, wakes) = (channel.to_vec(), Arc::clone(&self.wakes));
            let subscribe = move |engine: &mut engine::Engine| engine.subscribe(channel, wakes);
            let made = self.site.visit(self.config.patience(), subscribe).await;
            made.ok().and_then(Subscription::listen).map(|made| subscriptions.push(made)).is_some()
        })
    }

    fn is_final(&self, _: u16) -> bool {
        true
    }

    fn recovery(&self) -> BoxFuture<'_, Result<Option<Recovery>, Failure>> {
        let grace = self.config.grace;
        Box::pin(self.site.visit(self.config.patience(), move |engine| {
            let left = engine.transact(|store| Ok(store.grace_left(grace)))?;
            Ok((left > 0).then(|| Recovery::new(left, b"restart")))
        }))
    }

    fn scan<'a>(&'a self, _: Cursor, pattern: &'a [u8]) -> BoxFuture<'a, Result<Page, Failure>> {
        let pattern = pattern.to_vec();
        Box::pin(self.site.visit(self.config.patience(), move |engine| {
            Ok(Page { keys: engine.transact(|store| store.strings(&pattern))?, next: None })
        }))
    }

    fn sibling(&self, wakes: Wakes) -> Arc<dyn Backend> {
        Arc::new(Self {
            config: Arc::clone(&self.config),
            address: Arc::clone(&self.address),
            site: self.site.clone(),
            wakes,
            subscriptions: Default::default(),
        })
    }
}

#[cfg(test)]
mod tests;
