//! What the scripts of sales and ledgers answer: a word, and up to two numbers.

use crate::backend::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Word {
    /// It took effect. The number is the entry's, or the stock after a restock.
    Done,
    /// Nothing was decided, because other work had to come first. Ask again at once.
    Again,
    /// The number is the store's life, which is not the one that was asked about.
    Stale,
    /// There is no such sale or ledger.
    Missing,
    /// It is stored in a format that this version does not know.
    Format,
    /// Some of its keys are there, but not its head.
    Remains,
    Exists,
    /// The id was first used with other arguments.
    Reused,
    /// There is no such order, or no account for the leg with this number.
    Unknown,
    /// That was the answer when the id was first used.
    WasUnknown,
    /// The number is when the hold expires, or 0.
    Reserved,
    Confirmed,
    Cancelled,
    Expired,
    /// The number is what is left.
    SoldOut,
    /// The number is the limit per buyer.
    Limit,
    /// The number is when the sale opens.
    Early,
    Closed,
    /// The numbers are the leg's and its account's balance.
    Short,
    /// The numbers, for a ledger, are as for [`Short`](Self::Short).
    Overflow,
    /// The stored balance of this leg's account is not one that Redlatch wrote.
    Damaged,
}

impl Word {
    /// Its name in the metrics.
    pub fn outcome(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Exists => "exists",
            Self::Reserved => "reserved",
            Self::Confirmed => "confirmed",
            Self::Cancelled => "cancelled",
            Self::Expired => "expired",
            Self::SoldOut => "sold_out",
            Self::Limit => "limit_reached",
            Self::Early | Self::Closed => "not_open",
            Self::Short => "insufficient_funds",
            Self::Overflow => "overflow",
            Self::Missing | Self::Unknown | Self::WasUnknown => "not_found",
            Self::Reused => "invalid",
            Self::Again | Self::Stale | Self::Format | Self::Remains | Self::Damaged => "refused",
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Answer {
    pub word: Word,
    pub number: u64,
    pub balance: i64,
}

impl Answer {
    /// A bare number stands for [`Word::Done`].
    pub fn read(value: &Value) -> Option<Self> {
        let text = match value {
            Value::BulkString(text) => str::from_utf8(text).ok()?,
            Value::Int(number) => {
                let number = u64::try_from(*number).ok()?;
                return Some(Self { word: Word::Done, number, balance: 0 });
            }
            _ => return None,
        };
        let mut parts = text.split(' ');
        let word = match parts.next()? {
            "done" => Word::Done,
            "again" => Word::Again,
            "stale" => Word::Stale,
            "missing" => Word::Missing,
            "format" => Word::Format,
            "remains" => Word::Remains,
            "exists" => Word::Exists,
            "reused" => Word::Reused,
            "unknown" => Word::Unknown,
            "was-unknown" => Word::WasUnknown,
            "reserved" => Word::Reserved,
            "confirmed" => Word::Confirmed,
            "cancelled" => Word::Cancelled,
            "expired" => Word::Expired,
            "sold-out" => Word::SoldOut,
            "limit" => Word::Limit,
            "early" => Word::Early,
            "closed" => Word::Closed,
            "short" => Word::Short,
            "overflow" => Word::Overflow,
            "damaged" => Word::Damaged,
            _ => return None,
        };
        let number = parts.next().map_or(Ok(0), str::parse).ok()?;
        Some(Self { word, number, balance: parts.next().map_or(Ok(0), str::parse).ok()? })
    }
}
