//! Checks of the state that a server is in.

use std::time::Duration;

use super::{Finding, Level, Patient};
use crate::Config;
use crate::config::Target;

/// The shares of a limit from which it is a warning, and a failure.
const NEAR: f64 = 0.8;
const FULL: f64 = 0.95;

impl Patient<'_> {
    pub(super) fn reach(&self, round_trip: Duration) -> Finding {
        let finding = Finding::ok("reach", format!("a round trip takes {round_trip:.1?}"));
        if round_trip > self.config.patience() / 2 {
            let fix = format!("add timeout={}s to the URL", (round_trip * 30).as_secs() + 1);
            finding.fails("Calls and renewals are close to timing out.", fix)
        } else if round_trip > Duration::from_millis(20) {
            finding.warns("Each lock costs two of them.", "run the clients nearer to the server")
        } else {
            finding
        }
    }

    pub(super) fn version(&self) -> Finding {
        let redis = self.info.field("redis_version");
        let finding = match self.info.field("valkey_version") {
            "" => Finding::ok("version", format!("Redis {redis}")),
            valkey => Finding::ok("version", format!("Valkey {valkey}")),
        };
        let numbers: Vec<u32> = redis.split('.').map_while(|part| part.parse().ok()).collect();
        if numbers[..] < [6, 2][..] {
            return finding
                .fails("The scripts use commands that it lacks.", "upgrade to 6.2 or later");
        }
        finding
    }

    pub(super) async fn role(&self) -> Finding {
        let found = |seen: &str| Finding::ok("role", seen);
        let is_replica = self.info.is_replica();
        if self.info.field("loading") == "1" {
            let level = if self.server.is_primary { Level::Failure } else { Level::Warning };
            let risk = "It serves no call until it has finished.";
            found("it is loading its data").but(level, risk, "wait, and watch INFO persistence")
        } else if is_replica && self.server.is_primary {
            found("it is a read-only replica")
                .fails("It grants no lock.", "point the URL at the primary")
        } else if is_replica && self.info.field("master_link_status") != "up" {
            found("a replica that is cut off from its primary").warns(
                "Writes are slower, and a failover to it loses the latest ones.",
                "see its INFO replication and its log",
            )
        } else if self.is_cluster_down().await {
            found("it says that the cluster is down")
                .fails("It grants no lock.", "redis-cli --cluster check HOST:PORT")
        } else {
            found(if is_replica { "replica" } else { "primary" })
        }
    }

    async fn is_cluster_down(&self) -> bool {
        let is_down = |text: String| text.contains("cluster_state:fail");
        self.info.field("cluster_enabled") == "1"
            && self.server.ask(redis::cmd("CLUSTER").arg("INFO")).await.is_ok_and(is_down)
    }

    pub(super) fn memory(&self) -> Finding {
        let (used, limit) = (self.info.number::<u64>("used_memory"), self.info.number("maxmemory"));
        let megabytes = |bytes: u64| format!("{:.1} MB", bytes as f64 / f64::from(1 << 20));
        if limit == 0 {
            return Finding::ok("memory", format!("{} used, with no limit", megabytes(used)));
        }
        let finding = Finding::ok("memory", format!("{} of {}", megabytes(used), megabytes(limit)));
        let fix = format!("CONFIG SET maxmemory {}mb", (used * 2).div_ceil(1 << 20));
        headroom(finding, used, limit, "A full server grants no lock.", fix)
    }

    pub(super) fn connections(&self) -> Finding {
        let (open, limit) = (self.info.number("connected_clients"), self.info.number("maxclients"));
        let finding = Finding::ok("connections", format!("{open} of {limit}"));
        let risk = "A client that cannot connect can neither take nor renew a lock.";
        headroom(finding, open, limit, risk, format!("CONFIG SET maxclients {}", open * 2))
    }

    pub(super) async fn persistence(&self) -> Finding {
        let found = |seen: &str| Finding::ok("persistence", seen);
        let has_failed = |field| self.info.field(field) == "err";
        let has_log = self.info.field("aof_enabled") == "1";
        let is_copied = self.info.is_replica() || self.info.number::<u32>("connected_slaves") > 0;
        let is_redlock = matches!(self.config.target, Target::Redlock(_));
        if has_log && has_failed("aof_last_write_status") {
            found("its append-only file cannot be written")
                .fails("It refuses all writes.", "free the disk that CONFIG GET dir names")
        } else if has_failed("rdb_last_bgsave_status") {
            let stops = self.setting::<String>("stop-writes-on-bgsave-error").await;
            let saves = self.setting::<String>("save").await.is_none_or(|when| !when.is_empty());
            let refuses = saves && stops.is_none_or(|stops| stops == "yes");
            found("its last snapshot failed").but(
                if refuses { Level::Failure } else { Level::Warning },
                "By default a server then refuses all writes.",
                "mend the disk that CONFIG GET dir names, then BGSAVE",
            )
        } else if has_log && (is_copied || is_redlock) {
            found("an append-only file")
        } else if has_log {
            match self.setting::<String>("appendfsync").await.as_deref() {
                None => self.unreadable("persistence"),
                Some("always") => found("an append-only file, flushed before each answer"),
                Some(when) => found(&format!("an append-only file, with appendfsync {when}")).warns(
                    "Locks are safe, but a crash can lose orders and transfers that were answered.",
                    "CONFIG SET appendfsync always",
                ),
            }
        } else if is_copied {
            found("by replication only")
        } else if is_redlock {
            found("none, which is enough for locks")
        } else {
            found("neither an append-only file nor a replica").warns(
                "Locks need neither, but a restart would lose sales and ledgers.",
                "CONFIG SET appendonly yes",
            )
        }
    }

    pub(super) async fn replicas(&self) -> Finding {
        let (listed, prompt) = (self.info.number("connected_slaves"), self.info.prompt_replicas());
        let finding = match listed {
            0 => Finding::ok("replicas", "none"),
            _ => Finding::ok("replicas", format!("{prompt} of {listed} in step")),
        };
        let required = self.setting("min-replicas-to-write").await.unwrap_or(0u32);
        let fails_over = matches!(self.config.target, Target::Sentinel { .. })
            || self.info.field("cluster_enabled") == "1";
        let attach = match self.info.field("cluster_enabled") {
            "1" => {
                "start a node, then redis-cli --cluster add-node NEW:PORT HOST:PORT --cluster-slave"
            }
            _ => "start a replica, and send it REPLICAOF HOST PORT",
        };
        if self.config.replicas.is_some_and(|wanted| wanted > prompt) {
            let fix = format!("{attach}; or set replicas={prompt} in the URL");
            finding.fails("The URL's replicas= asks for more, so no grant counts.", fix)
        } else if required > prompt {
            let fix = format!("CONFIG SET min-replicas-to-write {prompt}");
            finding.fails("min-replicas-to-write asks for more, so it refuses writes.", fix)
        } else if listed > 0 && self.config.replicas == Some(0) {
            let risk =
                "With replicas=0, a primary that is cut off goes on granting after a failover.";
            finding.fails(risk, "take replicas=0 out of the URL")
        } else if prompt < listed {
            let risk = "Grants are slower, and a failover can lose the latest writes.";
            finding.warns(risk, "see INFO replication for the one that lags")
        } else if listed == 0 && fails_over {
            finding.warns("Nothing can take over from it.", attach)
        } else {
            finding
        }
    }

    /// Judges from the uptime and the record, since asking the scripts would write the record.
    pub(super) async fn recovery(&self) -> Finding {
        let grace = self.config.grace.as_secs_f64();
        let mut ago = (self.info.number::<f64>("uptime_in_seconds") - 1.0).max(0.0);
        let mut cause = "restart".to_owned();
        if let Some((changed, why)) = self.last_change().await {
            let since = self.info.number::<f64>("server_time_usec") / 1e6 - changed / 1e3;
            if since < ago {
                (ago, cause) = (since.max(0.0), why);
            }
        }
        if ago >= grace {
            return Finding::ok("recovery", "it is in no grace period");
        }
        Finding::ok(
            "recovery",
            format!("{:.1} s of a grace period are left ({cause})", grace - ago),
        )
        .warns("It grants no lock until then.", "wait")
    }

    /// When, in ms, and why the server last forgot, as clients have recorded it.
    async fn last_change(&self) -> Option<(f64, String)> {
        let server = self.in_database().await?;
        let record: String =
            server.ask(redis::cmd("GET").arg(self.config.keys.record(None))).await.ok()?;
        let mut fields = record.split(' ').skip(3);
        Some((fields.next()?.parse().ok()?, fields.next()?.into()))
    }

    async fn in_database(&self) -> Option<crate::backend::Server> {
        let server = self.server.apart();
        if self.config.db != 0 {
            server.ask::<()>(redis::cmd("SELECT").arg(self.config.db)).await.ok()?;
        }
        Some(server)
    }
}

