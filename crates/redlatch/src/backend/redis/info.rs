//! Reads the text of INFO.

use std::str::FromStr;

use redis::Value;

use super::errors;
use crate::backend::Failure;

#[derive(Default)]
pub(crate) struct Info(String);

impl Info {
    /// Joins the replies to INFO for one or more sections.
    pub fn new(sections: impl IntoIterator<Item = Value>) -> Result<Self, Failure> {
        sections.into_iter().map(errors::parsed::<String>).collect::<Result<_, _>>().map(Self)
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// The value of a field; empty if there is none.
    pub fn field(&self, name: &str) -> &str {
        let mut values = self.0.match_indices(name).filter_map(|(at, _)| {
            let starts_line = self.0[..at].ends_with('\n');
            self.0[at + name.len()..].strip_prefix(':').filter(|_| starts_line)
        });
        values.next().and_then(|rest| rest.lines().next()).unwrap_or_default()
    }

    pub fn number<N: FromStr + Default>(&self, name: &str) -> N {
        self.field(name).parse().unwrap_or_default()
    }

    pub fn is_replica(&self) -> bool {
        self.field("role") == "slave"
    }

    /// How many replicas are in step and have been heard from lately.
    pub fn prompt_replicas(&self) -> u32 {
        let is_prompt = |n: &u32| {
            let has = |part| self.field(&format!("slave{n}")).split(',').any(|it| it == part);
            has("state=online") && (has("lag=0") || has("lag=1"))
        };
        (0..self.number::<u32>("connected_slaves").min(1024)).filter(is_prompt).count() as u32
    }
}
