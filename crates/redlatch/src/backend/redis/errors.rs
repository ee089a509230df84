//! Sorts errors by what the caller may do next, and words them with their cure.

use std::io;

use redis::{RedisError, ServerError, Value};

use crate::backend::{Failure, Fate};
use crate::error::printable;

/// A reply, or its error.
pub(super) fn checked(value: Value) -> Result<Value, Failure> {
    match value {
        Value::ServerError(error) => Err(answered(&error)),
        value => Ok(value),
    }
}

/// A reply in the type that its command gives.
pub(super) fn parsed<T: redis::FromRedisValue>(value: Value) -> Result<T, Failure> {
    redis::from_redis_value(checked(value)?).map_err(|_| not_redis())
}

pub(super) fn not_redis() -> Failure {
    Failure::new(Fate::Refused, "its answer is not what Redis or Valkey would give")
}

pub(super) fn answered(error: &ServerError) -> Failure {
    let detail = error.details().unwrap_or_default();
    // An unknown command is echoed with its arguments.
    let detail = detail.split(", with args beginning").next().unwrap_or_default();
    let mut text = format!("{} {detail}", error.code()).trim_end().to_owned();
    if text.contains(char::is_control) {
        text = printable(text.as_bytes());
    }
    let code = inner_code(error.code(), detail);
    let (fate, cure) = match code {
        "BUSY" | "LOADING" | "TRYAGAIN" | "CLUSTERDOWN" | "MASTERDOWN" | "NOREPLICAS" | "MOVED"
        | "ASK" | "NOSCRIPT" | "MAXCLIENTS" => (Fate::NotRun, ""),
        "READONLY" | "REDIRECT" => (Fate::NotRun, " (the URL must lead to the primary)"),
        "MIGRATED" => (Fate::Unknown, ""),
        "NOAUTH" => (Fate::Refused, " (it needs a password)"),
        "NOPERM" => (Fate::Refused, " (the ACL user lacks a right; `redlatch doctor` says which)"),
        "OOM" => (Fate::Refused, " (free some memory or raise maxmemory)"),
        _ => (Fate::Refused, ""),
    };
    Failure::coded(fate, code, text + cure)
}

/// The code of the error that a general `ERR` stands for. Redis 6.2 wraps every error that a script
/// meets, and no version has a code for some.
fn inner_code<'a>(code: &'a str, detail: &str) -> &'a str {
    const SIGNS: [(&str, &str); 10] = [
        (": -READONLY ", "READONLY"),
        (": -OOM ", "OOM"),
        (": -MISCONF ", "MISCONF"),
        (": -NOREPLICAS ", "NOREPLICAS"),
        (": WRONGTYPE ", "WRONGTYPE"),
        ("The user executing the script can't", "NOPERM"),
        ("ACL failure in script", "NOPERM"),
        ("while the cluster is down", "CLUSTERDOWN"),
        ("attempted to access a non local key", "MIGRATED"),
        ("max number of clients", "MAXCLIENTS"),
    ];
    let found = SIGNS.iter().find(|(sign, _)| code == "ERR" && detail.contains(sign));
    found.map_or(code, |(_, inner)| inner)
}

/// The answer to AUTH, which is never quoted: a server may echo the password.
pub(super) fn login_refused(error: &ServerError) -> Failure {
    let failure = answered(error);
    let reason = match failure.fate {
        Fate::NotRun => return failure,
        _ if error.code() == "DENIED" => return failure,
        _ if failure.reason.contains("without any password") => {
            "a password was given, but the server has none set"
        }
        _ => "wrong user or password",
    };
    Failure::coded(Fate::Refused, "WRONGPASS", reason)
}

pub(super) fn unreachable(error: &io::Error) -> Failure {
    tls_refusal(error)
        .unwrap_or_else(|| Failure::new(Fate::NotRun, format!("cannot connect: {error}")))
}

/// The connection failed with requests on it.
pub(super) fn broken(error: &RedisError) -> Failure {
    if error.kind() == redis::ErrorKind::Parse {
        return Failure::new(Fate::Unknown, not_redis().reason);
    }
    // TLS 1.3 turns a client certificate down only after the client has begun to send.
    let source = std::error::Error::source(error);
    let source = source.map(|source| {
        let shared = source.downcast_ref::<std::sync::Arc<dyn std::error::Error + Send + Sync>>();
        shared.map_or(source, |shared| &**shared)
    });
    source
        .and_then(|source| tls_refusal(source.downcast_ref()?))
        .unwrap_or_else(|| Failure::new(Fate::Unknown, format!("the connection broke ({error})")))
}

#[cfg(feature = "tls")]
fn tls_refusal(error: &io::Error) -> Option<Failure> {
    super::tls::refusal(error).map(|reason| Failure::new(Fate::Refused, reason))
}

#[cfg(not(feature = "tls"))]
fn tls_refusal(_: &io::Error) -> Option<Failure> {
    None
}
