//! Turns a user's source into the chunk that the server runs.
//!
//! The source comes first, inside a function that starts on its first line, so every line keeps its
//! number. The files of `lua/script` follow it.

use std::sync::Arc;

use crate::backend::{Lua, lua};

/// What runs around a script.
#[derive(Clone, Copy)]
pub(super) struct Wrapping {
    pub atomic: bool,
    pub traced: bool,
    pub guarded: bool,
}

pub(super) struct Source {
    /// A `#!lua` line that sets something, with its newline. The server must see it first.
    header: Vec<u8>,
    body: Vec<u8>,
}

impl Source {
    pub fn new(text: &[u8]) -> Self {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        if !text.starts_with(b"#!") {
            return Self { header: Vec::new(), body: text.into() };
        }
        let end = text.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(text.len());
        let (line, rest) = (text[..end].trim_ascii_end(), &text[end..]);
        // Redis 6.2 takes no such line, and one that sets nothing is not needed.
        if matches!(line, b"#!lua" | b"#!lua flags=") {
            return Self { header: Vec::new(), body: rest.into() };
        }
        let body = rest.strip_prefix(b"\r\n").or(rest.get(1..)).unwrap_or_default();
        Self { header: [line, b"\n"].concat(), body: body.into() }
    }

    pub fn has_header(&self) -> bool {
        !self.header.is_empty()
    }

    /// No fewer than Lua counts.
    pub fn lines(&self) -> usize {
        let count = |end: &[u8]| self.body.windows(end.len()).filter(|it| *it == end).count();
        1 + usize::from(self.has_header()) + count(b"\n") + count(b"\r") - count(b"\r\n")
    }

    /// A chunk that compiles just if the source does, with the same error, and runs none of it.
    pub fn inert(&self) -> Arc<Lua> {
        Lua::new("syntax check", [&self.header, &b"do return end "[..], &self.body].concat()).into()
    }

    pub fn wrap(&self, name: &str, wrapping: Wrapping) -> Arc<Lua> {
        let Wrapping { atomic, traced, guarded } = wrapping;
        let mut chunk = self.header.clone();
        // `server` is Valkey's other name for `redis`.
        chunk.extend(b"local script = function(redis, server) ");
        chunk.extend(if atomic || traced {
            without_tail_calls(&self.body)
        } else {
            self.body.clone()
        });
        chunk.extend(b"\nend\nreturn ");
        let value = |file: &[u8]| [b"(function()\n", file, b"end)()"].concat();
        chunk.extend(value(include_bytes!("../../lua/script/run.lua")));
        chunk.extend(format!("(script, {}", self.lines()).as_bytes());
        let (tracer, guard) = (lua!("script/trace"), lua!("script/guard", "holds"));
        let files =
            [(atomic, TRANSACTION.as_bytes()), (traced, &tracer.source), (guarded, &guard.source)];
        for (is_wanted, file) in files {
            chunk.extend(b", ");
            chunk.extend(if is_wanted { value(file) } else { b"nil".into() });
        }
        chunk.extend(b")\n");
        Lua::new(name.to_owned(), chunk).into()
    }
}

/// `lua/script/atomic.lua`, with a `require` that costs nothing for the files that a call does not use.
macro_rules! transaction {
    ($($name:literal),*) => {
        concat!(
            "local function require(name)\n",
            $(
                "if name == 'undo/", $name, "' then\n",
                include_str!(concat!("../../lua/script/undo/", $name, ".lua")),
                "end\n",
            )*
            "end\n",
            include_str!("../../lua/script/atomic.lua"),
        )
    };
}

const TRANSACTION: &str = transaction!(
    "hashes",
    "strings",
    "sets",
    "fields",
    "sorted_sets",
    "lists",
    "streams",
    "keys",
    "reads",
    "log",
    "trims",
    "counters"
);

/// Writes `return redis.call(…)` as `return nil or redis.call(…)`.
///
/// Where `redis.call` is a Lua function, the first is a tail call, which leaves no trace of its line
/// for an error to report. Strings and comments are passed over.
fn without_tail_calls(mut rest: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(rest.len() + 32);
    while !rest.is_empty() {
        let token;
        (token, rest) = rest.split_at(token_length(rest).min(rest.len()));
        text.extend(token);
        let calls = |name: &[u8]| rest.trim_ascii_start().starts_with(name);
        if token == b"return" && (calls(b"redis.call") || calls(b"server.call")) {
            text.extend(b" nil or");
        }
    }
    text
}

/// The length of the word, string or comment at the start of `text`; else 1.
fn token_length(text: &[u8]) -> usize {
    let until = |is_end: fn(&u8) -> bool| text.iter().position(is_end).unwrap_or(text.len());
    match text {
        [b'-', b'-', rest @ ..] => long_string(rest)
            .map_or_else(|| until(|byte| b"\r\n".contains(byte)), |length| length + 2),
        [quote @ (b'"' | b'\''), ..] => {
            let mut at = 1;
            while text.get(at).is_some_and(|byte| byte != quote) {
                at += if text[at] == b'\\' { 2 } else { 1 };
            }
            at + 1
        }
        _ => long_string(text)
            .unwrap_or_else(|| until(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').max(1)),
    }
}

/// The length of the `[==[ … ]==]` at the start of `text`, if there is one.
fn long_string(text: &[u8]) -> Option<usize> {
    let level = text.strip_prefix(b"[")?.iter().take_while(|&&byte| byte == b'=').count();
    text.get(level + 1).filter(|&&byte| byte == b'[')?;
    let close = [b"]", &text[1..=level], b"]"].concat();
    let end = text.windows(close.len()).position(|window| window == close);
    Some(end.map_or(text.len(), |end| end + close.len()))
}
