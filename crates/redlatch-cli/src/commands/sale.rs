//! `redlatch sale`: flash sales.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, SystemTime};

use redlatch::internal::{parse_duration, printable};
use redlatch::sale::{self, Ending, Event, Order, Terms};
use serde_json::json;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::backend::Backend;
use crate::books::{Format, Range, bytes, count, timestamp};
use crate::exit::Outcome;
use crate::view::{millis, with_bytes};

#[derive(clap::Args)]
pub struct Sale {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a sale; one that exists is left as it is
    Create {
        name: OsString,
        #[command(flatten)]
        offer: Offer,
    },
    /// Set units aside for a buyer, and print the reservation's id
    Reserve {
        name: OsString,
        /// Who is buying
        #[arg(long)]
        buyer: OsString,
        /// How many units, all or none
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = count)]
        quantity: u64,
        /// Makes a repeat give the first answer and have no further effect
        #[arg(long)]
        id: Option<OsString>,
    },
    /// Make a reservation final
    Confirm { name: OsString, id: OsString },
    /// Return a reservation's units to stock
    Cancel { name: OsString, id: OsString },
    /// Add units, and print the whole stock
    Restock {
        name: OsString,
        #[arg(value_parser = count)]
        quantity: u64,
        /// Makes a repeat have no further effect
        #[arg(long)]
        id: Option<OsString>,
    },
    /// Show the counts and the terms
    Status { name: OsString },
    /// List the events: number, time, event, quantity, buyer and id
    Orders {
        name: OsString,
        #[command(flatten)]
        range: Range,
    },
    /// Drop the oldest events, unless a consumer group still needs them
    Trim {
        name: OsString,
        /// The number of the last event to drop
        #[arg(long, value_name = "N", value_parser = count)]
        through: u64,
    },
    /// Delete a sale with its orders and events
    Delete { name: OsString },
}

#[derive(clap::Args)]
struct Offer {
    /// The units for sale
    #[arg(long, value_name = "N", value_parser = count)]
    stock: u64,
    /// The most units for one buyer
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = count)]
    per_buyer: u64,
    /// Return a reservation to stock unless it is confirmed within this time
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    hold: Option<Duration>,
    /// Take no order before this time, such as 2027-03-01T09:00:00Z or 2027-03-01T17:00:00+08:00
    #[arg(long, value_name = "TIME", value_parser = zoned_time)]
    opens: Option<SystemTime>,
    /// Take no order from this time on
    #[arg(long, value_name = "TIME", value_parser = zoned_time)]
    closes: Option<SystemTime>,
}

fn zoned_time(text: &str) -> Result<SystemTime, &'static str> {
    OffsetDateTime::parse(text.trim(), &Rfc3339).map(SystemTime::from).map_err(
        |_| "write it with its zone, as in 2027-03-01T09:00:00Z or 2027-03-01T17:00:00+08:00",
    )
}

impl Sale {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        let (client, format) = (backend.connect().await?, self.format);
        let sale = |name: OsString| client.sale(name.as_bytes());
        match self.action {
            Action::Create { name, offer } => create(&sale(name), offer, format).await,
            Action::Reserve { name, buyer, quantity, id } => {
                let order = Order::new(buyer.as_bytes()).quantity(quantity);
                let order = bytes(&id).into_iter().fold(order, Order::id);
                reserved(sale(name).reserve(order).await?, format)
            }
            Action::Confirm { name, id } => {
                ended(sale(name).confirm(id.as_bytes()).await?, Ending::Confirmed, format)
            }
            Action::Cancel { name, id } => {
                ended(sale(name).cancel(id.as_bytes()).await?, Ending::Cancelled, format)
            }
            Action::Restock { name, quantity, id } => {
                let stock = sale(name).restock(quantity, bytes(&id)).await?;
                format.show(stock, json!({ "stock": stock }))
            }
            Action::Status { name } => status(&sale(name), format).await,
            Action::Orders { name, range } => {
                let sale = sale(name);
                let fetch = async |after, count| sale.events(after, count).await;
                range.list(fetch, |it| event(it, format)).await
            }
            Action::Trim { name, through } => {
                format.trimmed(through, sale(name).trim(through).await?)
            }
            Action::Delete { name } => format.deleted(sale(name).delete().await?, "sale"),
        }
    }
}

