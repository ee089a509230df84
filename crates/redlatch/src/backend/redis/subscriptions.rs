//! The channels that one node's listener is subscribed to.

use std::time::Duration;

use tokio::time::Instant;

use super::Common;
use super::listener::Listener;
use crate::backend::{Failure, Fate, Wake};
use crate::config::Address;

/// How long a channel that the server refused is not asked for again.
const REFUSAL_KEPT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Subscriptions {
    listening: Option<Listening>,
    refused: Vec<(Vec<u8>, Instant)>,
}

struct Listening {
    listener: Listener,
    channels: Vec<Vec<u8>>,
    farewell: Farewell,
}

/// Tells the client when subscriptions that it counts on are dropped.
struct Farewell(Option<crate::backend::Wakes>);

impl Drop for Farewell {
    fn drop(&mut self) {
        if let Some(wakes) = &self.0 {
            wakes(Wake::Disconnected);
        }
    }
}

impl Subscriptions {
    /// Whether `channel` is subscribed, if that is known without asking.
    pub fn known(&mut self, channel: &[u8]) -> Option<bool> {
        self.listening.take_if(|listening| !listening.listener.is_open());
        if self.listening.as_ref().is_some_and(|it| it.channels.iter().any(|it| it == channel)) {
            return Some(true);
        }
        self.refused.retain(|(_, at)| at.elapsed() < REFUSAL_KEPT);
        self.refused.iter().any(|(refused, _)| refused == channel).then_some(false)
    }

    pub async fn add(&mut self, common: &Common, address: &Address, channel: &[u8]) -> bool {
        let outcome = self.subscribe(common, address, channel).await;
        if let Err(failure) = &outcome {
            tracing::debug!(%address, reason = %failure.reason, "cannot subscribe; polling instead");
            if failure.fate == Fate::Refused {
                self.refused.push((channel.to_vec(), Instant::now()));
            }
        }
        outcome.is_ok()
    }

    async fn subscribe(
        &mut self,
        common: &Common,
        address: &Address,
        channel: &[u8],
    ) -> Result<(), Failure> {
        // Taken out, so that a cancelled call leaves no listener with an answer pending.
        let mut listening = match self.listening.take() {
            Some(listening) => listening,
            None => {
                let (login, wakes) = (&common.config.login, common.wakes.clone());
                let listener = Listener::open(&common.dialer, address, login, wakes).await?;
                Listening { listener, channels: Vec::new(), farewell: Farewell(None) }
            }
        };
        let outcome = listening.listener.subscribe(channel).await;
        if outcome.is_ok() {
            listening.channels.push(channel.to_vec());
            listening.farewell.0 = Some(common.wakes.clone());
        }
        self.listening = Some(listening).filter(|listening| !listening.channels.is_empty());
        outcome
    }
}
