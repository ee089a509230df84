//! Finds which of the commands that Redlatch needs are forbidden, by trying them.
//!
//! Asking the ACL takes rights of its own, and misses a command that was renamed away. So each is
//! sent in a form that cannot write, on a key that never exists. A server checks rights before it
//! redirects, or minds that it is full or a replica, so any other answer will do.

use futures_util::future::join_all;
use redis::Value;

use super::{Finding, Patient};
use crate::backend::Failure;
use crate::error::printable;

/// What suffers without a command.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Locks,
    Handoff,
    Listing,
    Stores,
}

const LOCKS: &str = "EVAL return 1 KEY; EVALSHA 0 1 KEY; TIME; GET KEY; MGET KEY; GETRANGE KEY 0 0; \
    SET KEY x XX; SETRANGE KEY -1 x; DEL KEY; UNLINK KEY; EXISTS KEY; PERSIST KEY; PEXPIRE KEY 1; \
    PEXPIREAT KEY 1; PTTL KEY; HGET KEY x; HMGET KEY x; HSET KEY x x x; HDEL KEY x; \
    ZADD KEY XX 0 x; ZREM KEY x; ZCOUNT KEY 0 0; ZRANGE KEY 0 0; ZRANGEBYSCORE KEY 0 0; \
    ZRANK KEY x; ZSCORE KEY x";
const STORES: &str = "HLEN KEY; HSCAN KEY 0; XADD KEY NOMKSTREAM * x x; XRANGE KEY - +; \
    XTRIM KEY MAXLEN 0; XINFO STREAM KEY; XPENDING KEY x";

impl Patient<'_> {
    pub(super) async fn rights(&self) -> Finding {
        let config = self.config;
        let may_have_replicas = self.info.number::<u32>("connected_slaves") > 0
            || self.info.text().is_empty()
            || config.replicas.is_some();
        let lists = [
            (Need::Locks, LOCKS, true),
            (Need::Locks, "INFO server", !config.grace.is_zero()),
            (Need::Locks, "WAIT 0 1", may_have_replicas && config.replicas != Some(0)),
            (Need::Locks, "SELECT 0", config.db != 0),
            (Need::Locks, "ASKING; CLUSTER NODES", self.info.field("cluster_enabled") == "1"),
            (Need::Handoff, "PUBLISH CHANNEL x; SUBSCRIBE CHANNEL", true),
            (Need::Listing, "SCAN 0 COUNT 1", true),
            (Need::Stores, STORES, true),
        ];
        let wanted = lists.into_iter().filter(|(_, _, applies)| *applies);
        let trials = wanted.flat_map(|(need, list, _)| list.split("; ").map(move |it| (need, it)));
        let trials =
            trials.map(|(need, line)| async move { Some((need, self.lacks(line).await?)) });
        let (mut needs, mut rules) = (Vec::new(), Vec::new());
        for (need, rule) in join_all(trials).await.into_iter().flatten() {
            needs.push(need);
            if !rules.contains(&rule) {
                rules.push(rule);
            }
        }
        let rules = rules.join(" ");
        let (finding, fix) =
            (Finding::ok("rights", format!("it lacks {rules}")), self.grant(&rules));
        match needs.into_iter().min() {
            None => Finding::ok("rights", "the user has all that Redlatch needs"),
            Some(Need::Locks) => finding.fails("Locks cannot be taken, kept or released.", fix),
            Some(Need::Handoff) => finding.warns("A handoff takes up to a second.", fix),
            Some(Need::Listing) => finding.warns("Locks cannot be listed or watched.", fix),
            Some(Need::Stores) => finding.warns("Locks work, but sales and ledgers do not.", fix),
        }
    }

    /// The ACL rule that the command in `line` lacks, if any.
    async fn lacks(&self, line: &str) -> Option<String> {
        let (keys, mut command) = (&self.config.keys, redis::Cmd::new());
        for word in line.split(' ') {
            match word {
                "KEY" => command.arg(keys.side(0, "absent", b"")),
                "CHANNEL" => command.arg(keys.channel("doctor")),
                word => command.arg(word),
            };
        }
        // A connection that has subscribed takes no other command.
        let apart = line.starts_with("SUBSCRIBE").then(|| self.server.apart());
        let failure = apart.as_ref().unwrap_or(self.server).ask::<Value>(&command).await.err()?;
        let Failure { code, reason, .. } = &failure;
        let is_renamed = &**code == "ERR" && reason.contains("unknown command");
        let prefix = glob(keys.prefix());
        match reason.split_once(" to access ") {
            _ if &**code != "NOPERM" && !is_renamed => None,
            Some((_, what)) if what.contains("channel") => Some(format!("&{prefix}redlatch:*")),
            Some(_) => Some(format!("~{prefix}*")),
            None if line.starts_with("CLUSTER") => Some("+cluster|nodes".into()),
            None => Some(format!("+{}", line.split(' ').next()?.to_lowercase())),
        }
    }
}

fn glob(prefix: &[u8]) -> String {
    printable(prefix).replace(['*', '[', ']', ' '], "?")
}
