//! The commands that a script can call. Each checks its arguments and its key's type in the order
//! that Redis does, and writes nothing if it is going to fail.

mod hashes;
mod keys;
mod lists;
mod parse;
mod scans;
mod sets;
mod sorted_sets;
mod streams;
mod strings;

use std::collections::HashMap;
use std::sync::LazyLock;

pub(super) use self::parse::format_float;
use super::fault::Fault;
use super::store::{Item, Key, Kind, Span, Store};
use crate::backend::Value;
use crate::error::printable;

/// Why a command has no reply.
pub(super) enum Stop {
    /// An error reply, which a script may catch.
    Reply(String),
    Fault(Fault),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

type Result<T = Value> = std::result::Result<T, Stop>;

/// The words after the command's name.
type Args<'a> = &'a [&'a [u8]];

/// A name, the least and the most arguments, and what to do with them.
type Command = (&'static str, usize, usize, fn(&mut Store, Args<'_>) -> Result);

const MANY: usize = usize::MAX;

static COMMANDS: LazyLock<HashMap<&[u8], &Command>> = LazyLock::new(|| {
    [
        keys::ALL,
        strings::ALL,
        hashes::ALL,
        sets::ALL,
        sorted_sets::ALL,
        lists::ALL,
        streams::ALL,
        scans::ALL,
    ]
    .into_iter()
    .flatten()
    .map(|command| (command.0.as_bytes(), command))
    .collect()
});

#[cfg(test)]
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    COMMANDS.values().map(|command| command.0)
}

pub(super) fn run(store: &mut Store, words: Args<'_>) -> Result {
    let [name, args @ ..] = words else {
        return Err(error("Please specify at least one argument for this redis lib call"));
    };
    match COMMANDS.get(&name.to_ascii_uppercase()[..]) {
        Some((_, least, most, run)) if (least..=most).contains(&&args.len()) => run(store, args),
        Some((name, ..)) => Err(wrong_count(name)),
        None => Err(error(format_args!(
            "the embedded engine has no command '{}'",
            printable(&name[..name.len().min(64)])
        ))),
    }
}

fn error(text: impl std::fmt::Display) -> Stop {
    Stop::Reply(format!("ERR {text}"))
}

fn syntax() -> Stop {
    error("syntax error")
}

fn wrong_count(command: &str) -> Stop {
    error(format_args!("wrong number of arguments for '{}' command", command.to_lowercase()))
}

fn pairs<'a>(command: &str, args: Args<'a>) -> Result<&'a [[&'a [u8]; 2]]> {
    match args.as_chunks() {
        (pairs @ [_, ..], []) => Ok(pairs),
        _ => Err(wrong_count(command)),
    }
}

fn bulk(bytes: impl Into<Vec<u8>>) -> Value {
    Value::BulkString(bytes.into())
}

fn bulk_or_nil(bytes: Option<impl Into<Vec<u8>>>) -> Value {
    bytes.map_or(Value::Nil, bulk)
}

fn int(number: impl TryInto<i64>) -> Result {
    Ok(Value::Int(number.try_into().unwrap_or(i64::MAX)))
}

fn array(items: impl IntoIterator<Item = Value>) -> Result {
    Ok(Value::Array(items.into_iter().collect()))
}

/// The replies of `reply` to each argument.
fn each(args: Args<'_>, mut reply: impl FnMut(&[u8]) -> Result) -> Result {
    args.iter().map(|arg| reply(arg)).collect::<Result<_>>().map(Value::Array)
}

/// What the commands of several types share.
impl Store {
    fn typed(&mut self, name: &[u8], kind: Kind) -> Result<Option<Key>> {
        match self.get(name)? {
            Some(key) if key.kind != kind => Err(Stop::Reply(
                "WRONGTYPE Operation against a key holding the wrong kind of value".into(),
            )),
            key => Ok(key.cloned()),
        }
    }

    /// Changes a collection, which is made if it is missing and goes if it ends up empty.
    fn edit<T>(
        &mut self,
        name: &[u8],
        kind: Kind,
        change: impl FnOnce(&Self, &mut Key) -> Result<T>,
    ) -> Result<T> {
        let mut key = match self.typed(name, kind)? {
            Some(key) => key,
            None => self.collection(kind)?,
        };
        let outcome = change(self, &mut key)?;
        self.put(name, Some(key))?;
        Ok(outcome)
    }

    /// Removes the items that `choose` picks from a collection, if there is one, and gives them.
    fn take(
        &mut self,
        name: &[u8],
        kind: Kind,
        choose: impl FnOnce(&Self, &Key) -> Result<Vec<Item>>,
    ) -> Result<Vec<Item>> {
        let Some(mut key) = self.typed(name, kind)? else { return Ok(Vec::new()) };
        let items = choose(self, &key)?;
        if self.remove_items(&mut key, items.iter().map(|item| &item.field))? > 0 {
            self.put(name, Some(key))?;
        }
        Ok(items)
    }

    /// Removes `fields` and replies with how many there were.
    fn remove(&mut self, name: &[u8], kind: Kind, fields: &[impl AsRef<[u8]>]) -> Result {
        let Some(mut key) = self.typed(name, kind)? else { return int(0) };
        let removed = self.remove_items(&mut key, fields)?;
        if removed > 0 {
            self.put(name, Some(key))?;
        }
        int(removed)
    }

    fn size(&mut self, name: &[u8], kind: Kind) -> Result {
        int(self.typed(name, kind)?.map_or(0, |key| key.size))
    }

    fn find(&mut self, name: &[u8], kind: Kind, field: &[u8]) -> Result<Option<Item>> {
        let Some(key) = self.typed(name, kind)? else { return Ok(None) };
        Ok(self.item(&key, field)?)
    }

    fn all(&mut self, name: &[u8], kind: Kind) -> Result<Vec<Item>> {
        let Some(key) = self.typed(name, kind)? else { return Ok(Vec::new()) };
        Ok(self.items(&key, Span::All, false, 0, -1)?)
    }

    /// The items between two indexes, which count from the end if they are negative.
    fn slice(&self, key: &Key, start: i64, stop: i64) -> Result<Vec<Item>> {
        let Some((first, last)) = parse::indexes(start, stop, key.size) else {
            return Ok(Vec::new());
        };
        Ok(self.ranks(key, first, last)?)
    }
}
