//! A connection to a data server, with all that holds only while that connection does.

use std::ops::Deref;

use parking_lot::Mutex;
use redis::{Cmd, Value, cmd};
use tokio::time::Instant;

use super::connection::Connection;
use super::gate::Gate;
use super::info::Info;
use super::subscriptions::Subscriptions;
use super::{Common, Traits, errors};
use crate::backend::{Failure, Fate};
use crate::config::Address;

pub(super) struct Session {
    connection: Connection,
    /// What the server said of itself at the start; empty if INFO is forbidden.
    pub info: Info,
    pub opened: Instant,
    /// Why WAIT cannot be used, if it cannot.
    pub no_wait: Option<Failure>,
    pub gate: Mutex<Option<Gate>>,
    /// They end with the session: what broke it may have cut them off without a sound.
    pub subscriptions: tokio::sync::Mutex<Subscriptions>,
}

impl Deref for Session {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Session {
    /// It takes one round trip. The first session of a common also learns the common's [`Traits`].
    pub async fn open(
        common: &Common,
        address: &Address,
        deadline: Instant,
    ) -> Result<Self, Failure> {
        let config = &common.config;
        let mut first = vec![cmd("INFO"), cmd("WAIT").arg(0).arg(1).take()];
        if config.db != 0 {
            first.push(cmd("SELECT").arg(config.db).take());
        }
        let probing = common.traits.get().is_none();
        if probing {
            first.extend(probes(common));
        }
        let opened = Instant::now();
        let (connection, replies) =
            Connection::open(&common.dialer, address, &config.login, first, deadline).await?;
        let mut replies = replies.into_iter();
        let mut next = || replies.next().unwrap_or_default();

        let info = match Info::new([next()]) {
            Err(failure) if failure.is_forbidden() && config.grace.is_zero() => Info::default(),
            Err(failure) if failure.is_forbidden() => {
                let reason = "it forbids INFO, which is how a restart, failover or eviction is \
                    noticed; give the ACL user +info, or turn those checks off with grace=0";
                return Err(Failure::coded(Fate::Refused, &failure.code, reason));
            }
            info => info?,
        };
        if [info.field("redis_mode"), info.field("server_mode")].contains(&"sentinel") {
            let reason = "it is a sentinel; use redis+sentinel://HOST:PORT/SERVICE";
            return Err(Failure::new(Fate::Refused, reason));
        }
        let no_wait = errors::checked(next()).err().filter(Failure::is_forbidden);
        if config.db != 0 {
            errors::checked(next())?;
        }
        if probing {
            let traits = traits(&info, next(), next())?;
            common.traits.get_or_init(|| traits);
        }
        // A cluster's replica answers with a redirection, which is more use.
        if info.is_replica() && !common.traits().cluster {
            let reason = "it is a read-only replica; the URL must lead to the primary";
            return Err(Failure::new(Fate::NotRun, reason));
        }
        let (gate, subscriptions) = Default::default();
        Ok(Self { connection, info, opened, no_wait, gate, subscriptions })
    }
}

/// Scripts that show whether keys must share a slot, and whether a script may call INFO.
fn probes(common: &Common) -> [Cmd; 2] {
    const INFO: &str = "return type(redis.pcall('INFO', 'replication')) == 'string' and 1 or 0";
    let [one, other] = [0, 1].map(|slot| common.config.keys.record(Some(slot)));
    [
        cmd("EVAL").arg("return 1").arg(2).arg(&one).arg(other).take(),
        cmd("EVAL").arg(INFO).arg(1).arg(one).take(),
    ]
}

fn traits(info: &Info, two_slots: Value, script_info: Value) -> Result<Traits, Failure> {
    let failure = errors::checked(two_slots).err();
    let code = failure.as_ref().map_or("", |failure| &failure.code);
    let cluster = info.field("cluster_enabled") == "1"
        || errors::checked(script_info.clone()).is_err_and(|failure| &*failure.code == "MOVED");
    let slots = cluster || code == "CROSSSLOT";
    match failure {
        Some(failure) if !slots && failure.fate == Fate::NotRun => Err(failure),
        _ => Ok(Traits { cluster, slots, info_in_scripts: script_info != Value::Int(0) }),
    }
}
