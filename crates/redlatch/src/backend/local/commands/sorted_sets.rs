//! Commands on sorted sets.

use super::Kind::SortedSet;
use super::parse::{self, float, format_float, integer};
use super::{Args, Command, Item, Key, MANY, Result, Span, Store, Value};
use super::{array, bulk, bulk_or_nil, each, error, int, syntax};

pub(super) const ALL: &[Command] = &[
    ("ZADD", 3, MANY, add),
    ("ZINCRBY", 3, 3, |store, args| add(store, &[args[0], b"INCR", args[1], args[2]])),
    ("ZREM", 2, MANY, |store, args| store.remove(args[0], SortedSet, &args[1..])),
    ("ZCARD", 1, 1, |store, args| store.size(args[0], SortedSet)),
    ("ZSCORE", 2, 2, |store, args| score(store, args[0], args[1])),
    ("ZMSCORE", 2, MANY, |store, args| each(&args[1..], |member| score(store, args[0], member))),
    ("ZRANK", 2, 2, |store, args| rank(store, args, false)),
    ("ZREVRANK", 2, 2, |store, args| rank(store, args, true)),
    ("ZCOUNT", 3, 3, |store, args| {
        let (low, high) = scores(args[1], args[2])?;
        let key = store.typed(args[0], SortedSet)?;
        int(key.map_or(Ok(0), |key| store.count_scores(&key, low, high))?)
    }),
    ("ZRANGE", 3, MANY, |store, args| range(store, args, None)),
    ("ZREVRANGE", 3, MANY, |store, args| range(store, args, Some((false, true)))),
    ("ZRANGEBYSCORE", 3, MANY, |store, args| range(store, args, Some((true, false)))),
    ("ZREVRANGEBYSCORE", 3, MANY, |store, args| range(store, args, Some((true, true)))),
    ("ZPOPMIN", 1, 2, |store, args| pop(store, args, false)),
    ("ZPOPMAX", 1, 2, |store, args| pop(store, args, true)),
    ("ZREMRANGEBYRANK", 3, 3, |store, args| {
        let (start, stop) = (integer(args[1])?, integer(args[2])?);
        int(store.take(args[0], SortedSet, |store, key| store.slice(key, start, stop))?.len())
    }),
    ("ZREMRANGEBYSCORE", 3, 3, |store, args| {
        let (low, high) = scores(args[1], args[2])?;
        let choose = |store: &Store, key: &Key| {
            Ok(store.items(key, Span::Scores(low, high), false, 0, -1)?)
        };
        int(store.take(args[0], SortedSet, choose)?.len())
    }),
];

fn add(store: &mut Store, args: Args<'_>) -> Result {
    const OPTIONS: [&[u8]; 6] = [b"NX", b"XX", b"GT", b"LT", b"CH", b"INCR"];
    let is_option = |word: &[u8]| OPTIONS.iter().any(|option| option.eq_ignore_ascii_case(word));
    let (options, rest) = args[1..].split_at(args[1..].iter().take_while(|w| is_option(w)).count());
    let [nx, xx, gt, lt, count_changed, incr] =
        OPTIONS.map(|option| options.iter().any(|word| option.eq_ignore_ascii_case(word)));
    let (pairs @ [_, ..], []) = rest.as_chunks() else { return Err(syntax()) };
    if (nx && (xx || gt || lt)) || (gt && lt) {
        return Err(error("these options are not compatible"));
    }
    if incr && pairs.len() > 1 {
        return Err(error("INCR option supports a single increment-element pair"));
    }
    let scores = pairs.iter().map(|[score, _]| float(score)).collect::<Result<Vec<_>>>()?;

    store.edit(args[0], SortedSet, |store, key| {
        let (mut count, mut last) = (0, None);
        for (score, [_, member]) in scores.into_iter().zip(pairs) {
            let old = store.item(key, member)?.map(|item| item.score);
            if if old.is_some() { nx } else { xx } {
                continue;
            }
            let score = score + old.filter(|_| incr).unwrap_or(0.0);
            if score.is_nan() {
                return Err(error("resulting score is not a number (NaN)"));
            }
            if old.is_some_and(|old| (gt && score <= old) || (lt && score >= old)) {
                continue;
            }
            store.set_item(key, member, Some(score), b"")?;
            count += i64::from(old.is_none_or(|old| count_changed && old != score));
            last = Some(score);
        }
        if incr { Ok(bulk_or_nil(last.map(format_float))) } else { int(count) }
    })
}

