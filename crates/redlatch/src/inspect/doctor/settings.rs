//! Checks of how a server and the URL are set up.

use std::net::IpAddr;

use super::{Finding, Level, Patient};
use crate::Config;
use crate::config::{Address, Target};

impl Patient<'_> {
    pub(super) fn transport(&self) -> Finding {
        let is_near = match self.server.address() {
            Address::Unix(_) => true,
            Address::Tcp { host, .. } => {
                host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
        };
        match (self.config.tls, is_near) {
            (true, _) => Finding::ok("tls", "on, and its certificate is trusted"),
            (false, true) => Finding::ok("tls", "off, but the server is on this machine"),
            (false, false) => Finding::ok("tls", "off").warns(
                "Passwords and tokens cross the network as plain text.",
                "give the server a tls-port, and use the URL's TLS form, such as rediss://",
            ),
        }
    }

    pub(super) fn eviction(&self) -> Finding {
        let evicted: u64 = self.info.number("evicted_keys");
        let fix = "CONFIG SET maxmemory-policy noeviction";
        match self.info.field("maxmemory_policy") {
            "noeviction" => Finding::ok("eviction", "noeviction"),
            "" => Finding::ok("eviction", "it does not show its policy").but(
                Level::Unknown,
                "Any policy but noeviction can evict a live lock.",
                fix,
            ),
            policy => Finding::ok("eviction", format!("{policy}; {evicted} keys evicted so far"))
                .fails(
                    if self.config.accept_eviction {
                        "At its memory limit it evicts live locks, and with accept=eviction they \
                         get second holders."
                    } else {
                        "At its memory limit it evicts live locks, and then grants none for as \
                         long as it keeps evicting."
                    },
                    fix,
                ),
        }
    }

    /// Whether a server with an append-only file would load one that ends within a script's writes.
    pub(super) async fn torn_write(&self) -> Option<Finding> {
        let has_stores = !matches!(self.config.target, Target::Redlock(_));
        if !has_stores || self.info.field("aof_enabled") != "1" {
            return None;
        }
        Some(match self.setting::<String>("aof-load-truncated").await.as_deref() {
            None => self.unreadable("torn-write"),
            Some("no") => Finding::ok("torn-write", "it would wait for redis-check-aof --fix"),
            Some(_) => Finding::ok("torn-write", "it would start without a check").warns(
                "Locks are safe, but half of an order or a transfer can come back at a later restart.",
                "CONFIG SET aof-load-truncated no",
            ),
        })
    }

    pub(super) async fn script_limit(&self) -> Finding {
        let Some(millis) = self.setting::<u64>("lua-time-limit").await else {
            return self.unreadable("script-limit");
        };
        let finding = Finding::ok("script-limit", format!("{millis} ms"));
        let risk = match millis {
            0 | 5001.. => "A runaway script cannot be stopped in time to save the leases.",
            1..100 => "An ordinary script can make the server answer BUSY to everyone else.",
            _ => return finding,
        };
        finding.warns(risk, "CONFIG SET lua-time-limit 5000")
    }

    pub(super) async fn slow_log(&self) -> Finding {
        let micros = self.setting::<i64>("slowlog-log-slower-than").await;
        let Some((micros, length)) = micros.zip(self.setting::<u64>("slowlog-max-len").await)
        else {
            return self.unreadable("slowlog");
        };
        let finding = match micros {
            0.. => format!("it keeps {length} calls of over {} ms", micros as f64 / 1e3),
            _ => "off".into(),
        };
        let finding = Finding::ok("slowlog", finding);
        let (unseen, reset) =
            ("Slow scripts go unseen.", "CONFIG SET slowlog-log-slower-than 10000");
        match (micros, length) {
            (..0 | 100_001.., _) => finding.warns(unseen, reset),
            (0..1000, _) => finding.warns("Quick calls push the slow ones out of the log.", reset),
            (_, 0..16) => finding.warns(unseen, "CONFIG SET slowlog-max-len 128"),
            _ => finding,
        }
    }

    pub(super) fn unreadable(&self, check: &'static str) -> Finding {
        let risk = "The setting was not checked. Locks do not need this right.";
        Finding::ok(check, "it forbids CONFIG GET").but(
            Level::Unknown,
            risk,
            self.grant("+config|get"),
        )
    }
}

pub(super) fn grace(config: &Config) -> Finding {
    if config.grace.is_zero() {
        return Finding::ok("grace", "off").fails(
            "After a restart, a failover or an eviction, a lock can get a second holder.",
            "take grace=0 out of the URL",
        );
    }
    Finding::ok("grace", format!("{:?}", config.grace))
}

pub(super) fn majority(config: &Config) -> Option<Finding> {
    let Target::Redlock(servers) = &config.target else { return None };
    let (count, spare) = (servers.len(), (servers.len() - 1) / 2);
    let finding = Finding::ok("majority", format!("{spare} of the {count} servers may fail"));
    let fix = "list an odd number of servers, three or more";
    Some(match count {
        ..3 => finding.warns("Locks are unavailable while any server is.", fix),
        _ if count % 2 == 0 => finding.warns("One server fewer would bear as many failures.", fix),
        _ => finding,
    })
}
