//! Runs calls on one node: one pipeline of scripts, followed by the checks that make them count.

use futures_util::future::BoxFuture;
use redis::{Cmd, Pipeline, Value};
use tokio::time::Instant;

use super::errors;
use super::gate::{self, Closure, Words};
use super::info::Info;
use super::node::{Anchors, Node};
use super::session::Session;
use crate::backend::{Call, Failure, Fate, Reply, Request};
use crate::host::Moment;

pub(super) type Outcome = Result<Reply, Failure>;

/// What a node needs to know of the deployment around it.
pub(super) trait Surroundings: Sync {
    /// Asks the authority whether the node is still the primary, with no failover under way.
    fn vouch<'a>(
        &'a self,
        node: &'a Node,
        session: &'a Session,
        deadline: Instant,
    ) -> BoxFuture<'a, Result<(), String>>;

    fn anchors(&self, node: &Node) -> Anchors {
        Anchors {
            slots: node.common.traits().slots.then_some(0).into_iter().collect(),
            asking: false,
        }
    }

    /// A grace period that `slot` brought along from another node.
    fn inherited(&self, _slot: u16) -> Option<Closure> {
        None
    }
}

pub(super) struct Exchange<'a> {
    pub node: &'a Node,
    pub around: &'a dyn Surroundings,
    pub request: &'a Request,
    /// The calls follow an ASK.
    pub asking: bool,
    pub deadline: Instant,
}

