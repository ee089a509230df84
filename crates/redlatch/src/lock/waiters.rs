//! Brings wake-ups to this client's waiters, and remembers which locks are contended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::token::{Fence, Token};
use crate::backend::Wake;
use crate::keys::{Keys, SLOTS};

/// A grant that a release made to a waiter, good for a short time unless it is prolonged.
#[derive(Clone, Copy)]
pub(super) struct Offer {
    pub fence: Fence,
    pub millis: u64,
}

#[derive(Default)]
struct Mailbox {
    offer: Mutex<Option<Offer>>,
    woken: Notify,
}

pub(crate) struct Waiters {
    /// The 16 digits that end `channel`.
    pub(super) id: String,
    pub(super) channel: Vec<u8>,
    mailboxes: Mutex<BTreeMap<Token, Arc<Mailbox>>>,
    /// A bit per slot. A wrong guess costs one request, and corrects the bit.
    crowded: Box<[AtomicU64]>,
}

impl Waiters {
    pub fn new(keys: &Keys, id: u64) -> Self {
        let id = format!("{id:016x}");
        let crowded = (0..SLOTS / 64).map(|_| AtomicU64::new(0)).collect();
        Self { channel: keys.channel(&id), id, mailboxes: Mutex::default(), crowded }
    }

    /// A message is "TOKEN", or "TOKEN FENCE MS" for an offer. One for a token that no longer waits
    /// is dropped: whoever ended that wait also gives the offer back.
    pub fn wake(&self, wake: Wake<'_>) {
        match wake {
            Wake::Disconnected => {
                self.mailboxes.lock().values().for_each(|mailbox| mailbox.woken.notify_one());
            }
            Wake::Message(message) => {
                let mut words = str::from_utf8(message).unwrap_or_default().split(' ');
                let Some(token) = words.next().and_then(Token::from_digits) else { return };
                let Some(mailbox) = self.mailboxes.lock().get(&token).cloned() else { return };
                let mut number = || words.next()?.parse().ok();
                let offer = number().zip(number());
                *mailbox.offer.lock() =
                    offer.map(|(fence, millis)| Offer { fence: Fence(fence), millis });
                mailbox.woken.notify_one();
            }
        }
    }

    pub(super) fn seat(&self, token: Token) -> Seat<'_> {
        let mailbox = Arc::<Mailbox>::default();
        self.mailboxes.lock().insert(token, mailbox.clone());
        Seat { waiters: self, token, mailbox }
    }

    /// Whether the last lock asked for in `slot` had other holders or waiters.
    pub(super) fn is_crowded(&self, slot: u16) -> bool {
        self.crowded[usize::from(slot / 64)].load(Relaxed) >> (slot % 64) & 1 == 1
    }

    pub(super) fn set_crowded(&self, slot: u16, crowded: bool) {
        if self.is_crowded(slot) != crowded {
            self.crowded[usize::from(slot / 64)].fetch_xor(1 << (slot % 64), Relaxed);
        }
    }
}

/// One waiter's registration.
pub(super) struct Seat<'a> {
    waiters: &'a Waiters,
    token: Token,
    mailbox: Arc<Mailbox>,
}

impl Seat<'_> {
    /// Waits for a wake-up, including one that came since the last call.
    pub async fn woken(&self) -> Option<Offer> {
        self.mailbox.woken.notified().await;
        self.mailbox.offer.lock().take()
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.waiters.mailboxes.lock().remove(&self.token);
    }
}
