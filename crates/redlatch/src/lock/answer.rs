//! What the lock scripts answer. Each script's header lists the answers that it gives.

use std::time::Duration;

use redis::FromRedisValue;

use super::token::Fence;
use crate::backend::{Failure, Fate, Recovery, Value};

#[derive(Clone)]
pub(super) enum Answer {
    /// `plain` says that the batched release will do.
    Granted {
        fence: Fence,
        plain: bool,
    },
    /// `ticket` is the place in the queue, or 0.
    Denied {
        ticket: u64,
        denial: Denial,
    },
    Edited {
        text: Vec<u8>,
        millis: u64,
    },
    Stale {
        edits: u32,
    },
    Held,
    Released,
    /// The lock's key alone does not settle it.
    Unsure,
    Forgotten,
}

/// Why a server says no.
#[derive(Clone)]
pub(super) enum Denial {
    /// `value` is the lock's, or empty if it is another program's.
    Busy {
        expires_in: Option<Duration>,
        value: Vec<u8>,
    },
    Recovering(Recovery),
    /// The semaphore's holders have this other limit.
    Limit(u32),
    /// The token holds nothing.
    Gone,
}

struct Fields(std::vec::IntoIter<Value>);

impl Fields {
    fn next<T: FromRedisValue>(&mut self) -> Option<T> {
        T::from_redis_value(self.0.next()?).ok()
    }
}

impl Answer {
    pub fn read(value: Value) -> Option<Self> {
        let mut fields = match value {
            Value::Int(fence) => {
                return Some(Self::Granted { fence: Fence(fence.try_into().ok()?), plain: true });
            }
            Value::BulkString(word) if word == b"released" => return Some(Self::Released),
            value => Fields(value.into_sequence().ok()?.into_iter()),
        };
        let denied = |ticket, denial| Self::Denied { ticket, denial };
        Some(match fields.next::<Vec<u8>>()?.as_slice() {
            b"granted" => Self::Granted { fence: Fence(fields.next()?), plain: fields.next()? },
            b"busy" => {
                let (ticket, left) = (fields.next()?, fields.next::<i64>()?);
                let expires_in = u64::try_from(left).ok().map(Duration::from_millis);
                denied(ticket, Denial::Busy { expires_in, value: fields.next()? })
            }
            b"recovering" => {
                let (ticket, left) = (fields.next()?, fields.next()?);
                denied(ticket, Denial::Recovering(Recovery::new(left, &fields.next::<Vec<u8>>()?)))
            }
            b"limit" => denied(0, Denial::Limit(fields.next()?)),
            b"gone" => denied(0, Denial::Gone),
            b"edited" => Self::Edited { text: fields.next()?, millis: fields.next()? },
            b"stale" => Self::Stale { edits: fields.next()? },
            b"held" => Self::Held,
            b"unsure" => Self::Unsure,
            b"forgotten" => Self::Forgotten,
            _ => return None,
        })
    }

    /// The denial in an answer that is not the one hoped for.
    pub fn into_denial(self) -> Result<Denial, Failure> {
        match self {
            Self::Denied { denial, .. } => Ok(denial),
            _ => Err(Failure::new(Fate::Unknown, "its answer does not fit the request")),
        }
    }
}
