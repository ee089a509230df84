//! Flash sales: never oversold, never bought twice, every order recorded.
//!
//! ```
//! use std::time::Duration;
//!
//! use redlatch::sale::{Ending, Order, Outcome, Terms};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> redlatch::Result<()> {
//! let client = redlatch::Client::connect("memory:").await?;
//! let sale = client.sale("concert");
//! sale.create(Terms::new(100).hold(Duration::from_secs(600))).await?;
//!
//! match sale.reserve(Order::new("alice").id("cart-17")).await? {
//!     Outcome::Reserved(reservation) => {
//!         // Take the payment, then:
//!         assert_eq!(sale.confirm(&reservation.id).await?, Ending::Confirmed);
//!     }
//!     refusal => println!("{refusal:?}"),
//! }
//! # Ok(()) }
//! ```

mod types;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use self::types::{Ending, Event, EventKind, Order, Outcome, Reservation, Status, Terms};
use crate::backend::{Lua, Words, lua};
use crate::error::{Error, Result, printable};
use crate::store::{self, Answer, Id, Kind, Operation, Record, Store, Word, check_number};
use crate::{Client, MAX_AMOUNT, Page, keys};

static SALE: Kind = Kind {
    noun: "sale",
    metric: "redlatch_sale_calls_total",
    keys: [
        "sale",
        "sale-events",
        "sale-ids0",
        "sale-ids1",
        "sale-orders",
        "sale-buyers",
        "sale-holds",
    ],
};

/// A sale, by name. Concurrent calls on one client travel in batches.
///
/// # Errors
///
/// A refusal that belongs to selling is an outcome, not an error. Each method can fail with:
///
/// - [`Error::NotFound`] if there is no such sale.
/// - [`Error::Invalid`] for an argument out of range, or an id first used with other arguments.
/// - [`Error::Unavailable`] or [`Error::Refused`]; nothing changed.
/// - [`Error::Unknown`] if a change may have been made. Repeat the call with the id in the error.
///
/// # Cancel safety
///
/// A change whose future is dropped is made wholly or not at all. To find out which, give it an id
/// of your own, and repeat it.
#[derive(Debug, Clone)]
pub struct Sale(Store);

impl Client {
    /// The sale called `name`: from 1 to 1,024 bytes of any kind. It does no I/O.
    pub fn sale(&self, name: impl AsRef<[u8]>) -> Sale {
        Sale(Store::new(self, &SALE, name.as_ref()))
    }
}

impl Sale {
    /// Creates the sale. If it exists, this says `false` and leaves it as it is, terms included.
    ///
    /// # Errors
    ///
    /// [`Error::Refused`] on a server that could lose it, unless the client
    /// [accepts](crate::Accept::DataLoss) that.
    pub async fn create(&self, terms: Terms) -> Result<bool> {
        check_number("a sale's stock", terms.stock, 0)?;
        check_number("the limit per buyer", terms.per_buyer, 1)?;
        let hold = terms.hold.map_or(Ok(0), |hold| store::check_span("a hold", hold))?;
        let (opens, closes) = (millis(terms.opens)?, millis(terms.closes)?);
        if closes > 0 && closes <= opens {
            return Err(Error::Invalid("a sale must close after it opens".into()));
        }
        let [stock, limit, hold, opens, closes] =
            [terms.stock, terms.per_buyer, hold, opens, closes].map(|number| number.to_string());
        let entry = [["event", "created"], ["id", ""], ["buyer", ""], ["quantity", &stock]];
        let head = [
            ["stock", &stock],
            ["available", &stock],
            ["reserved", "0"],
            ["confirmed", "0"],
            ["limit", &limit],
            ["hold", &hold],
            ["opens", &opens],
            ["closes", &closes],
        ];
        self.0.create(entry.as_flattened(), head.as_flattened()).await
    }

    /// Sets units aside for a buyer, or says why not.
    ///
    /// An id that was seen before gets its first answer, even if that reservation has since ended.
    pub async fn reserve(&self, order: Order) -> Result<Outcome> {
        let Order { buyer, quantity, id } = order;
        keys::check_name("a buyer", &buyer)?;
        check_number("a quantity", quantity, 1)?;
        let change = Arc::new(Change { verb: RESERVE, quantity, id: self.0.id(id)?, buyer });
        let answer @ Answer { word, number, .. } = self.0.apply(&change).await?;
        Ok(match word {
            Word::Reserved => {
                let id = change.id.bytes().into();
                Outcome::Reserved(Reservation { id, expires: store::time(number) })
            }
            Word::SoldOut => Outcome::SoldOut { available: number },
            Word::Limit => Outcome::LimitReached { limit: number },
            Word::Early => Outcome::NotOpen { opens: store::time(number) },
            Word::Closed => Outcome::NotOpen { opens: None },
            _ => return Err(self.0.refusal(answer)),
        })
    }

    /// Makes a reservation final, unless it was cancelled or expired first.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if no reservation has this id.
    pub async fn confirm(&self, id: impl AsRef<[u8]>) -> Result<Ending> {
        self.end("confirm", id.as_ref()).await
    }

    /// Returns a reservation's units to stock and to the buyer's allowance, unless it was confirmed
    /// or expired first.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if no reservation has this id.
    pub async fn cancel(&self, id: impl AsRef<[u8]>) -> Result<Ending> {
        self.end("cancel", id.as_ref()).await
    }

