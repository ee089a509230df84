//! `Redlatch\Client`, from which everything else is reached.

use std::rc::Rc;
use std::time::Duration;

use ext_php_rs::convert::IntoZval;
use ext_php_rs::php_class;
use ext_php_rs::types::Zval;
use redlatch::internal::{begin_acquire, begin_acquire_all, begin_ready, resume_labelled};
use redlatch::{Lock, blocking};

use crate::engine::{self, Bytes, Callback, Outcome, Secret, methods};
use crate::lease::{Lease, LeaseSet};
use crate::ledger::Ledger;
use crate::options::{Holding, Timing, maybe};
use crate::pool::Link;
use crate::sale::Sale;
use crate::script::Script;
use crate::status::LockStatus;
use crate::wait;

#[php_class]
#[php(name = "Redlatch\\Client")]
pub struct Client(Rc<Link>);

pub fn declare() -> ext_php_rs::error::Result<()> {
    engine::declare::<Client>(|class| {
        methods! { class, Client;
            connect(url);
            lock(self, name, wait = null, timing, holding);
            try_lock(self, name, timing, holding);
            synchronized(self, name, work, wait = null, timing, holding);
            lock_all(self, names, wait = null, timing, holding);
            try_lock_all(self, names, timing, holding);
            synchronized_all(self, names, work, wait = null, timing, holding);
            resume(self, name, token, timing);
            resume_labelled(self, name, label, timing);
            ready(self);
            status(self, name);
            list(self, pattern);
            holds(self, name, token);
            break_lock(self, name, value = null);
            resize(self, name, limit);
            script(self, source, name = null, atomic = false, repeatable = false);
            kill_script(url);
            metrics();
            sale(self, name);
            ledger(self, name);
        }
    })?;
    for (method, number) in [("connect", 1), ("killScript", 1), ("resume", 2), ("holds", 2)] {
        engine::conceal::<Client>(method, number);
    }
    Ok(())
}

fn request<G>(
    lock: Lock<G>,
    wait: Option<Duration>,
    timing: Timing,
    holding: Holding,
) -> redlatch::Result<Lock<G>> {
    holding.apply(timing.apply(maybe(lock, wait, Lock::wait)))
}

impl Client {
    fn connect(url: Secret) -> Outcome<Self> {
        Ok(Self(Rc::new(Link::open(url.0)?)))
    }

    fn lock(
        &self,
        name: Bytes,
        wait: Option<Duration>,
        timing: Timing,
        holding: Holding,
    ) -> Outcome<Lease> {
        timing.check_lease_is_kept()?;
        let lock = request(self.0.client()?.lock(name), wait, timing, holding)?;
        wait::finish(begin_acquire(lock)).map(Lease::new)
    }

    fn try_lock(&self, name: Bytes, timing: Timing, holding: Holding) -> Outcome<Option<Lease>> {
        timing.check_lease_is_kept()?;
        let lock = request(self.0.client()?.lock(name), None, timing, holding)?;
        Ok(lock.try_acquire()?.map(Lease::new))
    }

    fn synchronized(
        &self,
        name: Bytes,
        work: Callback,
        wait: Option<Duration>,
        timing: Timing,
        holding: Holding,
    ) -> Outcome<Zval> {
        let lock = request(self.0.client()?.lock(name), wait, timing, holding)?;
        let lease = Lease::new(wait::finish(begin_acquire(lock))?);
        lease.claim().run(&work, &lease.into_zval(false)?)
    }

    fn lock_all(
        &self,
        names: Vec<Bytes>,
        wait: Option<Duration>,
        timing: Timing,
        holding: Holding,
    ) -> Outcome<LeaseSet> {
        timing.check_lease_is_kept()?;
        let locks = request(self.0.client()?.lock_all(names), wait, timing, holding)?;
        wait::finish(begin_acquire_all(locks)).map(LeaseSet::new)
    }

    fn try_lock_all(
        &self,
        names: Vec<Bytes>,
        timing: Timing,
        holding: Holding,
    ) -> Outcome<Option<LeaseSet>> {
        timing.check_lease_is_kept()?;
        let locks = request(self.0.client()?.lock_all(names), None, timing, holding)?;
        Ok(locks.try_acquire()?.map(LeaseSet::new))
    }

    fn synchronized_all(
        &self,
        names: Vec<Bytes>,
        work: Callback,
        wait: Option<Duration>,
        timing: Timing,
        holding: Holding,
    ) -> Outcome<Zval> {
        let locks = request(self.0.client()?.lock_all(names), wait, timing, holding)?;
        let set = LeaseSet::new(wait::finish(begin_acquire_all(locks))?);
        set.claim().run(&work, &set.into_zval(false)?)
    }

    fn resume(&self, name: Bytes, token: Secret, timing: Timing) -> Outcome<Lease> {
        let lock = timing.apply(self.0.client()?.lock(name)).wait(Duration::ZERO);
        Ok(Lease::new(lock.resume(token.0.parse()?)?))
    }

    fn resume_labelled(&self, name: Bytes, label: Bytes, timing: Timing) -> Outcome<Lease> {
        let request = |lock| timing.apply(lock).wait(Duration::ZERO);
        Ok(Lease::new(resume_labelled(&self.0.client()?, &name.0, &label.0, request)?))
    }

    fn ready(&self) -> Outcome<()> {
        wait::finish(begin_ready(&self.0.client()?))
    }

    fn status(&self, name: Bytes) -> Outcome<LockStatus> {
        Ok(self.0.client()?.status(name)?.into())
    }

    fn list(&self, pattern: Bytes) -> Outcome<Vec<LockStatus>> {
        Ok(self.0.client()?.list(pattern)?.into_iter().map(LockStatus::from).collect())
    }

    fn holds(&self, name: Bytes, token: Secret) -> Outcome<bool> {
        Ok(self.0.client()?.holds(name, token.0.parse()?)?)
    }

    fn break_lock(&self, name: Bytes, value: Option<Bytes>) -> Outcome<Option<LockStatus>> {
        let was = self.0.client()?.break_lock(name, value.as_ref().map(Bytes::as_ref))?;
        Ok(was.map(LockStatus::from))
    }

    fn resize(&self, name: Bytes, limit: u32) -> Outcome<bool> {
        Ok(self.0.client()?.resize(name, limit)?)
    }

    fn script(
        &self,
        source: Bytes,
        name: Option<Bytes>,
        atomic: bool,
        repeatable: bool,
    ) -> Outcome<Script> {
        let name = name.as_ref().map_or(&b"unnamed"[..], Bytes::as_ref);
        let script = redlatch::Script::new(name, source);
        let script = if atomic { script.atomic() } else { script };
        let script = if repeatable { script.repeatable() } else { script };
        Ok(Script { link: self.0.clone(), script })
    }

    fn kill_script(url: Secret) -> Outcome<bool> {
        Ok(blocking::Client::kill_script(url.0)?)
    }

    fn metrics() -> Outcome<String> {
        Ok(crate::metrics::text()?)
    }

    fn sale(&self, name: Bytes) -> Outcome<Sale> {
        Ok(Sale { link: self.0.clone(), name })
    }

    fn ledger(&self, name: Bytes) -> Outcome<Ledger> {
        Ok(Ledger { link: self.0.clone(), name })
    }
}
