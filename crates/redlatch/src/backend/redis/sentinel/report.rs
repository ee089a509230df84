//! What one sentinel says of the service and of its peers.

use std::collections::HashMap;

use tokio::time::Instant;

use super::Sentinel;
use crate::backend::redis::informant::Informant;
use crate::backend::redis::poll::Opinion;
use crate::backend::{Failure, Fate};
use crate::config::Address;

type Fields = HashMap<String, String>;

pub(super) struct Report {
    pub primary: Address,
    fields: Fields,
}

impl Report {
    pub fn number(&self, name: &str) -> u32 {
        self.fields.get(name).and_then(|value| value.parse().ok()).unwrap_or_default()
    }

    pub fn vote(&self, node: &Address) -> Opinion {
        let has =
            |flag| self.fields.get("flags").is_some_and(|it| it.split(',').any(|it| it == flag));
        if self.primary != *node || has("o_down") || has("failover_in_progress") {
            Opinion::Veto
        } else if has("s_down") {
            Opinion::Abstain
        } else {
            Opinion::For
        }
    }
}

impl Sentinel {
    pub(super) async fn report(
        &self,
        sentinel: &Informant,
        deadline: Instant,
    ) -> Result<Report, Failure> {
        let mut questions = redis::pipe();
        // The first already gives the new address while a failover is finishing.
        questions.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(&self.service);
        questions.cmd("SENTINEL").arg("MASTER").arg(&self.service);
        let login = &self.common.config.sentinel_login;
        let answer = sentinel.ask(&self.common, login, &questions, deadline).await;
        let ((host, port), fields) = answer.map_err(|failure| {
            let cure = match &*failure.code {
                "NOAUTH" | "WRONGPASS" => "sentinels take sentinel_user and sentinel_password",
                "ERR" => "check the service's name, and that this is a sentinel",
                _ => return failure,
            };
            Failure::coded(Fate::Refused, &failure.code, format!("{}; {cure}", failure.reason))
        })?;
        Ok(Report { primary: Address::Tcp { host, port }, fields })
    }

    /// `source` and its peers.
    pub(super) async fn discover(
        &self,
        source: &Informant,
        deadline: Instant,
    ) -> Result<Vec<Address>, Failure> {
        let mut question = redis::pipe();
        question.cmd("SENTINEL").arg("SENTINELS").arg(&self.service);
        let login = &self.common.config.sentinel_login;
        let (peers,): (Vec<Fields>,) = source.ask(&self.common, login, &question, deadline).await?;
        let peers = peers.into_iter().filter_map(|mut peer| {
            Some(Address::Tcp { host: peer.remove("ip")?, port: peer.get("port")?.parse().ok()? })
        });
        Ok(peers.chain([source.address.clone()]).collect())
    }
}
