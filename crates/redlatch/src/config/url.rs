//! Reads a URL into a [`Config`].
//!
//! General URL parsers reject lists of hosts, so the parts are split here. A mistyped URL can put a
//! password in any part, so an error quotes none of them, bar a setting's name that is near a real
//! one.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use super::duration::parse_duration;
use super::{Accept, Address, Config, Login, Target};
use crate::error::{Error, Result};

const SCHEMES: &str = "redis://, redis+unix://, redis+sentinel://, redis+cluster://, redlock://, \
    their TLS forms (rediss://, rediss+sentinel://, rediss+cluster://, redlocks://), local:PATH or \
    memory:";

const SETTINGS: [&str; 12] = [
    "prefix",
    "timeout",
    "grace",
    "slow_wait",
    "replicas",
    "accept",
    "db",
    "tls_ca",
    "tls_cert",
    "tls_key",
    "sentinel_user",
    "sentinel_password",
];

fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("invalid URL: {problem}"))
}

impl FromStr for Config {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        let url = url.trim_start_matches('\u{feff}').trim();
        if url.is_empty() {
            return Err(invalid(format_args!("it is empty; it must start with {SCHEMES}")));
        } else if url.starts_with(['"', '\'']) {
            return Err(invalid("it is in quotes; take them off"));
        }
        let (scheme, rest) = url.split_once(':').unwrap_or_default();
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut seen = Vec::new();
        let mut config = match scheme.to_ascii_lowercase().as_str() {
            "memory" if rest.trim_matches('/').is_empty() => Self::new(Target::Memory),
            "memory" => return Err(invalid("memory: takes no path; for a file use local:PATH")),
            "local" => Self::local(path(rest.strip_prefix("//").unwrap_or(rest))?),
            scheme => network(scheme, rest, &mut seen)?,
        };
        for setting in query.split('&').filter(|setting| !setting.is_empty()) {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            config = apply(config, name, value)?;
            if name != "accept" && seen.contains(&name) {
                return Err(invalid(format_args!("{name} is set twice")));
            }
            seen.push(name);
        }
        Ok(config)
    }
}

/// `seen` gets the names of the settings that the path gives.
fn network(scheme: &str, rest: &str, seen: &mut Vec<&str>) -> Result<Config> {
    let (kind, tls) = match scheme {
        "redis" | "redis+unix" | "redis+sentinel" | "redis+cluster" | "redlock" => (scheme, false),
        "rediss" => ("redis", true),
        "rediss+sentinel" => ("redis+sentinel", true),
        "rediss+cluster" => ("redis+cluster", true),
        "redlocks" => ("redlock", true),
        _ => return Err(invalid(format_args!("it must start with {SCHEMES}"))),
    };
    let rest = rest.strip_prefix("//").ok_or_else(|| invalid("// must follow the scheme"))?;
    if rest.contains("://") {
        return Err(invalid("write the scheme once, as in redlock://a:6379,b:6379,c:6379"));
    } else if SETTINGS
        .iter()
        .any(|name| rest.rsplit('@').next().is_some_and(|it| it.contains(&format!("&{name}="))))
    {
        return Err(invalid("a ? must come before the first setting"));
    }
    let (authority, tail) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let mut segments = tail.split('/').filter(|segment| !segment.is_empty());

    let target = match kind {
        "redis+unix" if hosts.is_empty() => Target::Server(Address::Unix(path(tail)?)),
        "redis+unix" => return Err(invalid("write a socket as redis+unix:///path/to/socket")),
        "redis+sentinel" => Target::Sentinel {
            sentinels: addresses(hosts, 26379)?,
            service: text(segments.next().ok_or_else(|| {
                invalid("the service's name is missing, as in redis+sentinel://host:26379/mymaster")
            })?)?,
        },
        "redis+cluster" => Target::Cluster(addresses(hosts, 6379)?),
        "redlock" => Target::Redlock(addresses(hosts, 6379)?),
        _ if hosts.contains(',') => {
            return Err(invalid(
                "several hosts need redis+sentinel://, redis+cluster:// or redlock://",
            ));
        }
        _ => Target::Server(address(hosts, 6379)?),
    };

    let mut config = Config::new(target);
    config.tls = tls;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    config.login = Login { user: optional(user)?, password: optional(password)? };
    if kind != "redis+unix" {
        if let Some(db) = segments.next() {
            config.db = database(db)?;
            seen.push("db");
        }
        if segments.next().is_some() {
            return Err(invalid("only settings, after a ?, may follow the database number"));
        }
    }
    Ok(config)
}

