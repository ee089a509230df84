//! Commands on streams, without consumer groups. An item's field is its id, and its value the
//! entry's words, each after its length.

use super::Kind::Stream;
use super::parse::integer;
use super::{Args, Command, Item, Key, MANY, Result, Span, Stop, Store, Value};
use super::{array, bulk, error, int, pairs, syntax};

/// The milliseconds in the upper half, the sequence number in the lower.
type Id = u128;

pub(super) const ALL: &[Command] = &[
    ("XADD", 4, MANY, add),
    ("XLEN", 1, 1, |store, args| store.size(args[0], Stream)),
    ("XRANGE", 3, MANY, |store, args| range(store, args, false)),
    ("XREVRANGE", 3, MANY, |store, args| range(store, args, true)),
    ("XDEL", 2, MANY, |store, args| {
        if store.typed(args[0], Stream)?.is_none() {
            return int(0);
        }
        let ids = args[1..].iter().map(|word| id(word, 0).map(Id::to_be_bytes));
        store.remove(args[0], Stream, &ids.collect::<Result<Vec<_>>>()?)
    }),
    ("XSETID", 2, 2, set_id),
    ("XINFO", 2, 2, info),
    ("XTRIM", 3, MANY, |store, args| match options(&args[1..])? {
        (Options { trim: Some(trim), most, create: true }, []) => {
            int(store.take(args[0], Stream, |store, key| excess(store, key, trim, most))?.len())
        }
        _ => Err(syntax()),
    }),
];

fn invalid_id() -> Stop {
    error("Invalid stream ID specified as stream command argument")
}

/// Reads `MILLIS-SEQUENCE`, or `MILLIS` with the given sequence number.
fn id(word: &[u8], sequence: u64) -> Result<Id> {
    let text = str::from_utf8(word).map_err(|_| invalid_id())?;
    let number = |text: &str| text.parse::<u64>().map_err(|_| invalid_id());
    let (millis, sequence) = match text.split_once('-') {
        Some((millis, sequence)) => (number(millis)?, number(sequence)?),
        None => (number(text)?, sequence),
    };
    Ok(Id::from(millis) << 64 | Id::from(sequence))
}

fn stored_id(bytes: &[u8]) -> Id {
    bytes.try_into().map_or(0, Id::from_be_bytes)
}

fn id_reply(id: Id) -> Value {
    bulk(format!("{}-{}", id >> 64, id as u64))
}

#[derive(Clone, Copy)]
enum Trim {
    MaxLength(i64),
    MinId(Id),
}

struct Options {
    create: bool,
    trim: Option<Trim>,
    /// How many entries one trim may remove; negative for any number.
    most: i64,
}

/// The options at the start of `args`, and the rest. `~` trims exactly, as it is allowed to.
fn options<'a>(mut args: Args<'a>) -> Result<(Options, Args<'a>)> {
    let (mut options, mut roughly) = (Options { create: true, trim: None, most: -1 }, false);
    let not_negative = |word| match integer(word)? {
        ..0 => Err(error("The MAXLEN and LIMIT arguments must be >= 0.")),
        number => Ok(number),
    };
    while let [option, rest @ ..] = args {
        args = match (&option.to_ascii_uppercase()[..], rest) {
            (b"NOMKSTREAM", _) => {
                options.create = false;
                rest
            }
            (
                option @ (b"MAXLEN" | b"MINID"),
                [b"~" | b"=", word, after @ ..] | [word, after @ ..],
            ) if options.trim.is_none() => {
                roughly = rest[0] == b"~";
                options.trim = Some(match option {
                    b"MAXLEN" => Trim::MaxLength(not_negative(word)?),
                    _ => Trim::MinId(id(word, 0)?),
                });
                after
            }
            (b"LIMIT", [word, after @ ..]) if roughly => {
                options.most = Some(not_negative(word)?).filter(|&most| most > 0).unwrap_or(-1);
                after
            }
            _ => break,
        };
    }
    Ok((options, args))
}

fn between(
    store: &Store,
    key: &Key,
    ids: [Id; 2],
    backwards: bool,
    most: i64,
) -> Result<Vec<Item>> {
    let [low, high] = ids.map(Id::to_be_bytes);
    Ok(store.items(key, Span::Fields(&low, &high), backwards, 0, most)?)
}

fn excess(store: &Store, key: &Key, trim: Trim, most: i64) -> Result<Vec<Item>> {
    match trim {
        Trim::MinId(least) => between(store, key, [0, least.saturating_sub(1)], false, most),
        Trim::MaxLength(length) => {
            let count = (key.size - length).clamp(0, if most < 0 { i64::MAX } else { most });
            between(store, key, [0, Id::MAX], false, count)
        }
    }
}

