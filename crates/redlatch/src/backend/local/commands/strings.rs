//! Commands on strings.

use super::keys::set_expiry;
use super::parse::{self, Expiry, integer};
use super::{Args, Command, Key, Kind, MANY, Result, Store, Value};
use super::{bulk, bulk_or_nil, each, error, int, pairs, syntax};

const MAX_LENGTH: usize = 512 << 20;

pub(super) const ALL: &[Command] = &[
    ("GET", 1, 1, |store, args| Ok(bulk_or_nil(read(store, args[0])?))),
    ("MGET", 1, MANY, |store, names| {
        each(names, |name| {
            let key = store.get(name)?.filter(|key| key.kind == Kind::String);
            Ok(bulk_or_nil(key.map(|key| &key.value[..])))
        })
    }),
    ("SET", 2, MANY, set),
    ("SETNX", 2, 2, |store, args| int(set(store, &[args[0], args[1], b"NX"])? == Value::Okay)),
    ("SETEX", 3, 3, |store, args| set(store, &[args[0], args[2], b"EX", args[1]])),
    ("PSETEX", 3, 3, |store, args| set(store, &[args[0], args[2], b"PX", args[1]])),
    ("GETSET", 2, 2, |store, args| set(store, &[args[0], args[1], b"GET"])),
    ("GETDEL", 1, 1, |store, args| {
        let old = read(store, args[0])?;
        store.put(args[0], None)?;
        Ok(bulk_or_nil(old))
    }),
    ("GETEX", 1, MANY, get_and_expire),
    ("MSET", 2, MANY, set_many),
    ("MSETNX", 2, MANY, |store, args| {
        for [name, _] in pairs("MSETNX", args)? {
            if store.get(name)?.is_some() {
                return int(0);
            }
        }
        set_many(store, args).and(int(1))
    }),
    ("STRLEN", 1, 1, |store, args| int(read(store, args[0])?.map_or(0, |value| value.len()))),
    ("APPEND", 2, 2, |store, args| {
        let old = read(store, args[0])?.unwrap_or_default();
        overwrite(store, args[0], old.len(), old, args[1])
    }),
    ("SETRANGE", 3, 3, set_range),
    ("GETRANGE", 3, 3, get_range),
    ("INCR", 1, 1, |store, args| increment(store, args[0], 1)),
    ("DECR", 1, 1, |store, args| increment(store, args[0], -1)),
    ("INCRBY", 2, 2, |store, args| increment(store, args[0], integer(args[1])?)),
    ("DECRBY", 2, 2, |store, args| {
        let step = integer(args[1])?.checked_neg();
        increment(store, args[0], step.ok_or_else(|| error("decrement would overflow"))?)
    }),
    ("INCRBYFLOAT", 2, 2, |store, args| {
        let sum = parse::add_floats(read(store, args[0])?.as_deref(), parse::float(args[1])?)?;
        write(store, args[0], sum.clone().into()).map(|()| bulk(sum))
    }),
];

fn read(store: &mut Store, name: &[u8]) -> Result<Option<Vec<u8>>> {
    Ok(store.typed(name, Kind::String)?.map(|key| key.value))
}

/// Keeps the expiry.
fn write(store: &mut Store, name: &[u8], value: Vec<u8>) -> Result<()> {
    let expires = store.get(name)?.and_then(|key| key.expires);
    store.put(name, Some(Key::string(value, expires)))?;
    Ok(())
}

fn set(store: &mut Store, args: Args<'_>) -> Result {
    let ([mut nx, mut xx, mut get, mut keep], mut expiry) = ([false; 4], None);
    let mut options = args[2..].iter();
    while let Some(option) = options.next() {
        match &option.to_ascii_uppercase()[..] {
            b"NX" if !xx => nx = true,
            b"XX" if !nx => xx = true,
            b"GET" => get = true,
            b"KEEPTTL" if expiry.is_none() => keep = true,
            option => {
                let form = Expiry::from_option(option)
                    .filter(|&form| !keep && expiry.is_none_or(|(earlier, _)| earlier == form));
                expiry = Some(form.zip(options.next()).ok_or_else(syntax)?);
            }
        }
    }
    let expires = expiry.map(|(form, word)| form.time(word, 1, store.millis())).transpose()?;
    let old_value = if get { Some(bulk_or_nil(read(store, args[0])?)) } else { None };
    let old = store.get(args[0])?.map(|key| key.expires);
    if (nx && old.is_some()) || (xx && old.is_none()) {
        return Ok(old_value.unwrap_or(Value::Nil));
    }
    let expires = if keep { old.flatten() } else { expires };
    let is_live = expires.is_none_or(|at| at >= store.millis());
    store.put(args[0], is_live.then(|| Key::string(args[1].to_vec(), expires)))?;
    Ok(old_value.unwrap_or(Value::Okay))
}

fn set_many(store: &mut Store, args: Args<'_>) -> Result {
    for pair in pairs("MSET", args)? {
        set(store, pair)?;
    }
    Ok(Value::Okay)
}

fn get_and_expire(store: &mut Store, args: Args<'_>) -> Result {
    let expiry = match args[1..] {
        [] => return Ok(bulk_or_nil(read(store, args[0])?)),
        [option] if option.eq_ignore_ascii_case(b"PERSIST") => None,
        [option, word] => {
            Some((Expiry::from_option(&option.to_ascii_uppercase()).ok_or_else(syntax)?, word))
        }
        _ => return Err(syntax()),
    };
    let Some(value) = read(store, args[0])? else { return Ok(Value::Nil) };
    let expires = expiry.map(|(form, word)| form.time(word, 1, store.millis())).transpose()?;
    set_expiry(store, args[0], expires).map(|()| bulk(value))
}

fn overwrite(store: &mut Store, name: &[u8], at: usize, mut value: Vec<u8>, part: &[u8]) -> Result {
    let end = at.saturating_add(part.len());
    if end > MAX_LENGTH {
        return Err(error("string exceeds maximum allowed size (512MB)"));
    }
    let length = value.len().max(end);
    value.resize(length, 0);
    value[at..end].copy_from_slice(part);
    write(store, name, value).and(int(length))
}

fn set_range(store: &mut Store, args: Args<'_>) -> Result {
    let at = usize::try_from(integer(args[1])?).map_err(|_| error("offset is out of range"))?;
    let old = read(store, args[0])?.unwrap_or_default();
    if args[2].is_empty() { int(old.len()) } else { overwrite(store, args[0], at, old, args[2]) }
}

fn get_range(store: &mut Store, args: Args<'_>) -> Result {
    let (start, stop) = (integer(args[1])?, integer(args[2])?);
    let value = read(store, args[0])?.unwrap_or_default();
    let length = value.len() as i64;
    // Unlike a list's, an end before the first byte counts as the first byte.
    let span = parse::indexes(start, stop.max(-length), length)
        .filter(|_| start >= 0 || stop >= 0 || start <= stop);
    Ok(bulk(span.map_or(&[][..], |(first, last)| &value[first as usize..=last as usize])))
}

fn increment(store: &mut Store, name: &[u8], step: i64) -> Result {
    let sum = parse::add(read(store, name)?.as_deref().map_or(Ok(0), integer)?, step)?;
    write(store, name, sum.to_string().into()).and(int(sum))
}