fn addresses(hosts: &str, default_port: u16) -> Result<Vec<Address>> {
    let mut list = Vec::new();
    for host in hosts.split(',') {
        let address = address(host.trim(), default_port)?;
        if list.contains(&address) {
            return Err(invalid("the same server is listed twice"));
        }
        list.push(address);
    }
    Ok(list)
}

fn address(text: &str, default_port: u16) -> Result<Address> {
    let bracketed = text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let (host, port) = bracketed.unwrap_or(text.split_at(text.find(':').unwrap_or(text.len())));
    let well_formed = match bracketed {
        Some(_) => host.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b)),
    };
    let port = match port.strip_prefix(':') {
        Some(port) => port.parse().ok().filter(|&port| port > 0),
        None => port.is_empty().then_some(default_port),
    };
    match port {
        Some(port) if well_formed && !host.is_empty() => {
            Ok(Address::Tcp { host: host.to_ascii_lowercase(), port })
        }
        _ => Err(invalid(
            "a server must read HOST or HOST:PORT, with a port from 1 to 65535 (in a password, \
             write / as %2F, ? as %3F and % as %25)",
        )),
    }
}

fn apply(mut config: Config, name: &str, value: &str) -> Result<Config> {
    let duration = || {
        parse_duration(&text(value)?)
            .map_err(|_| invalid(format_args!("{name} must be a duration such as 500ms or 10s")))
    };
    match name {
        "prefix" => config = config.prefix(bytes(value)),
        "timeout" => config.timeout = duration()?,
        "grace" => config.grace = duration()?,
        "slow_wait" => config.slow_wait = duration()?,
        "replicas" => {
            let count = value.parse().map_err(|_| invalid("replicas must be a whole number"))?;
            config.replicas = Some(count);
        }
        "accept" => {
            for risk in text(value)?.split(',') {
                config = config.accept(match risk.trim() {
                    "eviction" => Accept::Eviction,
                    "data-loss" => Accept::DataLoss,
                    _ => return Err(invalid("accept takes eviction, data-loss or both")),
                });
            }
        }
        "db" => config.db = database(value)?,
        "tls_ca" => config.tls_ca = Some(path(value)?),
        "tls_cert" => config.tls_cert = Some(path(value)?),
        "tls_key" => config.tls_key = Some(path(value)?),
        "sentinel_user" => config.sentinel_login.user = optional(value)?,
        "sentinel_password" => config.sentinel_login.password = optional(value)?,
        _ => return Err(unknown_setting(name)),
    }
    Ok(config)
}

fn unknown_setting(name: &str) -> Error {
    let distance = |known: &str| strsim::osa_distance(known, &name.to_ascii_lowercase());
    match SETTINGS.into_iter().min_by_key(|known| distance(known)) {
        Some(near) if distance(near) <= near.len().div_ceil(3).min(3) => {
            invalid(format_args!("unknown setting {name:?}; did you mean {near}?"))
        }
        _ => invalid(format_args!("unknown setting; the settings are {}", SETTINGS.join(", "))),
    }
}

fn database(text: &str) -> Result<i64> {
    let number = text.parse::<u32>().map(i64::from);
    number.map_err(|_| invalid("the database must be a whole number, as in redis://host/0"))
}

fn bytes(escaped: &str) -> Vec<u8> {
    percent_decode_str(escaped).collect()
}

fn text(escaped: &str) -> Result<String> {
    String::from_utf8(bytes(escaped))
        .map_err(|_| invalid("a %-escape does not spell UTF-8 text; write a literal % as %25"))
}

fn optional(escaped: &str) -> Result<Option<String>> {
    Ok(Some(text(escaped)?).filter(|text| !text.is_empty()))
}

fn path(escaped: &str) -> Result<PathBuf> {
    if escaped.is_empty() {
        return Err(invalid("a file's path is missing"));
    } else if escaped.starts_with("~/") {
        return Err(invalid("~ is not expanded in a path; write the directory out"));
    }
    Ok(OsString::from_vec(bytes(escaped)).into())
}

#[cfg(test)]
mod tests;