fn add(store: &mut Store, args: Args<'_>) -> Result {
    let (options, [word, words @ ..]) = options(&args[1..])? else { return Err(syntax()) };
    // The new id is the least in this range that is above the last.
    let (least, greatest) = match (*word, word.strip_suffix(b"-*")) {
        (b"*", _) => (Id::from(store.millis().unsigned_abs()) << 64, Id::MAX),
        (_, Some(millis)) => (id(millis, 0)?, id(millis, u64::MAX)?),
        _ => id(word, 0).map(|id| (id, id))?,
    };
    pairs("XADD", words)?;
    if greatest == 0 {
        return Err(error("The ID specified in XADD must be greater than 0-0"));
    }
    if store.typed(args[0], Stream)?.is_none() && !options.create {
        return Ok(Value::Nil);
    }
    store.edit(args[0], Stream, |store, key| {
        let next = stored_id(&key.value).checked_add(1).filter(|&next| next <= greatest);
        let id = least.max(next.ok_or_else(|| {
            error("The ID specified in XADD is equal or smaller than the target stream top item")
        })?);
        let mut entry = Vec::new();
        for word in words {
            entry.extend((word.len() as u32).to_be_bytes().iter().chain(*word));
        }
        key.value = id.to_be_bytes().into();
        store.set_item(key, &id.to_be_bytes(), None, &entry)?;
        if let Some(trim) = options.trim {
            let excess = excess(store, key, trim, options.most)?;
            store.remove_items(key, excess.iter().map(|item| &item.field))?;
        }
        Ok(id_reply(id))
    })
}

fn set_id(store: &mut Store, args: Args<'_>) -> Result {
    let id = id(args[1], 0)?;
    store.typed(args[0], Stream)?.ok_or_else(|| error("no such key"))?;
    store.edit(args[0], Stream, |store, key| {
        if store.slice(key, -1, -1)?.iter().any(|last| stored_id(&last.field) > id) {
            return Err(error(
                "The ID specified in XSETID is smaller than the target stream top item",
            ));
        }
        key.value = id.to_be_bytes().into();
        Ok(Value::Okay)
    })
}

fn info(store: &mut Store, args: Args<'_>) -> Result {
    let key = store.typed(args[1], Stream)?.ok_or_else(|| error("no such key"))?;
    let at = |index| Result::Ok(store.slice(&key, index, index)?.first().map_or(Value::Nil, entry));
    match &args[0].to_ascii_uppercase()[..] {
        b"GROUPS" => array([]),
        b"STREAM" => {
            let fields = [
                ("length", Value::Int(key.size)),
                ("last-generated-id", id_reply(stored_id(&key.value))),
                ("groups", Value::Int(0)),
                ("first-entry", at(0)?),
                ("last-entry", at(-1)?),
            ];
            array(fields.into_iter().flat_map(|(name, value)| [bulk(name), value]))
        }
        _ => Err(error("the embedded engine has only XINFO STREAM and XINFO GROUPS")),
    }
}

fn entry(item: &Item) -> Value {
    let mut rest = &item.value[..];
    let words = std::iter::from_fn(|| {
        let length = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
        rest.split_off(..length as usize).map(bulk)
    });
    Value::Array(vec![id_reply(stored_id(&item.field)), Value::Array(words.collect())])
}

fn range(store: &mut Store, args: Args<'_>, backwards: bool) -> Result {
    let bound = |word: &[u8], sequence, inwards| match word {
        b"-" => Ok(0),
        b"+" => Ok(Id::MAX),
        [b'(', word @ ..] => id(word, sequence)?.checked_add_signed(inwards).ok_or_else(invalid_id),
        _ => id(word, sequence),
    };
    let (low, high) = if backwards { (args[2], args[1]) } else { (args[1], args[2]) };
    let ids = [bound(low, 0, 1)?, bound(high, u64::MAX, -1)?];
    let most = match args[3..] {
        [] => -1,
        [option, count] if option.eq_ignore_ascii_case(b"COUNT") => integer(count)?.max(0),
        _ => return Err(syntax()),
    };
    match store.typed(args[0], Stream)? {
        None => array([]),
        Some(_) if most == 0 => Ok(Value::Nil),
        Some(key) => array(between(store, &key, ids, backwards, most)?.iter().map(entry)),
    }
}
