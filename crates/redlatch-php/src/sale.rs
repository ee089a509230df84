//! `Redlatch\Sale`. PHP cannot make a caller look at a value, so each refusal is an exception.

use std::rc::Rc;
use std::time::Duration;

use ext_php_rs::php_class;
use redlatch::blocking;
use redlatch::internal::printable;
use redlatch::sale::{self, Ending, Order, Terms};

use crate::engine::{self, Bytes, Outcome, Record, Time, methods, raise, records, unix_time};
use crate::options::maybe;
use crate::pool::Link;

#[php_class]
#[php(name = "Redlatch\\Sale")]
pub struct Sale {
    pub link: Rc<Link>,
    pub name: Bytes,
}

records! {
    Reservation { id: Bytes, expires: Option<f64> }
    SaleStatus {
        available: u64,
        reserved: u64,
        confirmed: u64,
        stock: u64,
        per_buyer: u64,
        hold: Option<f64>,
        opens: Option<f64>,
        closes: Option<f64>,
    }
    SaleEvent { number: u64, time: f64, kind: &'static str, id: Bytes, buyer: Bytes, quantity: u64 }
    SalePage { events: Vec<SaleEvent>, last: u64, trimmed: u64 }

    SoldOutException extends "Redlatch\\RedlatchException" { available: u64 }
    LimitReachedException extends "Redlatch\\RedlatchException" { limit: u64 }
    NotOpenException extends "Redlatch\\RedlatchException" { opens: Option<f64> }
    AlreadyEndedException extends "Redlatch\\RedlatchException" { ending: &'static str }
}

pub fn declare() -> ext_php_rs::error::Result<()> {
    Reservation::declare()?;
    SaleStatus::declare()?;
    SaleEvent::declare()?;
    SalePage::declare()?;
    SoldOutException::declare()?;
    LimitReachedException::declare()?;
    NotOpenException::declare()?;
    AlreadyEndedException::declare()?;
    engine::declare::<Sale>(|class| {
        methods! { class, Sale;
            create(self, stock, per_buyer = 1, hold = null, opens = null, closes = null);
            reserve(self, buyer, quantity = 1, id = null);
            confirm(self, id);
            cancel(self, id);
            restock(self, quantity, id = null);
            status(self);
            events(self, after = 0, count = 1000);
            trim(self, through);
            keep_ids(self, seconds);
            stream_key(self);
            delete(self);
        }
    })
}

impl Sale {
    fn sale(&self) -> Outcome<blocking::Sale> {
        Ok(self.link.client()?.sale(&self.name))
    }

    fn create(
        &self,
        stock: u64,
        per_buyer: u64,
        hold: Option<Duration>,
        opens: Option<Time>,
        closes: Option<Time>,
    ) -> Outcome<bool> {
        let mut terms = Terms::new(stock).per_buyer(per_buyer);
        (terms.hold, terms.opens, terms.closes) = (hold, opens.map(|t| t.0), closes.map(|t| t.0));
        Ok(self.sale()?.create(terms)?)
    }

    fn reserve(&self, buyer: Bytes, quantity: u64, id: Option<Bytes>) -> Outcome<Reservation> {
        let order = maybe(Order::new(buyer).quantity(quantity), id, Order::id);
        let about = |what: &str| format!("sale \"{}\" {what}", printable(&self.name.0));
        Err(match self.sale()?.reserve(order)? {
            sale::Outcome::Reserved(made) => {
                return Ok(Reservation {
                    id: Bytes(made.id),
                    expires: made.expires.map(unix_time),
                });
            }
            sale::Outcome::SoldOut { available } => {
                raise(SoldOutException { available }, about(&format!("has {available} left")))
            }
            sale::Outcome::LimitReached { limit } => {
                raise(LimitReachedException { limit }, about(&format!("allows {limit} to a buyer")))
            }
            sale::Outcome::NotOpen { opens } => {
                let what = if opens.is_some() { "has not opened" } else { "has closed" };
                raise(NotOpenException { opens: opens.map(unix_time) }, about(what))
            }
        })
    }

    fn confirm(&self, id: Bytes) -> Outcome<()> {
        match self.sale()?.confirm(&id)? {
            Ending::Confirmed => Ok(()),
            Ending::Cancelled => already_ended(&id, "cancelled"),
            Ending::Expired => already_ended(&id, "expired"),
        }
    }

    fn cancel(&self, id: Bytes) -> Outcome<()> {
        match self.sale()?.cancel(&id)? {
            Ending::Confirmed => already_ended(&id, "confirmed"),
            Ending::Cancelled | Ending::Expired => Ok(()),
        }
    }

    fn restock(&self, quantity: u64, id: Option<Bytes>) -> Outcome<u64> {
        Ok(self.sale()?.restock(quantity, id.as_ref().map(Bytes::as_ref))?)
    }

    fn status(&self) -> Outcome<SaleStatus> {
        let sale::Status { available, reserved, confirmed, terms, .. } = self.sale()?.status()?;
        Ok(SaleStatus {
            available,
            reserved,
            confirmed,
            stock: terms.stock,
            per_buyer: terms.per_buyer,
            hold: terms.hold.map(|hold| hold.as_secs_f64()),
            opens: terms.opens.map(unix_time),
            closes: terms.closes.map(unix_time),
        })
    }

    fn events(&self, after: u64, count: usize) -> Outcome<SalePage> {
        let redlatch::Page { items, last, trimmed, .. } = self.sale()?.events(after, count)?;
        let event = |event: sale::Event| SaleEvent {
            number: event.number,
            time: unix_time(event.time),
            kind: event.kind.as_str(),
            id: Bytes(event.id),
            buyer: Bytes(event.buyer),
            quantity: event.quantity,
        };
        Ok(SalePage { events: items.into_iter().map(event).collect(), last, trimmed })
    }

    fn trim(&self, through: u64) -> Outcome<u64> {
        Ok(self.sale()?.trim(through)?)
    }

    fn keep_ids(&self, seconds: Duration) -> Outcome<()> {
        Ok(self.sale()?.keep_ids(seconds)?)
    }

    fn stream_key(&self) -> Outcome<Bytes> {
        Ok(self.sale()?.stream_key().into())
    }

    fn delete(&self) -> Outcome<bool> {
        Ok(self.sale()?.delete()?)
    }
}

fn already_ended(id: &Bytes, ending: &'static str) -> Outcome<()> {
    let message = format!("reservation \"{}\" is already {ending}", printable(&id.0));
    Err(raise(AlreadyEndedException { ending }, message))
}