fn headroom(finding: Finding, used: u64, limit: u64, risk: &'static str, fix: String) -> Finding {
    match used as f64 / limit as f64 {
        _ if limit == 0 => finding,
        FULL.. => finding.fails(risk, fix),
        NEAR.. => finding.warns(risk, fix),
        _ => finding,
    }
}

const SET_CLOCKS: &str = "run `timedatectl set-ntp true` on each machine";

pub(super) fn clock(offset: f64) -> Finding {
    let finding = Finding::ok("clock", format!("{offset:+.3} s from this machine's"));
    if offset.abs() > 1.0 {
        let risk = "An offset does no harm, but a server's clock that is then set forward ends \
                    leases early.";
        return finding.warns(risk, SET_CLOCKS);
    }
    finding
}

/// Among servers that take over from each other.
pub(super) fn clock_spread(config: &Config, offsets: &[f64]) -> Option<Finding> {
    let earliest = offsets.iter().copied().reduce(f64::min)?;
    let spread = offsets.iter().copied().reduce(f64::max)? - earliest;
    let matters = !matches!(config.target, Target::Redlock(_));
    (matters && spread > config.grace.as_secs_f64().max(1.0)).then(|| {
        Finding::ok("clock", format!("the servers' clocks are {spread:.1} s apart"))
            .fails("A failover can end leases early, or make fences fall.", SET_CLOCKS)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clocks_fail_only_where_one_server_takes_over_from_another_that_is_far_ahead() {
        assert_eq!([0.5, -2.0].map(|offset| clock(offset).level), [Level::Ok, Level::Warning]);
        let spread = |url: &str, offsets: &[f64]| {
            clock_spread(&url.parse().unwrap(), offsets).map(|finding| finding.level)
        };
        assert_eq!(spread("redis+cluster://a", &[60.0, 69.0]), None);
        assert_eq!(spread("redis+cluster://a", &[-6.0, 5.0]), Some(Level::Failure));
        assert_eq!(spread("redlock://a,b,c", &[-6.0, 5.0]), None);
    }
}
