//! Locks: exclusive, shared and counted, alone or several at once.
//!
//! From the top: [`request`] is what users ask for and [`guard`] what they get. [`acquire`],
//! [`release`], [`edit`] and [`renewal`] run the protocol for one [`grant`]. Each does so through a
//! [`lane`], which takes a majority of [`site`]s, which send [`ops`] to the scripts.

mod acquire;
mod admin;
mod answer;
mod deadline;
mod edit;
mod grant;
mod guard;
mod keeper;
mod lane;
mod lease;
mod list;
mod ops;
mod options;
mod owner;
mod record;
mod redlock;
mod release;
mod renewal;
mod request;
mod schedule;
mod set;
mod sight;
mod site;
mod status;
mod token;
mod vigil;
mod waiter;
mod waiters;

pub use self::guard::Guard;
pub(crate) use self::guard::conclude;
pub(crate) use self::keeper::Keeper;
pub(crate) use self::lane::Lane;
pub use self::lease::Lease;
pub use self::owner::Owner;
pub use self::record::Mode;
pub use self::request::Lock;
pub(crate) use self::request::unless_busy;
pub use self::set::GuardSet;
pub use self::status::{Holder, State, Status};
pub use self::token::{Fence, Token};
pub(crate) use self::vigil::Vigil;
pub(crate) use self::waiters::Waiters;
