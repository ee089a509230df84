//! Judges whether a deployment is fit for locks. It changes no key and no setting.

mod health;
mod locks;
mod rights;
mod settings;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;

use crate::backend::{Failure, Info, Server, Servers};
use crate::config::Target;
use crate::error::{Error, Result, printable};
use crate::{Client, Config};

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Nothing is wrong.
    Ok,
    /// The server would not say.
    Unknown,
    /// Locks are safe, but something else is not.
    Warning,
    /// Locks could be lost or become unavailable.
    Failure,
}

/// The result of one check. Its texts are safe to print, and hold no secret.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Finding {
    /// The server's address, or `None` for the deployment as a whole.
    pub server: Option<String>,
    /// What was checked, such as `eviction`.
    pub check: &'static str,
    /// How much it matters.
    pub level: Level,
    /// What was seen.
    pub seen: String,
    /// What can go wrong, unless nothing can.
    pub risk: Option<&'static str>,
    /// The command or the change that mends it. A command in capitals is for the server.
    pub fix: Option<String>,
}

impl Finding {
    fn ok(check: &'static str, seen: impl Into<String>) -> Self {
        // Much of it is quoted from the server.
        let seen = seen.into().replace(char::is_control, "\u{fffd}");
        Self { server: None, check, level: Level::Ok, seen, risk: None, fix: None }
    }

    fn but(self, level: Level, risk: &'static str, fix: impl Into<String>) -> Self {
        Self { level, risk: Some(risk), fix: Some(fix.into()), ..self }
    }

    fn warns(self, risk: &'static str, fix: impl Into<String>) -> Self {
        self.but(Level::Warning, risk, fix)
    }

    fn fails(self, risk: &'static str, fix: impl Into<String>) -> Self {
        self.but(Level::Failure, risk, fix)
    }
}

/// Runs every check on every server. Other programs' keys whose names match the glob `foreign` are
/// taken for locks too.
///
/// # Errors
///
/// [`Error::Invalid`] for settings that cannot be used. Whatever is wrong with a server is a finding.
pub async fn examine(config: Config, foreign: Option<&[u8]>) -> Result<Vec<Finding>> {
    config.check()?;
    let survey = locks::survey(&config, foreign)?;
    let config = Arc::new(config);
    if matches!(config.target, Target::Local(_) | Target::Memory) {
        return Ok(locks::embedded(&config, survey).await);
    }
    let (mut servers, mut findings) = (Servers::new(&config)?, Vec::new());
    let unlisted = servers.discover().await.err();
    let visits = join_all(servers.all.iter().map(|server| visit(&config, server))).await;
    let offsets: Vec<f64> = visits.iter().filter_map(|(_, offset)| *offset).collect();
    for (server, (found, _)) in servers.all.iter().zip(visits) {
        let server = Some(printable(server.address().to_string().as_bytes()));
        findings.extend(found.into_iter().map(|it| Finding { server: server.clone(), ..it }));
    }
    let refusal = match unlisted {
        Some(error) => Some(error),
        None => Client::connect(Config::clone(&config)).await.err(),
    };
    findings.push(client(refusal));
    findings.push(settings::grace(&config));
    findings.extend(settings::majority(&config));
    if servers.hides_replicas {
        findings.push(Finding::ok("replicas", "the sentinels forbid listing them").but(
            Level::Unknown,
            "They were not examined. Locks do not need this right.",
            "on each sentinel, ACL SETUSER USER +sentinel|replicas",
        ));
    }
    findings.extend(health::clock_spread(&config, &offsets));
    if findings.iter().any(|it| it.check == "reach" && it.level == Level::Ok) {
        findings.push(locks::expiry(survey).await);
    }
    Ok(findings)
}

fn client(refusal: Option<Error>) -> Finding {
    refusal.map_or(Finding::ok("client", "a client connects"), |error| {
        Finding::ok("client", error.to_string())
            .fails("No client can take a lock.", "mend what the message names, or the URL")
    })
}

/// One server that answers.
struct Patient<'a> {
    config: &'a Config,
    server: &'a Server,
    info: Info,
}

/// One server's findings, and how far its clock is ahead, in seconds.
async fn visit(config: &Config, server: &Server) -> (Vec<Finding>, Option<f64>) {
    let info = match server.info("all").await {
        Ok(info) => info,
        Err(failure) if failure.is_forbidden() => Info::default(),
        Err(failure) => return (vec![unreachable(config, server, &failure)], None),
    };
    let patient = Patient { config, server, info };
    if [patient.info.field("redis_mode"), patient.info.field("server_mode")].contains(&"sentinel") {
        let fix = "use redis+sentinel://HOST:PORT/SERVICE";
        let finding = Finding::ok("role", "it is a sentinel").fails("It stores no locks.", fix);
        return (vec![finding], None);
    }
    let (round_trip, offset) = patient.time().await;
    let mut findings = vec![patient.reach(round_trip), patient.transport(), patient.rights().await];
    if patient.info.text().is_empty() {
        let risk = "Its version, memory, persistence and replicas cannot be checked.";
        let finding = Finding::ok("info", "it forbids INFO");
        findings.push(finding.but(Level::Unknown, risk, patient.grant("+info")));
    } else {
        findings.extend([patient.version(), patient.role().await, patient.eviction()]);
        findings.extend([patient.memory(), patient.connections(), patient.persistence().await]);
        findings.extend(patient.torn_write().await);
        if server.is_primary {
            findings.extend([patient.replicas().await, patient.recovery().await]);
        }
    }
    findings.extend(offset.map(health::clock));
    findings.extend([patient.script_limit().await, patient.slow_log().await]);
    (findings, offset)
}

fn unreachable(config: &Config, server: &Server, failure: &Failure) -> Finding {
    let fix = match &*failure.code {
        "NOAUTH" | "WRONGPASS" => "give the right user, and its password in REDLATCH_PASSWORD",
        "BUSY" => "SCRIPT KILL",
        _ => "start the server, or correct the URL's address, scheme and TLS files",
    };
    let finding = Finding::ok("reach", &*failure.reason);
    // Whether a Redlock still has its majority shows when a client connects.
    if server.is_primary && !matches!(config.target, Target::Redlock(_)) {
        finding.fails("Its locks can be neither taken nor renewed.", fix)
    } else {
        finding.warns("One server fewer can fail before locks are unavailable.", fix)
    }
}

impl Patient<'_> {
    /// The median round trip, and how many seconds the server's clock is ahead.
    async fn time(&self) -> (Duration, Option<f64>) {
        let mut samples = Vec::new();
        for _ in 0..5 {
            let (sent, wall) = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed());
            let time = self.server.ask::<(f64, f64)>(&redis::cmd("TIME")).await;
            let trip = sent.elapsed();
            let ours = (wall.unwrap_or_default() + trip / 2).as_secs_f64();
            samples.push((trip, time.ok().map(|(seconds, micros)| seconds + micros / 1e6 - ours)));
        }
        samples.sort_by_key(|(trip, _)| *trip);
        (samples[2].0, samples[0].1)
    }

    /// One of the server's settings, unless it forbids CONFIG.
    async fn setting<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        let get = redis::cmd("CONFIG").arg("GET").arg(name).take();
        self.server.ask::<Vec<String>>(&get).await.ok()?.get(1)?.parse().ok()
    }

    /// The command that gives the URL's user these ACL rules.
    fn grant(&self, rules: &str) -> String {
        // The user is not named: a URL that is wrongly written has the password in its place.
        let user = if self.config.login.user.is_some() { "USER" } else { "default" };
        format!("ACL SETUSER {user} {rules}")
    }
}
