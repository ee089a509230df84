//! Commands on hashes.

use super::Kind::Hash;
use super::parse::{self, integer};
use super::{Args, Command, MANY, Result, Store, Value};
use super::{array, bulk, bulk_or_nil, each, error, int, pairs};

pub(super) const ALL: &[Command] = &[
    ("HSET", 3, MANY, set),
    ("HMSET", 3, MANY, |store, args| set(store, args).map(|_| Value::Okay)),
    ("HSETNX", 3, 3, |store, args| match read(store, args[0], args[1])? {
        Some(_) => int(0),
        None => set(store, args),
    }),
    ("HGET", 2, 2, |store, args| read(store, args[0], args[1]).map(bulk_or_nil)),
    ("HMGET", 2, MANY, |store, args| {
        each(&args[1..], |field| read(store, args[0], field).map(bulk_or_nil))
    }),
    ("HEXISTS", 2, 2, |store, args| int(read(store, args[0], args[1])?.is_some())),
    ("HSTRLEN", 2, 2, |store, args| int(read(store, args[0], args[1])?.unwrap_or_default().len())),
    ("HDEL", 2, MANY, |store, args| store.remove(args[0], Hash, &args[1..])),
    ("HLEN", 1, 1, |store, args| store.size(args[0], Hash)),
    ("HKEYS", 1, 1, |store, args| {
        array(store.all(args[0], Hash)?.into_iter().map(|item| bulk(item.field)))
    }),
    ("HVALS", 1, 1, |store, args| {
        array(store.all(args[0], Hash)?.into_iter().map(|item| bulk(item.value)))
    }),
    ("HGETALL", 1, 1, |store, args| {
        let items = store.all(args[0], Hash)?.into_iter();
        array(items.flat_map(|item| [item.field, item.value]).map(bulk))
    }),
    ("HINCRBY", 3, 3, |store, args| {
        let step = integer(args[2])?;
        let old = read(store, args[0], args[1])?.as_deref().map_or(Ok(0), integer);
        let sum = parse::add(old.map_err(|_| error("hash value is not an integer"))?, step)?;
        set(store, &[args[0], args[1], sum.to_string().as_bytes()]).and(int(sum))
    }),
    ("HINCRBYFLOAT", 3, 3, |store, args| {
        let step = Some(parse::float(args[2])?).filter(|step| step.is_finite());
        let step = step.ok_or_else(|| error("value is NaN or Infinity"))?;
        let sum = parse::add_floats(read(store, args[0], args[1])?.as_deref(), step)?;
        set(store, &[args[0], args[1], sum.as_bytes()]).map(|_| bulk(sum))
    }),
];

fn read(store: &mut Store, name: &[u8], field: &[u8]) -> Result<Option<Vec<u8>>> {
    Ok(store.find(name, Hash, field)?.map(|item| item.value))
}

fn set(store: &mut Store, args: Args<'_>) -> Result {
    let pairs = pairs("HSET", &args[1..])?;
    store.edit(args[0], Hash, |store, key| {
        let before = key.size;
        for [field, value] in pairs {
            store.set_item(key, field, None, value)?;
        }
        int(key.size - before)
    })
}