async fn create(sale: &sale::Sale, offer: Offer, format: Format) -> Outcome {
    let mut terms = Terms::new(offer.stock).per_buyer(offer.per_buyer);
    (terms.hold, terms.opens, terms.closes) = (offer.hold, offer.opens, offer.closes);
    if sale.create(terms.clone()).await? {
        return format.show("created", json!({ "created": true }));
    }
    let value = json!({ "created": false });
    match sale.status().await?.terms == terms {
        true => format.show("it exists already, and is left as it is", value),
        false => format.refuse("the sale exists with other terms, and is left as it is", value),
    }
}

fn reserved(outcome: sale::Outcome, format: Format) -> Outcome {
    match outcome {
        sale::Outcome::Reserved(it) => {
            let value = json!({ "outcome": "reserved", "expires": it.expires.map(timestamp) });
            format.show(printable(&it.id), with_bytes(value, "id", &it.id))
        }
        sale::Outcome::SoldOut { available } => format.refuse(
            format!("sold out: {available} left"),
            json!({ "outcome": "sold_out", "available": available }),
        ),
        sale::Outcome::LimitReached { limit } => format.refuse(
            format!("limit reached: a buyer may have {limit}"),
            json!({ "outcome": "limit_reached", "limit": limit }),
        ),
        sale::Outcome::NotOpen { opens } => {
            let opens = opens.map(timestamp);
            let when = opens.as_ref().map_or("has closed".into(), |at| format!("opens at {at}"));
            let value = json!({ "outcome": "not_open", "opens": opens });
            format.refuse(format!("not open: the sale {when}"), value)
        }
    }
}

fn ended(ending: Ending, wanted: Ending, format: Format) -> Outcome {
    let (word, verb) = match ending {
        Ending::Confirmed => ("confirmed", "was already"),
        Ending::Cancelled => ("cancelled", "was already"),
        Ending::Expired => ("expired", "has"),
    };
    let value = json!({ "outcome": word });
    match ending == wanted {
        true => format.show(word, value),
        false => format.refuse(format!("the reservation {verb} {word}"), value),
    }
}

async fn status(sale: &sale::Sale, format: Format) -> Outcome {
    let sale::Status { available, reserved, confirmed, terms, .. } = sale.status().await?;
    let (opens, closes) = (terms.opens.map(timestamp), terms.closes.map(timestamp));
    let value = json!({
        "stock": terms.stock,
        "available": available,
        "reserved": reserved,
        "confirmed": confirmed,
        "per_buyer": terms.per_buyer,
        "hold_ms": terms.hold.map(millis),
        "opens": opens,
        "closes": closes,
    });
    let lines = [
        ("stock", Some(terms.stock.to_string())),
        ("available", Some(available.to_string())),
        ("reserved", Some(reserved.to_string())),
        ("confirmed", Some(confirmed.to_string())),
        ("per buyer", Some(terms.per_buyer.to_string())),
        ("hold", terms.hold.map(|hold| humantime::format_duration(hold).to_string())),
        ("opens", opens),
        ("closes", closes),
        ("stream", Some(printable(sale.stream_key()))),
    ];
    let lines = lines.into_iter().filter_map(|(name, text)| Some(format!("{name:<10} {}", text?)));
    format
        .show(lines.collect::<Vec<_>>().join("\n"), with_bytes(value, "stream", sale.stream_key()))
}

fn event(event: Event, format: Format) -> Outcome<u64> {
    let Event { number, quantity, buyer, id, .. } = &event;
    let (time, kind) = (timestamp(event.time), event.kind.as_str());
    let value = json!({ "number": number, "time": time, "event": kind, "quantity": quantity });
    format.show(
        format_args!(
            "{number}\t{time}\t{kind}\t{quantity}\t{}\t{}",
            printable(buyer),
            printable(id)
        ),
        with_bytes(with_bytes(value, "buyer", buyer), "id", id),
    )?;
    Ok(*number)
}
