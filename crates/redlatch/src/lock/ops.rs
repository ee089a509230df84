//! One type for each lock script: how a member is written into its call.

use std::sync::Arc;

use super::answer::Answer;
use super::deadline::Ttl;
use super::grant::{Flight, Grant, Name};
use super::record::Head;
use super::token::{Fence, Token};
use crate::backend::{Call, Failure, Lua, Member, Value, lua};
use crate::keys::Keys;

/// What all of one client's calls are written with.
pub(super) struct Context {
    pub keys: Keys,
    /// What channel names start with.
    pub channels: Vec<u8>,
    /// See [`origin`](super::record::origin).
    pub origin: Box<[u8]>,
}

impl Context {
    pub fn side_key(&self, name: &Name, kind: &str) -> Vec<u8> {
        self.keys.side(name.slot, kind, name.bytes())
    }

    /// The lock's five keys, and the first argument of the scripts that take them.
    pub fn open(&self, name: &Name, call: &mut Call) {
        call.keys.push(&name.key);
        for kind in ["holders", "details", "queue", "beats"] {
            call.keys.push(self.side_key(name, kind));
        }
        call.args.push(&self.channels);
    }
}

/// The parts of a [`Member`] that follow from its script and the path to its [`Name`]. A script that
/// takes the lock's five keys serves one lock a call.
macro_rules! member {
    ($($name:ident).+, $script:expr) => {
        type Answer = Answer;

        fn script() -> Arc<Lua> {
            $script
        }

        fn slot(&self) -> u16 {
            self.$($name).+.slot
        }

        fn read(answer: Value) -> Option<Answer> {
            Answer::read(answer)
        }
    };
    ($($name:ident).+, five keys, $script:literal) => {
        member!($($name).+, lua!($script, "server", "holder", "lock", "group", "queue", "handoff"));

        const GATED: bool = true;

        fn group(&self) -> &[u8] {
            &self.$($name).+.key
        }

        fn open(&self, call: &mut Call) {
            self.context.open(&self.$($name).+, call);
        }
    };
}

/// For a member that could create the lock. It is sent for as long as its token lives, awaited or
/// not, since a Redlock caller goes on once a majority has answered.
macro_rules! flight {
    () => {
        const CONFIRM: bool = true;

        fn depart(&mut self, _: bool) -> bool {
            self.flight.depart()
        }

        fn arrive(&mut self, result: Result<&Answer, &Failure>) {
            let left_token = |answer: &Answer| !matches!(answer, Answer::Denied { ticket: 0, .. });
            self.flight.arrive(result.map(left_token).map_err(|failure| failure.fate));
        }
    };
}

pub(super) struct Acquire {
    pub flight: Flight,
    pub head: Head,
    pub millis: u64,
}

impl Member for Acquire {
    member!(flight.grant.name, lua!("lock/acquire", "server", "holder"));
    flight!();
    const GATED: bool = true;

    fn write(&self, call: &mut Call) {
        let grant = &self.flight.grant;
        call.keys.push(&grant.name.key);
        call.args.push_with(|out| self.head.through_label(out, &grant.about));
        call.args.push_number(self.millis);
    }
}

/// A waiter's standing in the queue.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// 0 until the server has given one.
    pub ticket: u64,
    pub listens: bool,
}

pub(super) struct Wait {
    pub context: Arc<Context>,
    pub flight: Flight,
    pub entry: Arc<[u8]>,
    pub millis: u64,
    pub place: Option<Place>,
}

impl Member for Wait {
    member!(flight.grant.name, five keys, "lock/wait");
    flight!();

    fn write(&self, call: &mut Call) {
        call.args.push(&self.entry).push_number(self.millis).push_with(|out| {
            if let Some(place) = self.place {
                out.push(if place.listens { b'l' } else { b'p' });
                out.extend_from_slice(itoa::Buffer::new().format(place.ticket).as_bytes());
            }
        });
    }
}

pub(super) struct Seal {
    pub grant: Arc<Grant>,
    pub head: Head,
    pub fence: Fence,
}

