//! `cjson.encode`, `cjson.decode` and `cjson.null`, with cjson's default settings.

use mlua::{Error, Lua, LuaString, Result, Table, Value};
use serde_json::Value as Json;

const MAX_DEPTH: usize = 128;

pub(super) fn library(lua: &Lua) -> Result<Table> {
    let encode = lua.create_function(|lua, value: Value| {
        let mut json = Vec::new();
        encode(lua, &value, 0, &mut json)?;
        lua.create_string(json)
    })?;
    let decode = lua.create_function(|lua, text: LuaString| {
        let json = serde_json::from_slice(&text.as_bytes());
        decode(lua, json.map_err(|error| Error::runtime(format!("invalid JSON: {error}")))?)
    })?;
    let library = lua.create_table_from([("encode", encode), ("decode", decode)])?;
    library.set("null", Value::NULL)?;
    Ok(library)
}

fn decode(lua: &Lua, json: Json) -> Result<Value> {
    let table = match json {
        Json::Null => return Ok(Value::NULL),
        Json::Bool(truth) => return lua.pack(truth),
        Json::Number(number) => return lua.pack(number.as_f64()),
        Json::String(text) => return lua.pack(text),
        Json::Array(items) => {
            let table = lua.create_table()?;
            items.into_iter().try_for_each(|item| table.raw_push(decode(lua, item)?))?;
            table
        }
        Json::Object(fields) => {
            let table = lua.create_table()?;
            fields
                .into_iter()
                .try_for_each(|(name, item)| table.raw_set(name, decode(lua, item)?))?;
            table
        }
    };
    Ok(Value::Table(table))
}

fn cannot(what: &str, why: &str) -> Error {
    Error::runtime(format!("Cannot serialise {what}: {why}"))
}

/// A string as it is, or a number with Lua's 14 digits.
fn text(lua: &Lua, value: &Value) -> Result<LuaString> {
    let text = lua.coerce_string(value.clone())?;
    text.ok_or_else(|| cannot(value.type_name(), "table key must be a number or string"))
}

fn encode(lua: &Lua, value: &Value, depth: usize, json: &mut Vec<u8>) -> Result<()> {
    match value {
        _ if value.is_nil() || value.is_null() => json.extend(b"null"),
        Value::Boolean(truth) => json.extend(truth.to_string().bytes()),
        Value::Number(number) if !number.is_finite() => {
            return Err(cannot("number", "must not be NaN or Inf"));
        }
        Value::Integer(_) | Value::Number(_) => json.extend(text(lua, value)?.as_bytes().iter()),
        Value::String(text) => quote(&text.as_bytes(), json),
        Value::Table(_) if depth == MAX_DEPTH => return Err(cannot("table", "excessive nesting")),
        Value::Table(table) => {
            let length = array_length(table)?;
            json.push(if length > 0 { b'[' } else { b'{' });
            for index in 1..=length {
                encode(lua, &table.raw_get(index)?, depth + 1, json)?;
                json.push(b',');
            }
            if length == 0 {
                table.for_each(|name: Value, item: Value| {
                    quote(&text(lua, &name)?.as_bytes(), json);
                    json.push(b':');
                    encode(lua, &item, depth + 1, json).map(|()| json.push(b','))
                })?;
            }
            json.pop_if(|last| *last == b',');
            json.push(if length > 0 { b']' } else { b'}' });
        }
        _ => return Err(cannot(value.type_name(), "type not supported")),
    }
    Ok(())
}

/// Zero unless every key is a positive integer.
fn array_length(table: &Table) -> Result<i64> {
    let (mut length, mut count) = (0, 0);
    for pair in table.pairs::<Value, Value>() {
        match pair?.0 {
            Value::Integer(index @ 1..) => (length, count) = (length.max(index), count + 1),
            _ => return Ok(0),
        }
    }
    if length > 10 && length > 2 * count {
        return Err(cannot("table", "excessively sparse array"));
    }
    Ok(length)
}

/// Bytes that are not UTF-8 pass as they are, which no JSON library allows.
fn quote(text: &[u8], json: &mut Vec<u8>) {
    json.push(b'"');
    for &byte in text {
        match byte {
            b'"' | b'\\' | b'/' => json.extend([b'\\', byte]),
            8..=10 | 12 | 13 => json.extend([b'\\', b"btn fr"[usize::from(byte - 8)]]),
            0..32 | 127 => json.extend(format!("\\u{byte:04x}").bytes()),
            _ => json.push(byte),
        }
    }
    json.push(b'"');
}
