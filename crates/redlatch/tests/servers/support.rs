//! Steps and scenarios that several kinds of deployment share.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use redlatch::blocking::{Client, Guard};
use redlatch::{Cause, Error};
use redlatch_testkit::{PATIENCE, Server, eventually};

pub const GRACE: Duration = Duration::from_millis(1500);
/// [`GRACE`] as a setting.
pub const WITH_GRACE: &str = "grace=1500ms";
/// The checks stay on, but a test that does not need the grace period hardly waits for it.
pub const BRIEF_GRACE: &str = "grace=100ms";
/// A TTL that no test outlives.
pub const LONG: Duration = Duration::from_secs(120);

/// A client whose server's first grace period is over.
#[track_caller]
pub fn ready(url: &str, settings: &str) -> Client {
    let client = Client::connect(format!("{url}?{settings}")).expect("the client connects");
    client.ready().expect("the server becomes ready");
    client
}

#[track_caller]
pub fn connect_error(url: impl AsRef<str>) -> Error {
    Client::connect(url.as_ref()).expect_err("the client is turned away")
}

#[track_caller]
pub fn take(client: &Client, name: impl AsRef<[u8]>) -> Guard {
    client.lock(name).ttl(LONG).wait(PATIENCE).acquire().expect("the lock is granted")
}

#[track_caller]
pub fn is_busy(client: &Client, name: impl AsRef<[u8]>) -> bool {
    client.lock(name).try_acquire().expect("the server answers").is_none()
}

/// Why the server grants nothing, if it is in a grace period.
#[track_caller]
pub fn recovering(client: &Client, name: &str) -> Option<Cause> {
    match client.lock(name).try_acquire() {
        Err(Error::Recovering { cause, .. }) => Some(cause),
        Err(other) => panic!("{other}"),
        Ok(_) => None,
    }
}

#[track_caller]
pub fn assert_refused(error: &Error, words: &str) {
    assert!(matches!(error, Error::Refused { .. }), "{error:?}");
    assert!(error.to_string().contains(words), "{error}");
}

#[track_caller]
pub fn assert_unavailable(client: &Client, name: &str, words: &str) {
    let error = client.lock(name).try_acquire().expect_err("nothing is granted");
    assert!(matches!(error, Error::Unavailable { .. }), "{error:?}");
    assert!(error.to_string().contains(words), "{error}");
}

pub fn exists(server: &Server, key: &str) -> bool {
    server.try_query(&["EXISTS", key]).unwrap_or(false)
}

/// How often the server has run `command`.
pub fn calls(server: &Server, command: &str) -> u64 {
    let stats: String = server.query(&["INFO", "commandstats"]);
    let rest = stats.split_once(&format!("cmdstat_{command}:calls=")).map_or("0", |it| it.1);
    rest.split(',').next().unwrap().parse().unwrap()
}

/// Evicts every key that the policy allows.
pub fn evict(server: &Server, policy: &str) {
    server.query::<()>(&["SET", "cached", "x", "EX", "100"]);
    server.query::<()>(&["CONFIG", "SET", "maxmemory-policy", policy]);
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    eventually("keys are evicted", || !exists(server, "cached"));
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
}

/// Leases of every mode, whose names share a slot.
pub struct Leases(Vec<Guard>);

impl Leases {
    pub const SLOT: &str = "{job}";

    pub fn take(client: &Client) -> Self {
        let lock = |name| client.lock(name).ttl(LONG).wait(PATIENCE);
        let requests = [
            lock("{job}x"),
            lock("{job}r").shared(),
            lock("{job}r").shared(),
            lock("{job}s").permits(1, 3),
            lock("{job}s").permits(2, 3),
        ];
        Self(requests.map(|request| request.acquire().expect("a grant")).into())
    }

    /// Checks that they still keep `rival` out once the grace period is over, and hands over.
    #[track_caller]
    pub fn outlast(self, rival: &Client) {
        rival.ready().expect("the grace period ends");
        assert!(is_busy(rival, "{job}x") && is_busy(rival, "{job}r"));
        assert!(rival.lock("{job}s").permits(1, 3).try_acquire().unwrap().is_none());
        assert_eq!(rival.status("{job}r").unwrap().holders.len(), 2);
        let fence = self.0[0].fence();
        assert_eq!(rival.status("{job}x").unwrap().holders[0].fence, fence);
        self.0.into_iter().for_each(|guard| guard.release().expect("the lease was never lost"));
        assert!(take(rival, "{job}x").fence() > fence);
    }
}

/// Hands `name` from one client to a waiter on another.
#[track_caller]
pub fn hand_over(holder: &Client, waiter: &Client, name: &[u8]) {
    let guard = take(holder, name);
    let fence = guard.fence();
    thread::scope(|scope| {
        let next = scope.spawn(|| take(waiter, name));
        eventually("the waiter has joined", || holder.status(name).unwrap().waiters == 1);
        guard.release().unwrap();
        let next = next.join().unwrap();
        assert!(next.fence() > fence);
        next.release().unwrap();
    });
}

/// Uses every kind of lock and every call on `name`.
#[track_caller]
pub fn use_everything(one: &Client, other: &Client, name: &[u8]) {
    hand_over(one, other, name);

    let guard = take(one, name);
    guard.extend(LONG * 2).unwrap();
    guard.downgrade().unwrap();
    let reader = other.lock(name).shared().try_acquire().unwrap().expect("readers share");
    reader.release().unwrap();
    guard.upgrade().unwrap();
    assert!(other.list("*").unwrap().iter().any(|status| status.name == name));
    let token = guard.detach().unwrap();
    assert!(other.holds(name, token).unwrap());
    let guard = other.lock(name).resume(token).unwrap();
    assert!(one.break_lock(name, None).unwrap().is_some());
    assert!(matches!(guard.release(), Err(Error::Lost { .. })));

    let permit = |client: &Client| client.lock(name).permits(1, 2).try_acquire().unwrap();
    let permits = [permit(one).expect("a permit"), permit(other).expect("a permit")];
    assert!(permit(one).is_none());
    assert!(one.resize(name, 3).unwrap());
    permits.into_iter().for_each(|permit| permit.release().unwrap());

    one.lock_all([name, b"another"]).wait(PATIENCE).acquire().unwrap().release().unwrap();
}

/// Runs `disturb` while threads take turns on `name`. They must exclude each other, see rising
/// fences, meet no error, and go on afterwards.
pub fn under_load(url: &str, settings: &str, name: &str, disturb: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let [fence, grants, holders] = [0; 3].map(AtomicU64::new);
    let stop = AtomicBool::new(false);
    let take_turns = || {
        let client = ready(url, settings);
        while !stop.load(SeqCst) {
            // A failover can lose a release, and the lock then stays for its TTL.
            let guard = client.lock(name).ttl(GRACE * 3).wait(PATIENCE).acquire().expect("a grant");
            assert_eq!(holders.fetch_add(1, SeqCst), 0, "two holders");
            assert!(fence.swap(guard.fence().get(), SeqCst) < guard.fence().get());
            thread::sleep(Duration::from_millis(2));
            holders.fetch_sub(1, SeqCst);
            guard.release().expect("the lease was never lost");
            grants.fetch_add(1, SeqCst);
        }
    };
    let progress = || {
        let before = grants.load(SeqCst);
        eventually("locks are granted", || grants.load(SeqCst) > before + 20);
    };
    thread::scope(|scope| {
        let _stop = Stop(&stop);
        (0..3).for_each(|_| drop(scope.spawn(take_turns)));
        progress();
        disturb();
        progress();
    });
}
