//! `redlatch doctor`: whether a deployment is fit for locks, and how to mend it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use redlatch::internal::inspect::{self, Finding, Level};
use serde_json::json;

use crate::backend::Backend;
use crate::exit::{Exit, Outcome, REFUSED};
use crate::output::{print, print_json};

#[derive(clap::Args)]
pub struct Doctor {
    /// Also take other programs' keys that match this glob for locks, which must have an expiry
    #[arg(long, value_name = "PATTERN")]
    foreign: Option<OsString>,

    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        let foreign = self.foreign.as_deref().map(OsStrExt::as_bytes);
        let findings = inspect::examine(backend.config()?, foreign).await?;
        let is_fit = findings.iter().all(|finding| finding.level != Level::Failure);
        if self.json {
            let findings: Vec<_> = findings.iter().map(json).collect();
            print_json(&json!({ "fit": is_fit, "findings": findings }))?;
        } else {
            print(report(&findings))?;
        }
        if is_fit { Ok(()) } else { Err(Exit::Status(REFUSED)) }
    }
}

fn json(finding: &Finding) -> serde_json::Value {
    let Finding { server, check, seen, risk, fix, .. } = finding;
    let level = level(finding).to_lowercase();
    json!({ "server": server, "check": check, "level": level, "seen": seen, "risk": risk, "fix": fix })
}

fn level(finding: &Finding) -> &'static str {
    match finding.level {
        Level::Ok => "ok",
        Level::Unknown => "unknown",
        Level::Warning => "warning",
        Level::Failure => "FAILURE",
    }
}

fn report(findings: &[Finding]) -> String {
    let mut text = String::new();
    for section in findings.chunk_by(|one, other| one.server == other.server) {
        text += section[0].server.as_deref().unwrap_or("As a whole");
        for finding in section {
            text += &format!("\n  {:<8} {:<13} {}", level(finding), finding.check, finding.seen);
            if let Some((risk, fix)) = finding.risk.zip(finding.fix.as_ref()) {
                text += &format!("\n{0:25}{risk}\n{0:25}Fix: {fix}", "");
            }
        }
        text += "\n\n";
    }
    let count = |level| findings.iter().filter(|finding| finding.level == level).count();
    let verdict = match count(Level::Failure) {
        0 => "Fit for locks",
        _ => "Locks could be lost or become unavailable",
    };
    let [failures, warnings, unknown] = [Level::Failure, Level::Warning, Level::Unknown].map(count);
    format!("{text}{verdict}. Failures: {failures}. Warnings: {warnings}. Not checked: {unknown}.")
}
