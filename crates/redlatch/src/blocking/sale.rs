//! Flash sales for threads.

use std::time::Duration;

use super::{Client, block_on};
use crate::sale::{self, Ending, Event, Order, Outcome, Status, Terms};
use crate::{Page, Result};

/// A sale, by name. Each method is described on [`sale::Sale`].
#[derive(Debug, Clone)]
pub struct Sale {
    sale: sale::Sale,
    client: crate::Client,
}

impl Client {
    /// See [`crate::Client::sale`].
    pub fn sale(&self, name: impl AsRef<[u8]>) -> Sale {
        Sale { sale: self.0.sale(name), client: self.0.clone() }
    }
}

impl Sale {
    blocking! { sale: sale::Sale;
        fn create(terms: Terms) -> bool;
        fn reserve(order: Order) -> Outcome;
        fn confirm(id: impl AsRef<[u8]>) -> Ending;
        fn cancel(id: impl AsRef<[u8]>) -> Ending;
        fn restock(quantity: u64, id: Option<&[u8]>) -> u64;
        fn status() -> Status;
        fn events(after: u64, count: usize) -> Page<Event>;
        fn trim(through: u64) -> u64;
        fn keep_ids(span: Duration) -> ();
        fn delete() -> bool;
    }

    /// See [`sale::Sale::stream_key`].
    pub fn stream_key(&self) -> &[u8] {
        self.sale.stream_key()
    }
}
