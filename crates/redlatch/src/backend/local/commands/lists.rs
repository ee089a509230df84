//! Commands on lists. An item's field is its position, and positions may have gaps.

use super::Kind::List;
use super::parse::{self, integer};
use super::{Args, Command, Item, Key, MANY, Result, Span, Store, Value};
use super::{array, bulk, bulk_or_nil, error, int, syntax};

#[derive(Clone, Copy, PartialEq)]
enum End {
    Left,
    Right,
}

pub(super) const ALL: &[Command] = &[
    ("LPUSH", 2, MANY, |store, args| push(store, args, End::Left)),
    ("RPUSH", 2, MANY, |store, args| push(store, args, End::Right)),
    ("LPUSHX", 2, MANY, |store, args| push_if_there(store, args, End::Left)),
    ("RPUSHX", 2, MANY, |store, args| push_if_there(store, args, End::Right)),
    ("LPOP", 1, 2, |store, args| pop(store, args, End::Left)),
    ("RPOP", 1, 2, |store, args| pop(store, args, End::Right)),
    ("LMOVE", 4, 4, |store, args| move_item(store, args, end(args[2])?, end(args[3])?)),
    ("RPOPLPUSH", 2, 2, |store, args| move_item(store, args, End::Right, End::Left)),
    ("LLEN", 1, 1, |store, args| store.size(args[0], List)),
    ("LRANGE", 3, 3, |store, args| {
        let (start, stop) = (integer(args[1])?, integer(args[2])?);
        let items = store.typed(args[0], List)?.map(|key| store.slice(&key, start, stop));
        values(items.transpose()?.unwrap_or_default())
    }),
    ("LINDEX", 2, 2, |store, args| {
        let Some(key) = store.typed(args[0], List)? else { return Ok(Value::Nil) };
        Ok(bulk_or_nil(at(store, &key, args[1])?.map(|item| item.value)))
    }),
    ("LSET", 3, 3, |store, args| {
        store.typed(args[0], List)?.ok_or_else(|| error("no such key"))?;
        store.edit(args[0], List, |store, key| {
            let item = at(store, key, args[1])?.ok_or_else(|| error("index out of range"))?;
            Ok(store.set_item(key, &item.field, None, args[2]).map(|_| Value::Okay)?)
        })
    }),
    ("LPOS", 2, MANY, positions),
    ("LINSERT", 4, 4, insert),
    ("LREM", 3, 3, remove),
    ("LTRIM", 3, 3, trim),
];

fn end(word: &[u8]) -> Result<End> {
    match &word.to_ascii_uppercase()[..] {
        b"LEFT" => Ok(End::Left),
        b"RIGHT" => Ok(End::Right),
        _ => Err(syntax()),
    }
}

fn values(items: Vec<Item>) -> Result {
    array(items.into_iter().map(|item| bulk(item.value)))
}

/// Up to `count` items, or all if that is negative, starting at one end.
fn from(store: &Store, key: &Key, end: End, count: i64) -> Result<Vec<Item>> {
    Ok(store.items(key, Span::All, end == End::Right, 0, count)?)
}

fn at(store: &Store, key: &Key, index: &[u8]) -> Result<Option<Item>> {
    let index = integer(index)?;
    Ok(store.slice(key, index, index)?.pop())
}

fn extend(store: &Store, key: &mut Key, end: End, values: &[impl AsRef<[u8]>]) -> Result {
    let outermost = from(store, key, end, 1)?.pop().and_then(|item| item.field.try_into().ok());
    let mut position = outermost.map_or(1 << 63, u64::from_be_bytes);
    for value in values {
        position = position.wrapping_add_signed(if end == End::Left { -1 } else { 1 });
        store.set_item(key, &position.to_be_bytes(), None, value.as_ref())?;
    }
    int(key.size)
}

fn push(store: &mut Store, args: Args<'_>, end: End) -> Result {
    store.edit(args[0], List, |store, key| extend(store, key, end, &args[1..]))
}

fn push_if_there(store: &mut Store, args: Args<'_>, end: End) -> Result {
    if store.typed(args[0], List)?.is_some() { push(store, args, end) } else { int(0) }
}