impl Member for Seal {
    member!(grant.name, lua!("lock/seal", "server", "holder"));
    const GATED: bool = true;
    const CONFIRM: bool = true;

    fn write(&self, call: &mut Call) {
        call.keys.push(&self.grant.name.key);
        call.args.push_with(|out| self.head.through_edits(out)).push_number(self.fence.0);
    }
}

pub(super) struct Renew {
    pub grant: Arc<Grant>,
    pub head: Head,
    pub ttl: Ttl,
}

impl Member for Renew {
    member!(grant.name, lua!("lock/renew", "holder"));
    const CONFIRM: bool = true;

    fn write(&self, call: &mut Call) {
        call.keys.push(&self.grant.name.key);
        call.args.push_with(|out| self.head.through_edits(out)).push_number(self.ttl.millis());
    }
}

pub(super) struct Keep {
    pub context: Arc<Context>,
    pub flight: Flight,
    pub head: Head,
    pub fence: Fence,
    pub millis: u64,
}

impl Member for Keep {
    member!(flight.grant.name, five keys, "lock/keep");
    flight!();

    fn write(&self, call: &mut Call) {
        let about = &self.flight.grant.about;
        call.args.push_with(|out| self.head.through_fence(out, about, self.fence));
        call.args.push_number(self.millis);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Extend,
    Resume,
    Upgrade,
    Downgrade,
}

pub(super) struct Edit {
    pub context: Arc<Context>,
    pub grant: Arc<Grant>,
    pub edits: u32,
    pub action: Action,
    pub millis: u64,
}

impl Member for Edit {
    member!(grant.name, five keys, "lock/edit");
    const CONFIRM: bool = true;

    fn write(&self, call: &mut Call) {
        let action = match self.action {
            Action::Extend => "extend",
            Action::Resume => "resume",
            Action::Upgrade => "upgrade",
            Action::Downgrade => "downgrade",
        };
        call.args.push(self.grant.token.digits()).push_number(self.edits);
        call.args.push(action).push_number(self.millis);
    }
}

pub(super) struct Release {
    pub grant: Arc<Grant>,
    pub head: Head,
}

impl Member for Release {
    member!(grant.name, lua!("lock/release"));

    fn write(&self, call: &mut Call) {
        call.keys.push(&self.grant.name.key);
        call.args.push_with(|out| self.head.through_mark(out));
    }
}

pub(super) struct Leave {
    pub context: Arc<Context>,
    pub grant: Arc<Grant>,
    pub entry: Option<Arc<[u8]>>,
    /// How long the lock must stay taken.
    pub stay_millis: u64,
}

impl Member for Leave {
    member!(grant.name, five keys, "lock/leave");

    fn write(&self, call: &mut Call) {
        call.args.push(self.grant.token.digits()).push(self.entry.as_deref().unwrap_or_default());
        call.args.push_number(self.stay_millis);
    }
}

pub(super) struct Check {
    pub context: Arc<Context>,
    pub name: Name,
    pub token: Token,
}

impl Member for Check {
    member!(name, lua!("lock/check", "holds"));

    fn write(&self, call: &mut Call) {
        call.keys.push(&self.name.key).push(self.context.side_key(&self.name, "holders"));
        call.args.push(self.token.digits());
    }
}

pub(super) struct Resize {
    pub context: Arc<Context>,
    pub name: Name,
    pub seen: u32,
    pub limit: u32,
}

impl Member for Resize {
    member!(name, five keys, "lock/resize");
    const CONFIRM: bool = true;

    fn write(&self, call: &mut Call) {
        call.args.push_number(self.seen).push_number(self.limit);
    }
}

pub(super) struct Break {
    pub context: Arc<Context>,
    pub name: Name,
    pub seen: Fence,
    pub value: Option<Arc<[u8]>>,
}

impl Member for Break {
    member!(name, five keys, "lock/break");

    fn write(&self, call: &mut Call) {
        call.args.push_number(self.seen.0).push_with(|out| {
            if let Some(value) = &self.value {
                out.push(b'=');
                out.extend_from_slice(value);
            }
        });
    }
}
