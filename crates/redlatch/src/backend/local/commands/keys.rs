//! Commands on keys of any type, and on none.

use super::parse::Expiry;
use super::{Args, Command, Kind, MANY, Result, Store, Value, array, bulk, error, int};

pub(super) const ALL: &[Command] = &[
    ("DEL", 1, MANY, delete),
    ("UNLINK", 1, MANY, delete),
    ("EXISTS", 1, MANY, exists),
    ("TYPE", 1, 1, kind),
    ("RENAME", 2, 2, |store, args| rename(store, args, true).map(|_| Value::Okay)),
    ("RENAMENX", 2, 2, |store, args| int(rename(store, args, false)?)),
    ("EXPIRE", 2, MANY, |store, args| expire(store, args, Expiry::Seconds)),
    ("PEXPIRE", 2, MANY, |store, args| expire(store, args, Expiry::Millis)),
    ("EXPIREAT", 2, MANY, |store, args| expire(store, args, Expiry::AtSeconds)),
    ("PEXPIREAT", 2, MANY, |store, args| expire(store, args, Expiry::AtMillis)),
    ("TTL", 1, 1, |store, args| expiry(store, args, Expiry::Seconds)),
    ("PTTL", 1, 1, |store, args| expiry(store, args, Expiry::Millis)),
    ("EXPIRETIME", 1, 1, |store, args| expiry(store, args, Expiry::AtSeconds)),
    ("PEXPIRETIME", 1, 1, |store, args| expiry(store, args, Expiry::AtMillis)),
    ("PERSIST", 1, 1, |store, args| int(persist(store, args[0])?)),
    ("PUBLISH", 2, 2, |store, args| int(store.publish(args[0], args[1])?)),
    ("TIME", 0, 0, |store, _| {
        array([store.micros() / 1_000_000, store.micros() % 1_000_000].map(|n| bulk(n.to_string())))
    }),
    ("PING", 0, 1, |_, args| {
        Ok(args.first().map_or_else(|| Value::SimpleString("PONG".into()), |&text| bulk(text)))
    }),
    ("ECHO", 1, 1, |_, args| Ok(bulk(args[0]))),
];

fn delete(store: &mut Store, names: Args<'_>) -> Result {
    int(names.iter().map(|name| Ok(i64::from(store.put(name, None)?))).sum::<Result<i64>>()?)
}

fn exists(store: &mut Store, names: Args<'_>) -> Result {
    int(names.iter().map(|name| Ok(i64::from(store.get(name)?.is_some()))).sum::<Result<i64>>()?)
}

fn kind(store: &mut Store, args: Args<'_>) -> Result {
    let name = match store.get(args[0])?.map(|key| key.kind) {
        None => "none",
        Some(Kind::String) => "string",
        Some(Kind::Hash) => "hash",
        Some(Kind::Set) => "set",
        Some(Kind::SortedSet) => "zset",
        Some(Kind::List) => "list",
        Some(Kind::Stream) => "stream",
    };
    Ok(Value::SimpleString(name.into()))
}

fn rename(store: &mut Store, args: Args<'_>, overwrite: bool) -> Result<bool> {
    store.get(args[0])?.ok_or_else(|| error("no such key"))?;
    if !overwrite && store.get(args[1])?.is_some() {
        return Ok(false);
    }
    let key = store.swap(args[0], None)?;
    store.put(args[1], key)?;
    Ok(true)
}

/// Gives an existing key a new expiry, which deletes it if that has come.
pub(super) fn set_expiry(store: &mut Store, name: &[u8], expires: Option<i64>) -> Result<()> {
    let is_over = expires.is_some_and(|at| at <= store.millis());
    let mut key = store.get(name)?.filter(|_| !is_over).cloned();
    if let Some(key) = &mut key {
        key.expires = expires;
    }
    store.put(name, key)?;
    Ok(())
}

fn persist(store: &mut Store, name: &[u8]) -> Result<bool> {
    let expires = store.get(name)?.is_some_and(|key| key.expires.is_some());
    if expires {
        set_expiry(store, name, None)?;
    }
    Ok(expires)
}

fn expire(store: &mut Store, args: Args<'_>, form: Expiry) -> Result {
    let [mut nx, mut xx, mut gt, mut lt] = [false; 4];
    for option in &args[2..] {
        match &option.to_ascii_uppercase()[..] {
            b"NX" => nx = true,
            b"XX" => xx = true,
            b"GT" => gt = true,
            b"LT" => lt = true,
            _ => return Err(error("Unsupported option")),
        }
    }
    if (nx && (xx || gt || lt)) || (gt && lt) {
        return Err(error("these options are not compatible"));
    }
    let at = form.time(args[1], i64::MIN, store.millis())?;
    let applies = store.get(args[0])?.is_some_and(|key| match key.expires {
        None => !xx && !gt,
        Some(old) => !(nx || (gt && at <= old) || (lt && at >= old)),
    });
    if applies {
        set_expiry(store, args[0], Some(at))?;
    }
    int(applies)
}

fn expiry(store: &mut Store, args: Args<'_>, form: Expiry) -> Result {
    let (unit, from) = form.scale(store.millis());
    int(match store.get(args[0])?.map(|key| key.expires) {
        None => -2,
        Some(None) => -1,
        Some(Some(at)) => (at - from).max(0).saturating_add(unit / 2) / unit,
    })
}