impl Exchange<'_> {
    pub async fn run(&self, calls: &[&Call]) -> Vec<Outcome> {
        let session = match self.node.session(self.deadline).await {
            Ok(session) => session,
            Err(failure) => {
                self.node.note(&failure);
                return failed(calls, &failure);
            }
        };
        let mut outcomes = self.attempt(&session, calls, 0).await;
        // One EVAL loads the script for the calls behind it, unless that one is redirected.
        for sources in [1, usize::MAX] {
            let unloaded =
                |n: &usize| outcomes[*n].as_ref().is_err_and(|it| &*it.code == "NOSCRIPT");
            let places: Vec<_> = (0..calls.len()).filter(unloaded).collect();
            if places.is_empty() {
                break;
            }
            let again: Vec<_> = places.iter().map(|&n| calls[n]).collect();
            let second = Box::pin(self.attempt(&session, &again, sources)).await;
            places.into_iter().zip(second).for_each(|(n, outcome)| outcomes[n] = outcome);
        }
        outcomes.iter().filter_map(|it| it.as_ref().err()).for_each(|it| self.node.note(it));
        outcomes
    }

    /// The first `sources` calls carry the script's text.
    async fn attempt(&self, session: &Session, calls: &[&Call], sources: usize) -> Vec<Outcome> {
        self.try_attempt(session, calls, sources).await.unwrap_or_else(|it| failed(calls, &it))
    }

    async fn try_attempt(
        &self,
        session: &Session,
        calls: &[&Call],
        sources: usize,
    ) -> Result<Vec<Outcome>, Failure> {
        let common = &self.node.common;
        let watching = self.request.gated && common.client_keeps_gate();
        let closure = if watching { self.closure(session, calls, None).await? } else { None };
        let plan = self.plan(session)?;

        let mut pipeline = Pipeline::with_capacity(calls.len() + 3);
        let mut ran_open = false;
        for (n, call) in calls.iter().enumerate() {
            let words = if watching {
                Closure::words(Closure::max(closure, self.around.inherited(call.slot)))
            } else if common.config.grace.is_zero() {
                gate::OPEN
            } else {
                gate::check(&common.config)
            };
            ran_open |= words == gate::OPEN;
            if self.asking {
                pipeline.cmd("ASKING");
            }
            pipeline.add_command(self.command(call, words, n < sources));
        }
        let scripts = pipeline.len();
        if watching && !common.config.accept_eviction {
            pipeline.cmd("INFO").arg("stats");
        }
        if watching || plan.reads_replicas {
            pipeline.cmd("INFO").arg("replication");
        }
        if plan.waits_for > 0 {
            pipeline.add_command(self.wait(plan.waits_for));
        }

        let (sent, began) = (Moment::now(), Instant::now());
        if began >= self.deadline {
            return Err(Failure::new(Fate::NotRun, "timed out before the call was sent"));
        }
        let mut replies = session.send(&pipeline, self.deadline).await?;
        let waited = if plan.waits_for > 0 { replies.pop() } else { None };
        let sections = replies.split_off(scripts);
        let step = if self.asking { 2 } else { 1 };
        let replies = replies.into_iter().skip(step - 1).step_by(step);
        let mut outcomes: Vec<_> = replies
            .map(|reply| errors::checked(reply).map(|value| Reply { value, sent }))
            .collect();
        if outcomes.iter().any(|it| it.as_ref().is_err_and(|it| &*it.code == "READONLY")) {
            session.retire();
        }

        let has_checks = !sections.is_empty() || plan.confirms;
        if has_checks && outcomes.iter().any(Result::is_ok) {
            let checks = async {
                let info = Info::new(sections).map_err(|it| it.reason.into_string())?;
                if !info.text().is_empty() {
                    self.node.replicas.lock().learn(&info);
                }
                if watching {
                    let closure = self.closure(session, calls, Some(&info)).await;
                    let closure = closure.map_err(|it| it.reason.into_string())?;
                    if let Some(recovery) = closure.and_then(Closure::left).filter(|_| ran_open) {
                        return Err(format!("it is recovering from {}", recovery.cause));
                    }
                }
                if plan.confirms {
                    self.confirm(session, plan.waits_for, waited, began).await?;
                }
                Ok(())
            };
            if let Err(reason) = Box::pin(checks).await {
                for outcome in outcomes.iter_mut().filter(|outcome| outcome.is_ok()) {
                    *outcome = Err(Failure::new(Fate::Unconfirmed, reason.as_str()));
                }
            }
        }
        Ok(outcomes)
    }

    /// The node's grace period. It is read again if it is not known, or `info` shows a new epoch.
    async fn closure(
        &self,
        session: &Session,
        calls: &[&Call],
        info: Option<&Info>,
    ) -> Result<Option<Closure>, Failure> {
        {
            let mut gate = session.gate.lock();
            gate.take_if(|gate| {
                info.is_some_and(|info| !gate.holds(&self.node.common.config, info))
            });
            if let Some(gate) = &*gate {
                return Ok(gate.closure);
            }
        }
        let mut anchors = self.around.anchors(self.node);
        if self.node.common.traits().cluster {
            // If the node serves none of those, it serves this one or says who does.
            anchors.slots.extend(calls.first().map(|call| call.slot));
            anchors.asking = self.asking;
        }
        let read = Box::pin(self.node.read_gate(session, anchors, self.deadline)).await;
        read.map_err(Failure::without_effect)
    }

    fn command(&self, call: &Call, gate: Words, with_source: bool) -> Cmd {
        let (script, common) = (&self.request.script, &self.node.common);
        let (name, script) = if with_source {
            ("EVAL", &*script.source)
        } else {
            ("EVALSHA", script.sha.as_bytes())
        };
        let size = script.len() + common.record.len() + call.keys.size() + call.args.size();
        let mut command = Cmd::with_capacity(6 + call.keys.len() + call.args.len(), 48 + size);
        command.arg(name).arg(script).arg(call.keys.len() + usize::from(self.request.gated));
        if self.request.gated && common.traits().slots {
            command.arg(common.config.keys.record(Some(call.slot)));
        } else if self.request.gated {
            command.arg(&common.record);
        }
        for key in call.keys.iter() {
            command.arg(key);
        }
        if self.request.gated {
            command.arg(gate);
        }
        for argument in call.args.iter() {
            command.arg(argument);
        }
        command
    }
}

/// How many replicas WAIT counted.
pub(super) fn count(reply: Value) -> Result<u32, String> {
    errors::parsed(reply).map_err(|failure| failure.reason.into_string())
}

fn failed(calls: &[&Call], failure: &Failure) -> Vec<Outcome> {
    calls.iter().map(|_| Err(failure.clone())).collect()
}
