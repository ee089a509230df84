//! Commands on sets.

use std::collections::BTreeSet;

use rand::RngExt;

use super::Kind::Set;
use super::{Args, Command, Item, Key, MANY, Result, Store};
use super::{array, bulk, bulk_or_nil, each, error, int, parse};
use crate::host;

type Members = BTreeSet<Vec<u8>>;

/// The most members that SRANDMEMBER draws with repeats.
const MAX_DRAWS: u64 = 1 << 20;

pub(super) const ALL: &[Command] = &[
    ("SADD", 2, MANY, |store, args| add(store, args[0], &args[1..])),
    ("SREM", 2, MANY, |store, args| store.remove(args[0], Set, &args[1..])),
    ("SCARD", 1, 1, |store, args| store.size(args[0], Set)),
    ("SISMEMBER", 2, 2, |store, args| has(store, args[0], args[1])),
    ("SMISMEMBER", 2, MANY, |store, args| each(&args[1..], |member| has(store, args[0], member))),
    ("SMEMBERS", 1, 1, |store, args| combine(store, args, |a, b| a | b)),
    ("SUNION", 1, MANY, |store, args| combine(store, args, |a, b| a | b)),
    ("SINTER", 1, MANY, |store, args| combine(store, args, |a, b| a & b)),
    ("SDIFF", 1, MANY, |store, args| combine(store, args, |a, b| a - b)),
    ("SMOVE", 3, 3, move_member),
    ("SPOP", 1, 2, |store, args| {
        let count = args.get(1).map_or(Ok(1), |word| parse::count(word))?;
        drawn(args, store.take(args[0], Set, |store, key| draw(store, key, count))?)
    }),
    ("SRANDMEMBER", 1, 2, |store, args| {
        let count = args.get(1).map_or(Ok(1), |word| parse::integer(word))?;
        let items = store.typed(args[0], Set)?.map(|key| draw(store, &key, count)).transpose()?;
        drawn(args, items.unwrap_or_default())
    }),
];

fn add(store: &mut Store, name: &[u8], members: Args<'_>) -> Result {
    store.edit(name, Set, |store, key| {
        let before = key.size;
        members.iter().try_for_each(|member| store.set_item(key, member, None, b"").map(drop))?;
        int(key.size - before)
    })
}

fn has(store: &mut Store, name: &[u8], member: &[u8]) -> Result {
    int(store.find(name, Set, member)?.is_some())
}

fn combine(store: &mut Store, names: Args<'_>, by: fn(&Members, &Members) -> Members) -> Result {
    let members = |name: &&[u8]| Ok(store.all(name, Set)?.into_iter().map(|m| m.field).collect());
    let sets = names.iter().map(members).collect::<Result<Vec<Members>>>()?;
    array(sets.into_iter().reduce(|a, b| by(&a, &b)).into_iter().flatten().map(bulk))
}

fn move_member(store: &mut Store, args: Args<'_>) -> Result {
    if store.get(args[0])?.is_none() {
        return int(0);
    }
    store.typed(args[1], Set)?;
    let found = store.find(args[0], Set, args[2])?.is_some();
    if found && args[0] != args[1] {
        store.remove(args[0], Set, &args[2..])?;
        add(store, args[1], &args[2..])?;
    }
    int(found)
}

/// `count` different members at random; if it is negative, that many with repeats.
fn draw(store: &Store, key: &Key, count: i64) -> Result<Vec<Item>> {
    let (mut rng, size) = (host::rng(), key.size as usize);
    let ranks = match usize::try_from(count) {
        Ok(count) if count >= size => return store.slice(key, 0, -1),
        Ok(count) => rand::seq::index::sample(&mut rng, size, count).into_vec(),
        Err(_) if count.unsigned_abs() > MAX_DRAWS => return Err(error("value is out of range")),
        Err(_) => (count..0).map(|_| rng.random_range(0..size)).collect(),
    };
    let mut items = Vec::new();
    for rank in ranks {
        items.extend(store.ranks(key, rank as i64, rank as i64)?);
    }
    Ok(items)
}

/// A list if a count was given, else the one member.
fn drawn(args: Args<'_>, items: Vec<Item>) -> Result {
    let mut members = items.into_iter().map(|item| item.field);
    if args.len() > 1 { array(members.map(bulk)) } else { Ok(bulk_or_nil(members.next())) }
}
