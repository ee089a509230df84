//! What a sale is asked, and what it answers.

use std::time::{Duration, SystemTime};

/// What a sale is created with.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Terms {
    /// The units for sale. In a [`Status`] it includes restocks.
    pub stock: u64,
    /// The most units that one buyer may have, reserved or confirmed.
    pub per_buyer: u64,
    /// How long a reservation may stay unconfirmed before its units return to stock.
    pub hold: Option<Duration>,
    /// No reservation is made before this time, by the server's clock.
    pub opens: Option<SystemTime>,
    /// No reservation is made from this time on.
    pub closes: Option<SystemTime>,
}

impl Terms {
    /// A sale of `stock` units, one to a buyer, always open, whose reservations never expire.
    pub fn new(stock: u64) -> Self {
        Self { stock, per_buyer: 1, hold: None, opens: None, closes: None }
    }

    /// Sets the most units that one buyer may have.
    #[must_use]
    pub fn per_buyer(self, per_buyer: u64) -> Self {
        Self { per_buyer, ..self }
    }

    /// Makes a reservation expire unless it is confirmed within `hold`.
    #[must_use]
    pub fn hold(self, hold: Duration) -> Self {
        Self { hold: Some(hold), ..self }
    }

    /// Sets when the sale opens.
    #[must_use]
    pub fn opens(self, time: SystemTime) -> Self {
        Self { opens: Some(time), ..self }
    }

    /// Sets when the sale closes. Reservations can still be confirmed and cancelled afterwards.
    #[must_use]
    pub fn closes(self, time: SystemTime) -> Self {
        Self { closes: Some(time), ..self }
    }
}

/// What a buyer asks for.
#[derive(Debug, Clone)]
pub struct Order {
    pub(super) buyer: Vec<u8>,
    pub(super) quantity: u64,
    pub(super) id: Option<Vec<u8>>,
}

impl Order {
    /// One unit for `buyer`: from 1 to 1,024 bytes of any kind.
    pub fn new(buyer: impl AsRef<[u8]>) -> Self {
        Self { buyer: buyer.as_ref().into(), quantity: 1, id: None }
    }

    /// Asks for this many units, all or none.
    #[must_use]
    pub fn quantity(self, quantity: u64) -> Self {
        Self { quantity, ..self }
    }

    /// Names the order, so that asking again, from any process, gives the first answer and has no
    /// further effect. Without it the library draws an id, which covers its own retries.
    #[must_use]
    pub fn id(self, id: impl AsRef<[u8]>) -> Self {
        Self { id: Some(id.as_ref().into()), ..self }
    }
}

/// The answer to an [`Order`]. Only [`Reserved`](Self::Reserved) uses stock.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use = "the order may have been refused"]
pub enum Outcome {
    /// The units are the buyer's.
    Reserved(Reservation),
    /// Fewer units are left than were asked for.
    SoldOut {
        /// How many are left.
        available: u64,
    },
    /// The buyer would have more than the sale allows.
    LimitReached {
        /// The most that one buyer may have.
        limit: u64,
    },
    /// The sale has not opened, or has closed.
    NotOpen {
        /// When it opens; `None` if it has closed.
        opens: Option<SystemTime>,
    },
}

/// Units set aside for a buyer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reservation {
    /// The order's id, to confirm or cancel it with. One that the library drew is 20 ASCII letters
    /// and digits.
    pub id: Vec<u8>,
    /// When the units return to stock unless it is confirmed, if the sale has a hold.
    pub expires: Option<SystemTime>,
}

/// How a reservation ended. It ends once, and later calls get the same answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use = "the reservation may have ended in another way first"]
pub enum Ending {
    /// The units are sold.
    Confirmed,
    /// It was cancelled, and the units went back to stock.
    Cancelled,
    /// Its hold ran out, and the units went back to stock.
    Expired,
}

/// A sale's counts at one moment. The three add up to the stock.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The units that can be reserved.
    pub available: u64,
    /// The units in reservations that have not ended.
    pub reserved: u64,
    /// The units in confirmed reservations.
    pub confirmed: u64,
    /// The sale's terms.
    pub terms: Terms,
}

/// One change to a sale.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Its place among the sale's events, from 1.
    pub number: u64,
    /// When it was recorded, by the server's clock.
    pub time: SystemTime,
    /// What happened.
    pub kind: EventKind,
    /// The id of the order or restock; empty for the creation.
    pub id: Vec<u8>,
    /// Empty for the creation and for restocks.
    pub buyer: Vec<u8>,
    /// How many units.
    pub quantity: u64,
}

/// What an [`Event`] records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    /// The sale was created with this stock.
    Created,
    /// Stock was added.
    Restocked,
    /// An order was accepted.
    Reserved,
    /// A reservation was confirmed.
    Confirmed,
    /// A reservation was cancelled.
    Cancelled,
    /// A reservation's hold ran out.
    Expired,
}

impl EventKind {
    pub(super) const ALL: [Self; 6] = [
        Self::Created,
        Self::Restocked,
        Self::Reserved,
        Self::Confirmed,
        Self::Cancelled,
        Self::Expired,
    ];

    /// Its name in the stream, such as `reserved`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Restocked => "restocked",
            Self::Reserved => "reserved",
            Self::Confirmed => "confirmed",
            Self::Cancelled => "cancelled",
            Self::Expired => "expired",
        }
    }
}
