//! A script's replies and steps, as text and as JSON.

use redlatch::internal::printable;
use redlatch::script::{Step, Value};
use serde_json::json;

/// Plain text as it is, and anything else escaped.
fn text(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(char::is_control) => text.into(),
        _ => printable(bytes),
    }
}

/// A line for each item of a list, or one for anything else.
pub fn lines_of(value: &Value) -> Vec<String> {
    let line = |value: &Value| match value {
        Value::BulkString(bytes) => text(bytes),
        Value::SimpleString(status) => text(status.as_bytes()),
        Value::Okay => "OK".into(),
        value => inline(value),
    };
    match value {
        Value::Array(items) => items.iter().map(line).collect(),
        value => vec![line(value)],
    }
}

fn inline(value: &Value) -> String {
    match value {
        Value::Nil => "(nil)".into(),
        Value::BulkString(bytes) => format!("\"{}\"", printable(bytes)),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", "))
        }
        value => text(to_json(value).to_string().trim_matches('"').as_bytes()),
    }
}

pub fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Nil => json!(null),
        Value::Int(number) => json!(number),
        Value::BulkString(bytes) => bytes_json(bytes),
        Value::Array(items) => items.iter().map(to_json).collect(),
        Value::SimpleString(status) => json!(status),
        Value::Okay => json!("OK"),
        Value::ServerError(error) => json!({ "error": error.to_string() }),
        other => json!(format!("{other:?}")),
    }
}

fn bytes_json(bytes: &[u8]) -> serde_json::Value {
    str::from_utf8(bytes).map_or_else(|_| json!({ "hex": hex::encode(bytes) }), |text| json!(text))
}

pub fn step_text(step: &Step) -> String {
    match step {
        Step::Command { words, reply } => {
            let word = |word: &Vec<u8>| match printable(word) {
                text if text.is_empty() || text.contains([' ', '\\']) => format!("\"{text}\""),
                text => text,
            };
            let reply = reply.as_ref().map_or_else(|error| format!("(error) {error}"), inline);
            format!("{} -> {reply}", words.iter().map(word).collect::<Vec<_>>().join(" "))
        }
        Step::Log { text: line, .. } => format!("log: {}", text(line)),
        Step::Omitted(count) => format!("and {count} more steps"),
    }
}

pub fn step_json(step: &Step) -> serde_json::Value {
    match step {
        Step::Command { words, reply } => {
            let words: Vec<_> = words.iter().map(|word| bytes_json(word)).collect();
            match reply {
                Ok(reply) => json!({ "command": words, "reply": to_json(reply) }),
                Err(error) => json!({ "command": words, "error": error }),
            }
        }
        Step::Log { level, text } => json!({ "log": bytes_json(text), "level": level }),
        Step::Omitted(count) => json!({ "omitted": count }),
    }
}
