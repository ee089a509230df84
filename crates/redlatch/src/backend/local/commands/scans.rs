//! Walks over a collection, a page at a time.
//!
//! A cursor spells the next field, three digits to a byte, so it stays right whatever is added or
//! removed meanwhile. It can be longer than any integer type.

use super::super::store::glob;
use super::parse::{format_float, integer};
use super::{Args, Command, Kind, MANY, Result, Span, Store, Value, array, bulk, error, syntax};

pub(super) const ALL: &[Command] = &[
    ("HSCAN", 2, MANY, |store, args| scan(store, args, Kind::Hash)),
    ("SSCAN", 2, MANY, |store, args| scan(store, args, Kind::Set)),
    ("ZSCAN", 2, MANY, |store, args| scan(store, args, Kind::SortedSet)),
];

fn field(cursor: &[u8]) -> Option<Vec<u8>> {
    let [b'0' | b'1', digits @ ..] = cursor else { return None };
    digits.chunks(3).map(|byte| str::from_utf8(byte).ok()?.parse().ok()).collect()
}

fn cursor(field: &[u8]) -> String {
    field.iter().fold("1".into(), |cursor, byte| cursor + &format!("{byte:03}"))
}

fn scan(store: &mut Store, args: Args<'_>, kind: Kind) -> Result {
    let first = field(args[1]).ok_or_else(|| error("invalid cursor"))?;
    let Some(key) = store.typed(args[0], kind)? else { return array([bulk("0"), array([])?]) };
    let (mut pattern, mut count) = (&b"*"[..], 10);
    for option in args[2..].chunks(2) {
        match (&option[0].to_ascii_uppercase()[..], option.get(1)) {
            (b"MATCH", Some(word)) => pattern = word,
            (b"COUNT", Some(word)) if integer(word)? > 0 => count = integer(word)?,
            _ => return Err(syntax()),
        }
    }
    let mut items = store.items(&key, Span::From(&first), false, 0, count.saturating_add(1))?;
    let next = if items.len() as i64 > count { items.pop() } else { None };
    let items = items.into_iter().filter(|item| glob::matches(pattern, &item.field));
    let words = items.flat_map(|item| match kind {
        Kind::Hash => vec![item.field, item.value],
        Kind::SortedSet => vec![item.field, format_float(item.score).into()],
        _ => vec![item.field],
    });
    let next = next.map_or("0".into(), |item| cursor(&item.field));
    array([bulk(next), Value::Array(words.map(bulk).collect())])
}
