//! What goes to a backend and what comes back.

use std::sync::Arc;
use std::time::Duration;

use super::{Lua, Value};
use crate::host::Moment;

/// Calls of one script that travel together.
pub(crate) struct Request {
    pub script: Arc<Lua>,
    pub calls: Vec<Call>,
    /// How long to wait for the answers, connecting included.
    pub patience: Duration,
    /// The results count only if the writes cannot be lost unnoticed in a failover.
    pub confirm: bool,
    /// The script uses `lua/include/server.lua`: the backend puts the server's record before the
    /// call's keys, and the two words of the gate before its arguments.
    pub gated: bool,
}

/// The KEYS and ARGV of one run of a script.
#[derive(Default)]
pub(crate) struct Call {
    /// The slot of the keys. It means nothing where slots are not enforced.
    pub slot: u16,
    pub keys: Words,
    pub args: Words,
}

impl Call {
    /// An empty call with room for `members` of the usual size.
    pub fn sized(slot: u16, members: usize) -> Self {
        let words = |count, size| Words {
            bytes: Vec::with_capacity(size * (members + 2)),
            ends: Vec::with_capacity(count * (members + 2)),
        };
        Self { slot, keys: words(2, 64), args: words(3, 96) }
    }
}

/// A script's answer.
#[derive(Debug)]
pub(crate) struct Reply {
    pub value: Value,
    /// A time no later than the call's first byte left this process.
    pub sent: Moment,
}

/// Byte strings in one buffer. It has no `Debug`, because it holds tokens.
#[derive(Default, Clone)]
pub(crate) struct Words {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Words {
    pub fn push(&mut self, word: impl AsRef<[u8]>) -> &mut Self {
        self.push_with(|bytes| bytes.extend_from_slice(word.as_ref()))
    }

    pub fn push_number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.push(itoa::Buffer::new().format(number))
    }

    /// Adds the word that `write` appends to the buffer.
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> &mut Self {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
        self
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The length of all the words together.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.ends
            .iter()
            .scan(0, |start, &end| Some(&self.bytes[std::mem::replace(start, end)..end]))
    }
}
