//! Listens to each sentinel for `+switch-master`. That only saves time: nothing rests on it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Sentinel;
use crate::backend::redis::Common;
use crate::backend::redis::connection::Task;
use crate::backend::redis::informant::Informant;
use crate::backend::redis::listener::Listener;
use crate::backend::{Failure, Fate, Wake, Wakes};
use crate::config::Address;

impl Sentinel {
    pub(super) fn watch(&self, sentinels: &[Arc<Informant>]) {
        let common = self.common.clone();
        let subject = format!("{} ", self.service);
        let on_switch: Wakes = Arc::new(move |wake| {
            if matches!(wake, Wake::Message(text) if text.starts_with(subject.as_bytes())) {
                common.report_failover();
            }
        });
        let mut watchers = self.watchers.lock();
        watchers
            .retain(|at, task| !task.has_ended() && sentinels.iter().any(|it| it.address == *at));
        for address in sentinels.iter().map(|sentinel| &sentinel.address) {
            let listen = || listen(self.common.clone(), address.clone(), on_switch.clone());
            watchers.entry(address.clone()).or_insert_with(|| Task::spawn(listen()));
        }
    }
}

async fn listen(common: Arc<Common>, address: Address, on_switch: Wakes) {
    loop {
        let subscribe = async {
            let login = &common.config.sentinel_login;
            let mut listener =
                Listener::open(&common.dialer, &address, login, on_switch.clone()).await?;
            listener.subscribe(b"+switch-master").await.map(|()| listener)
        };
        match timeout(common.config.timeout, subscribe).await {
            Ok(Ok(mut listener)) => listener.closed().await,
            Ok(Err(Failure { fate: Fate::Refused, .. })) => return,
            _ => {}
        }
        sleep(Duration::from_secs(1)).await;
    }
}