    /// Adds units, once for each `id`, and gives the sale's whole stock after that.
    pub async fn restock(&self, quantity: u64, id: Option<&[u8]>) -> Result<u64> {
        check_number("a quantity", quantity, 1)?;
        let answer = self.change("restock", quantity, id).await?;
        match answer.word {
            Word::Done => Ok(answer.number),
            Word::Overflow => {
                Err(Error::Invalid(format!("a sale's stock must stay within {MAX_AMOUNT}")))
            }
            _ => Err(self.0.refusal(answer)),
        }
    }

    /// The counts, after expired holds have been returned to stock.
    pub async fn status(&self) -> Result<Status> {
        let read = || self.0.read::<(bool, [u64; 8])>(lua!("sale/status", "store"), &[]);
        let (holds_are_due, mut numbers) = read().await?;
        if holds_are_due {
            self.change("expire", 0, None).await?;
            numbers = read().await?.1;
        }
        let [stock, available, reserved, confirmed, per_buyer, hold, opens, closes] = numbers;
        let hold = (hold > 0).then(|| Duration::from_millis(hold));
        let (opens, closes) = (store::time(opens), store::time(closes));
        let terms = Terms { stock, per_buyer, hold, opens, closes };
        Ok(Status { available, reserved, confirmed, terms })
    }

    /// Up to `count` events, at most 1,000, after the one numbered `after`. Start from 0.
    pub async fn events(&self, after: u64, count: usize) -> Result<Page<Event>> {
        Ok(self.0.page(after, count, event).await?.0)
    }

    /// The key of the stream of events, for a consumer group.
    pub fn stream_key(&self) -> &[u8] {
        self.0.log_key()
    }

    /// Drops the events up to the one numbered `through`; nothing else ever drops any. It stops
    /// before an event that a consumer group has not acknowledged, and gives the last number
    /// dropped.
    pub async fn trim(&self, through: u64) -> Result<u64> {
        self.0.trim(lua!("sale/trim", "store", "trim"), through).await
    }

    /// Sets the least time for which an id is remembered; 24 hours by default. That of a reserved
    /// or confirmed order is remembered for as long as the sale exists.
    pub async fn keep_ids(&self, span: Duration) -> Result<()> {
        self.0.keep_ids(span).await
    }

    /// Deletes the sale with its orders, ids and events, and says whether it existed.
    pub async fn delete(&self) -> Result<bool> {
        self.0.delete().await
    }

    async fn end(&self, verb: &'static str, id: &[u8]) -> Result<Ending> {
        let answer = self.change(verb, 0, Some(id)).await?;
        match answer.word {
            Word::Confirmed => Ok(Ending::Confirmed),
            Word::Cancelled => Ok(Ending::Cancelled),
            Word::Expired => Ok(Ending::Expired),
            Word::Unknown => Err(Error::NotFound(format!(
                "reservation \"{}\" in {}",
                printable(id),
                self.0.title()
            ))),
            _ => Err(self.0.refusal(answer)),
        }
    }

    async fn change(&self, verb: &'static str, quantity: u64, id: Option<&[u8]>) -> Result<Answer> {
        let id = self.0.id(id.map(Vec::from))?;
        self.0.apply(&Arc::new(Change { verb, quantity, id, buyer: Vec::new() })).await
    }
}

const RESERVE: &str = "reserve";

/// A member of `lua/sale/apply.lua`.
struct Change {
    verb: &'static str,
    quantity: u64,
    id: Id,
    buyer: Vec<u8>,
}

impl Operation for Change {
    fn script() -> Arc<Lua> {
        lua!("sale/apply", "store")
    }

    fn call(&self) -> Option<&'static str> {
        Some(self.verb).filter(|&verb| verb != "expire")
    }

    fn id(&self) -> &Id {
        &self.id
    }

    fn write(&self, unique: bool, args: &mut Words) {
        let verb = if unique && self.verb == RESERVE { "try" } else { self.verb };
        args.push_with(|word| {
            word.extend_from_slice(verb.as_bytes());
            word.push(b' ');
            word.extend_from_slice(itoa::Buffer::new().format(self.quantity).as_bytes());
        });
        args.push(self.id.bytes()).push(&self.buyer);
    }
}

fn event(mut record: Record) -> Option<Event> {
    let name = record.bytes()?;
    let kind = EventKind::ALL.into_iter().find(|kind| kind.as_str().as_bytes() == name)?;
    let (id, buyer, quantity) = (record.bytes()?, record.bytes()?, record.parse()?);
    Some(Event { number: record.number, time: record.time, kind, id, buyer, quantity })
}

/// A time as the scripts take it, where 0 stands for none.
fn millis(time: Option<SystemTime>) -> Result<u64> {
    const YEAR_10000: u128 = 253_402_300_800_000;
    let Some(time) = time else { return Ok(0) };
    match time.duration_since(SystemTime::UNIX_EPOCH).map(|since| since.as_millis()) {
        Ok(millis @ 1..YEAR_10000) => Ok(millis as u64),
        _ => Err(Error::Invalid("a sale must open and close between 1970 and 9999".into())),
    }
}
