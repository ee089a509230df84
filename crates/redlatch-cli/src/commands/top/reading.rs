//! One look at the servers and the locks, with the rates since the look before.

use std::collections::HashMap;
use std::time::Instant;

use redlatch::Error;
use redlatch::internal::inspect::{Inspector, Locks, Node, Survey};

/// Script calls, seconds in scripts, commands and evictions: in all, or in a second.
type Counts = [f64; 4];

pub struct Reader {
    inspector: Inspector,
    survey: Survey,
    before: HashMap<String, (Instant, Counts)>,
}

pub struct Reading {
    pub nodes: Vec<(Node, Option<Counts>)>,
    pub unlisted: Option<Error>,
    pub locks: Locks,
}

impl Reader {
    pub fn new(inspector: Inspector, survey: Survey) -> Self {
        Self { inspector, survey, before: HashMap::new() }
    }

    pub async fn read(&mut self) -> Reading {
        let now = Instant::now();
        let ((nodes, unlisted), locks) = tokio::join!(self.inspector.nodes(), self.survey.look());
        let before = std::mem::take(&mut self.before);
        let mut rates = |node: &Node| {
            let (calls, time) = node.script_totals()?;
            let (commands, evicted) =
                (node.number("total_commands_processed")?, node.number("evicted_keys")?);
            let counts = [calls as f64, time.as_secs_f64(), commands, evicted];
            self.before.insert(node.address.clone(), (now, counts));
            let (then, earlier) = before.get(&node.address)?;
            let rates =
                std::array::from_fn(|n| (counts[n] - earlier[n]) / (now - *then).as_secs_f64());
            // A restart sets the counts back.
            Some(rates).filter(|rates: &Counts| rates.iter().all(|rate| *rate >= 0.0))
        };
        let nodes = nodes.into_iter().map(|node| (rates(&node), node));
        Reading { nodes: nodes.map(|(rates, node)| (node, rates)).collect(), unlisted, locks }
    }
}

impl Reading {
    /// Whether no server answered.
    pub fn is_blind(&self) -> bool {
        self.nodes.iter().all(|(node, _)| node.outage.is_some())
    }
}
