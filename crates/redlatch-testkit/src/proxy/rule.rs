//! Picks out requests, and says what happens to them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use super::resp::Frame;
use crate::eventually;

type Predicate = Box<dyn Fn(&[&[u8]]) -> bool + Send>;

/// Which requests a rule or a counter applies to. A `&str` stands for [`Match::contains`].
pub struct Match {
    script: Option<String>,
    predicate: Predicate,
}

impl Match {
    /// Requests whose words, the command first, satisfy `predicate`.
    pub fn when(predicate: impl Fn(&[&[u8]]) -> bool + Send + 'static) -> Self {
        Self { script: None, predicate: Box::new(predicate) }
    }

    pub fn any() -> Self {
        Self::when(|_| true)
    }

    /// Requests with `part` somewhere in one of their words.
    pub fn contains(part: impl AsRef<[u8]>) -> Self {
        let part = part.as_ref().to_vec();
        Self::when(move |words| {
            words.iter().any(|word| word.windows(part.len()).any(|w| w == part))
        })
    }

    /// Calls of the Redlatch script `name`, such as `lock/acquire`, by EVAL or EVALSHA.
    ///
    /// While such a match is in use, a script that the proxy has never seen is answered with
    /// NOSCRIPT, so that the client sends its source. That first EVALSHA matches no script.
    pub fn script(name: &str) -> Self {
        Self { script: Some(name.into()), ..Self::any() }
    }

    /// Requests that both match.
    #[must_use]
    pub fn and(self, other: impl Into<Self>) -> Self {
        let (Self { script, predicate }, other) = (self, other.into());
        let both = Self::when(move |words| predicate(words) && (other.predicate)(words));
        Self { script: script.or(other.script), ..both }
    }

    fn matches(&self, words: &[&[u8]], script: Option<&String>) -> bool {
        (self.script.is_none() || self.script.as_ref() == script) && (self.predicate)(words)
    }
}

impl From<&str> for Match {
    fn from(part: &str) -> Self {
        Self::contains(part)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fault {
    DropRequest,
    HoldRequest,
    DropReply,
    CutAtReply,
    HoldReply,
}

pub(super) struct Trap {
    pub fault: Fault,
    pub fired: AtomicBool,
    pub released: AtomicBool,
    pub answered: AtomicBool,
}

/// A fault that strikes the first matching request. It stays armed if this handle is dropped.
pub struct Rule(Arc<Trap>);

impl Rule {
    /// Whether the request, or for a fault of replies its reply, has been caught.
    pub fn has_fired(&self) -> bool {
        self.0.fired.load(SeqCst)
    }

    /// Blocks until [`has_fired`](Self::has_fired).
    #[track_caller]
    pub fn wait(&self) {
        eventually("the proxy's rule fires", || self.has_fired());
    }

    /// Lets what is held go on.
    pub fn release(&self) {
        self.0.released.store(true, SeqCst);
    }

    /// Lets a held request go on, and blocks until the server has answered it.
    #[track_caller]
    pub fn land(&self) {
        self.release();
        eventually("the held request is answered", || self.0.answered.load(SeqCst));
    }
}

/// The number of matching requests that clients have sent since it was made.
pub struct Counter(Arc<AtomicUsize>);

impl Counter {
    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }
}

#[derive(Default)]
pub(super) struct Rules {
    traps: Vec<(Match, Arc<Trap>)>,
    counters: Vec<(Match, Weak<AtomicUsize>)>,
    /// Scripts' names by SHA-1.
    scripts: HashMap<Vec<u8>, String>,
}

impl Rules {
    pub fn arm(&mut self, requests: Match, fault: Fault) -> Rule {
        let [fired, released, answered] = [false; 3].map(AtomicBool::new);
        let trap = Arc::new(Trap { fault, fired, released, answered });
        self.traps.push((requests, Arc::clone(&trap)));
        Rule(trap)
    }

    pub fn count(&mut self, requests: Match) -> Counter {
        let count = Arc::default();
        self.counters.push((requests, Arc::downgrade(&count)));
        Counter(count)
    }

    /// Counts `request`, and takes the oldest trap that it matches.
    pub fn inspect(&mut self, request: &mut Frame) -> Option<Arc<Trap>> {
        self.counters.retain(|(_, count)| count.strong_count() > 0);
        let script = self.script_of(request);
        let words = request.words();
        let hit = |requests: &Match| requests.matches(&words, script.as_ref());
        for (_, count) in self.counters.iter().filter(|(requests, _)| hit(requests)) {
            count.upgrade().map(|count| count.fetch_add(1, SeqCst));
        }
        let index = self.traps.iter().position(|(requests, _)| hit(requests))?;
        Some(self.traps.remove(index).1)
    }

    fn script_of(&mut self, request: &mut Frame) -> Option<String> {
        if request.is("eval") {
            return Some(self.learn(request.word(1)));
        }
        if request.is("script") && request.word(1).eq_ignore_ascii_case(b"load") {
            self.learn(request.word(2));
        }
        if !request.is("evalsha") {
            return None;
        }
        let name = self.scripts.get(request.word(1)).cloned();
        let mut in_use = self.traps.iter().map(|t| &t.0).chain(self.counters.iter().map(|c| &c.0));
        if name.is_none() && in_use.any(|requests| requests.script.is_some()) {
            request.bytes[request.strings.get(1)?.clone()].fill(b'0');
        }
        name
    }

    fn learn(&mut self, source: &[u8]) -> String {
        let text = String::from_utf8_lossy(source);
        let name = text.strip_prefix("-- redlatch ").and_then(|rest| rest.lines().next());
        let name = name.unwrap_or_default().to_owned();
        self.scripts.insert(sha1_smol::Sha1::from(source).hexdigest().into(), name.clone());
        name
    }
}