fn score(store: &mut Store, name: &[u8], member: &[u8]) -> Result {
    Ok(bulk_or_nil(store.find(name, SortedSet, member)?.map(|item| format_float(item.score))))
}

fn rank(store: &mut Store, args: Args<'_>, backwards: bool) -> Result {
    let found = store.typed(args[0], SortedSet)?.zip(store.find(args[0], SortedSet, args[1])?);
    let Some((key, member)) = found else { return Ok(Value::Nil) };
    let rank = store.rank(&key, &member)?;
    int(if backwards { key.size - 1 - rank } else { rank })
}

/// The least and greatest scores that lie within two bounds, of which `(` marks an open one.
fn scores(low: &[u8], high: &[u8]) -> Result<(f64, f64)> {
    let bound = |word: &[u8], inwards: fn(f64) -> f64| {
        let open = word.strip_prefix(b"(");
        let score = float(open.unwrap_or(word)).map_err(|_| error("min or max is not a float"))?;
        let inner = if open.is_some() { inwards(score) } else { score };
        // Nothing lies beyond an infinity.
        Result::Ok(Some(inner).filter(|&inner| open.is_none() || inner != score))
    };
    Ok(bound(low, f64::next_up)?.zip(bound(high, f64::next_down)?).unwrap_or((1.0, 0.0)))
}

fn members(items: Vec<Item>, with_scores: bool) -> Result {
    array(items.into_iter().flat_map(|item| {
        let score = with_scores.then(|| bulk(format_float(item.score)));
        [bulk(item.field)].into_iter().chain(score)
    }))
}

/// `fixed` is whether the command's name says by score, and backwards.
fn range(store: &mut Store, args: Args<'_>, fixed: Option<(bool, bool)>) -> Result {
    let (mut by_score, mut backwards) = fixed.unwrap_or_default();
    let (mut with_scores, mut skip, mut limit) = (false, 0, -1);
    let mut options = args[3..].iter();
    while let Some(option) = options.next() {
        let mut number = || integer(options.next().ok_or_else(syntax)?);
        match &option.to_ascii_uppercase()[..] {
            b"WITHSCORES" => with_scores = true,
            b"LIMIT" => (skip, limit) = (number()?, number()?),
            b"REV" if fixed.is_none() && !backwards => backwards = true,
            b"BYSCORE" if fixed.is_none() && !by_score => by_score = true,
            b"BYLEX" => return Err(error("the embedded engine has no ZRANGE BYLEX")),
            _ => return Err(syntax()),
        }
    }
    let items = if by_score {
        let (low, high) =
            if backwards { scores(args[2], args[1]) } else { scores(args[1], args[2]) }?;
        let key = store.typed(args[0], SortedSet)?.filter(|_| skip >= 0);
        key.map(|key| store.items(&key, Span::Scores(low, high), backwards, skip, limit))
            .transpose()?
    } else if limit != -1 {
        return Err(error("syntax error, LIMIT is only supported in combination with BYSCORE"));
    } else {
        let (start, stop) = (integer(args[1])?, integer(args[2])?);
        // The complement of an index is the same place counted from the other end.
        let (start, stop) = if backwards { (!stop, !start) } else { (start, stop) };
        let key = store.typed(args[0], SortedSet)?;
        let mut items = key.map(|key| store.slice(&key, start, stop)).transpose()?;
        items.iter_mut().filter(|_| backwards).for_each(|items| items.reverse());
        items
    };
    members(items.unwrap_or_default(), with_scores)
}

fn pop(store: &mut Store, args: Args<'_>, greatest: bool) -> Result {
    let count = args.get(1).map_or(Ok(1), |word| parse::count(word))?;
    let choose = |store: &Store, key: &Key| Ok(store.items(key, Span::All, greatest, 0, count)?);
    members(store.take(args[0], SortedSet, choose)?, true)
}