fn pop(store: &mut Store, args: Args<'_>, end: End) -> Result {
    let count = args.get(1).map(|word| parse::count(word)).transpose()?;
    let exists = store.typed(args[0], List)?.is_some();
    let mut items =
        store.take(args[0], List, |store, key| from(store, key, end, count.unwrap_or(1)))?;
    if exists && count.is_some() {
        values(items)
    } else {
        Ok(bulk_or_nil(items.pop().map(|item| item.value)))
    }
}

fn move_item(store: &mut Store, args: Args<'_>, source: End, target: End) -> Result {
    let Some(key) = store.typed(args[0], List)? else { return Ok(Value::Nil) };
    let Some(item) = from(store, &key, source, 1)?.pop() else { return Ok(Value::Nil) };
    // Pushed first, so that a list of one that is turned round keeps its expiry.
    push(store, &[args[1], &item.value], target)?;
    store.remove(args[0], List, &[item.field])?;
    Ok(bulk(item.value))
}

fn positions(store: &mut Store, args: Args<'_>) -> Result {
    let (mut rank, mut count, mut reach) = (1, None, 0);
    for option in args[2..].chunks(2) {
        match (&option[0].to_ascii_uppercase()[..], option.get(1)) {
            (b"RANK", Some(word)) if integer(word)? != 0 => rank = integer(word)?,
            (b"COUNT", Some(word)) => count = Some(parse::count(word)? as usize),
            (b"MAXLEN", Some(word)) => reach = parse::count(word)?,
            _ => return Err(syntax()),
        }
    }
    let mut found = Vec::new();
    if let Some(key) = store.typed(args[0], List)? {
        let end = if rank < 0 { End::Right } else { End::Left };
        let items = from(store, &key, end, if reach == 0 { -1 } else { reach })?;
        let places = (0..).zip(items).filter(|(_, item)| item.value == args[1]);
        found.extend(
            places.map(|(at, _)| Value::Int(if rank < 0 { key.size - 1 - at } else { at })),
        );
    }
    let mut found = found.into_iter().skip(rank.unsigned_abs() as usize - 1);
    match count {
        None => Ok(found.next().unwrap_or(Value::Nil)),
        Some(0) => array(found),
        Some(count) => array(found.take(count)),
    }
}

fn insert(store: &mut Store, args: Args<'_>) -> Result {
    let after = match &args[1].to_ascii_uppercase()[..] {
        b"BEFORE" => false,
        b"AFTER" => true,
        _ => return Err(syntax()),
    };
    let items = store.all(args[0], List)?;
    let Some(pivot) = items.iter().position(|item| item.value == args[2]) else {
        return int(if items.is_empty() { 0 } else { -1 });
    };
    let tail = &items[pivot + usize::from(after)..];
    store.edit(args[0], List, |store, key| {
        store.remove_items(key, tail.iter().map(|item| &item.field))?;
        let values = [args[3]].into_iter().chain(tail.iter().map(|item| &item.value[..]));
        extend(store, key, End::Right, &values.collect::<Vec<_>>())
    })
}

fn remove(store: &mut Store, args: Args<'_>) -> Result {
    let count = integer(args[1])?;
    let end = if count < 0 { End::Right } else { End::Left };
    let most = if count == 0 { usize::MAX } else { count.unsigned_abs() as usize };
    let removed = store.take(args[0], List, |store, key| {
        let items = from(store, key, end, -1)?.into_iter();
        Ok(items.filter(|item| item.value == args[2]).take(most).collect())
    });
    int(removed?.len())
}

fn trim(store: &mut Store, args: Args<'_>) -> Result {
    let (start, stop) = (integer(args[1])?, integer(args[2])?);
    store.take(args[0], List, |store, key| {
        let (first, last) = parse::indexes(start, stop, key.size).unwrap_or((0, -1));
        let mut outside = from(store, key, End::Left, first)?;
        outside.extend(from(store, key, End::Right, key.size - 1 - last)?);
        Ok(outside)
    })?;
    Ok(Value::Okay)
}
