//! Replies and arguments between Lua and the protocol, by Redis's rules for RESP2.

use mlua::{Lua, LuaString, Table, Value};

use super::super::commands::format_float;
use crate::backend::{Value as Reply, Words};

/// A table that holds itself would otherwise never end.
const MAX_DEPTH: usize = 100;

/// `None` if an argument is neither a string nor a number.
pub(super) fn words(args: &[Value]) -> Option<Words> {
    let mut words = Words::default();
    for arg in args {
        match arg {
            Value::String(text) => words.push(text.as_bytes()),
            Value::Integer(number) => words.push_number(*number),
            Value::Number(number) => words.push(format_float(*number)),
            _ => return None,
        };
    }
    Some(words)
}

pub(super) fn to_lua(lua: &Lua, reply: Reply) -> mlua::Result<Value> {
    Ok(match reply {
        Reply::Int(number) => Value::Number(number as f64),
        Reply::BulkString(bytes) => Value::String(lua.create_string(bytes)?),
        Reply::Okay => Value::Table(lua.create_table_from([("ok", "OK")])?),
        Reply::SimpleString(text) => Value::Table(lua.create_table_from([("ok", text)])?),
        Reply::Array(replies) => {
            Value::Table(lua.create_sequence_from(replies.into_iter().map(Element))?)
        }
        _ => Value::Boolean(false),
    })
}

/// Converted only as it is stored, because Rust may hold few Lua values at once.
struct Element(Reply);

impl mlua::IntoLua for Element {
    fn into_lua(self, lua: &Lua) -> mlua::Result<Value> {
        to_lua(lua, self.0)
    }
}

pub(super) fn text_field(table: &Table, name: &str) -> Option<String> {
    let value = table.raw_get::<Value>(name).ok()?;
    value.as_string().map(LuaString::to_string_lossy)
}

/// What a script returned, or the text of its error reply.
pub(super) fn from_lua(value: &Value) -> Result<Reply, String> {
    match value.as_table().and_then(|table| text_field(table, "err")) {
        Some(error) => Err(error),
        None => nested(value, 0),
    }
}

fn nested(value: &Value, depth: usize) -> Result<Reply, String> {
    let line = |kind: char, text: String| {
        let line = format!("{kind}{}\r\n", text.replace(['\r', '\n'], " "));
        redis::parse_redis_value(line.as_bytes()).map_err(|error| format!("ERR {error}"))
    };
    match value {
        Value::Boolean(true) => Ok(Reply::Int(1)),
        Value::Integer(number) => Ok(Reply::Int(*number)),
        Value::Number(number) => Ok(Reply::Int(*number as i64)),
        Value::String(text) => Ok(Reply::BulkString(text.as_bytes().to_vec())),
        Value::Table(_) if depth == MAX_DEPTH => Err("ERR reached lua stack limit".into()),
        Value::Table(table) => {
            if let Some(error) = text_field(table, "err") {
                return line('-', error);
            }
            if let Some(status) = text_field(table, "ok") {
                return line('+', status);
            }
            let items = table.sequence_values().map_while(Result::ok);
            items.map(|item| nested(&item, depth + 1)).collect::<Result<_, _>>().map(Reply::Array)
        }
        _ => Ok(Reply::Nil),
    }
}
