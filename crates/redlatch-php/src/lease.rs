//! `Redlatch\Lease` and `Redlatch\LeaseSet`: a view of each lease, and a ticket for its guard.

use std::rc::Rc;
use std::time::Duration;

use ext_php_rs::php_class;
use ext_php_rs::types::Zval;
use redlatch::blocking::{Guard, GuardSet};
use redlatch::internal::printable;
use redlatch::{Error, Fence, Mode, Token};

use crate::engine::{self, Bytes, Callback, Failure, Outcome, methods, raise};
use crate::exceptions::LostException;
use crate::fork::Local;
use crate::request::{Held, Ticket};
use crate::status::mode_name;

pub fn declare() -> ext_php_rs::error::Result<()> {
    engine::declare::<Lease>(|class| {
        methods! { class, Lease;
            name(self);
            fence(self);
            token(self);
            mode(self);
            remaining(self);
            is_valid(self);
            check(self);
            extend(self, ttl);
            upgrade(self);
            downgrade(self);
            release(self);
            detach(self);
            detach_at_end(self);
        }
    })?;
    engine::declare::<LeaseSet>(|class| {
        methods! { class, LeaseSet;
            leases(self);
            is_valid(self);
            check(self);
            extend(self, ttl);
            release(self);
        }
    })
}

/// Keeps a guard alive for as long as any PHP object needs it.
#[derive(Clone)]
pub struct Claim(Rc<Ticket>);

impl Claim {
    fn release(&self) -> redlatch::Result<()> {
        match self.0.take() {
            Some(Held::One(guard)) => guard.release(),
            Some(Held::Set(set)) => set.release(),
            None => Ok(()),
        }
    }

    /// Calls `work` and releases. A release that could not be sent takes nothing from the work, and
    /// finishes in the background.
    pub fn run(self, work: &Callback, argument: &Zval) -> Outcome<Zval> {
        match (work.call(argument), self.release()) {
            (Ok(_), Err(lost @ Error::Lost { .. })) => Err(lost.into()),
            (outcome, _) => outcome,
        }
    }
}

#[php_class]
#[php(name = "Redlatch\\Lease")]
#[derive(Clone)]
pub struct Lease(Rc<Parts>);

struct Parts {
    claim: Claim,
    view: Local<redlatch::Lease>,
    /// What a forked child may still be told.
    name: Vec<u8>,
    token: Token,
    granted: (Fence, Mode),
}

impl Lease {
    pub fn new(guard: Guard) -> Self {
        let view = redlatch::Lease::clone(&guard);
        Self::of(view, Claim(Rc::new(Ticket::new(Held::One(guard)))))
    }

    fn of(view: redlatch::Lease, claim: Claim) -> Self {
        let (name, token, granted) =
            (view.name().into(), view.token(), (view.fence(), view.mode()));
        Self(Rc::new(Parts { claim, view: Local::new(view), name, token, granted }))
    }

    pub fn claim(&self) -> Claim {
        self.0.claim.clone()
    }

    /// The lease, if this object has not let go of it. Another entry of its owner may keep it valid.
    fn view(&self) -> Option<&redlatch::Lease> {
        self.0.claim.0.with(|_| ()).and(self.0.view.get())
    }

    pub fn held(&self) -> Outcome<&redlatch::Lease> {
        self.view().ok_or_else(|| self.not_held())
    }

    fn not_held(&self) -> Failure {
        let name = printable(&self.0.name);
        if self.0.view.get().is_some() {
            return Error::Lost { name, reason: redlatch::Loss::Released }.into();
        }
        let message =
            format!("the lease on \"{name}\" stayed with the parent when this process forked");
        raise(LostException {}, message)
    }

    fn with_guard(&self, action: impl FnOnce(&Guard) -> redlatch::Result<()>) -> Outcome<()> {
        let done = self.0.claim.0.with(|held| match held {
            Held::One(guard) => action(guard),
            Held::Set(_) => Err(Error::Invalid(format!(
                "\"{}\" was locked in a set, which is extended and released as a whole",
                printable(&self.0.name)
            ))),
        });
        Ok(done.ok_or_else(|| self.not_held())??)
    }

    fn take_guard(&self) -> Outcome<Guard> {
        self.with_guard(|_| Ok(()))?;
        match self.0.claim.0.take() {
            Some(Held::One(guard)) => Ok(guard),
            _ => Err(self.not_held()),
        }
    }

    fn name(&self) -> Outcome<Bytes> {
        Ok(Bytes(self.0.name.clone()))
    }

    fn fence(&self) -> Outcome<u64> {
        Ok(self.0.view.get().map_or(self.0.granted.0, redlatch::Lease::fence).get())
    }

    fn token(&self) -> Outcome<String> {
        Ok(self.0.token.to_string())
    }

    fn mode(&self) -> Outcome<&'static str> {
        Ok(mode_name(self.0.view.get().map_or(self.0.granted.1, redlatch::Lease::mode)))
    }

    fn remaining(&self) -> Outcome<f64> {
        Ok(self.view().map_or(0.0, |view| view.remaining().as_secs_f64()))
    }

    fn is_valid(&self) -> Outcome<bool> {
        Ok(self.view().is_some_and(redlatch::Lease::is_valid))
    }

    fn check(&self) -> Outcome<()> {
        Ok(self.held()?.check()?)
    }

    fn extend(&self, ttl: Duration) -> Outcome<()> {
        self.with_guard(|guard| guard.extend(ttl))
    }

    fn upgrade(&self) -> Outcome<()> {
        self.with_guard(Guard::upgrade)
    }

    fn downgrade(&self) -> Outcome<()> {
        self.with_guard(Guard::downgrade)
    }

    /// Doing so again does nothing, so that it is safe in a `finally` block.
    fn release(&self) -> Outcome<()> {
        if self.view().is_some() {
            self.take_guard()?.release()?;
        }
        Ok(())
    }

    fn detach(&self) -> Outcome<String> {
        Ok(self.take_guard()?.detach()?.to_string())
    }

    fn detach_at_end(&self) -> Outcome<()> {
        if self.view().is_some() {
            self.with_guard(|_| Ok(()))?;
            self.0.claim.0.detach_at_end();
        }
        Ok(())
    }
}

#[php_class]
#[php(name = "Redlatch\\LeaseSet")]
pub struct LeaseSet {
    claim: Claim,
    leases: Vec<Lease>,
}

impl LeaseSet {
    pub fn new(set: GuardSet) -> Self {
        let views = set.leases().to_vec();
        let claim = Claim(Rc::new(Ticket::new(Held::Set(set))));
        Self {
            leases: views.into_iter().map(|view| Lease::of(view, claim.clone())).collect(),
            claim,
        }
    }

    pub fn claim(&self) -> Claim {
        self.claim.clone()
    }

    fn leases(&self) -> Outcome<Vec<Lease>> {
        Ok(self.leases.clone())
    }

    fn is_valid(&self) -> Outcome<bool> {
        Ok(self.leases.iter().all(|lease| lease.view().is_some_and(redlatch::Lease::is_valid)))
    }

    fn check(&self) -> Outcome<()> {
        self.leases.iter().try_for_each(Lease::check)
    }

    fn extend(&self, ttl: Duration) -> Outcome<()> {
        let extended = self.claim.0.with(|held| match held {
            Held::One(guard) => guard.extend(ttl),
            Held::Set(set) => set.extend(ttl),
        });
        extended.map_or_else(|| self.check(), |extended| Ok(extended?))
    }

    fn release(&self) -> Outcome<()> {
        Ok(self.claim.release()?)
    }
}
