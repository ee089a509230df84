//! Runs cases against one backend.

use std::pin::Pin;
use std::sync::Mutex;
use std::time::Duration;

use redlatch::{Client, Config, Error, Guard, Lock, Loss, State};
use tokio::task::JoinHandle;

pub const SECOND: Duration = Duration::from_secs(1);

pub type Case = (&'static str, fn(World) -> Pin<Box<dyn Future<Output = ()> + Send>>);

/// Declares cases, and lists them in `CASES`.
macro_rules! cases {
    ($(async fn $name:ident($world:ident) $body:block)*) => {
        $(async fn $name($world: $crate::world::World) $body)*
        pub const CASES: &[$crate::world::Case] = &[$((stringify!($name), |w| Box::pin($name(w)))),*];
    };
}
pub(crate) use cases;

/// One case's share of a backend, with two clients on it.
pub struct World {
    pub config: Config,
    pub a: Client,
    pub b: Client,
    pub is_redlock: bool,
    is_memory: bool,
}

impl World {
    async fn new(url: &str, name: &str) -> Self {
        // The prefix has glob characters, which must stay text.
        let config = url.parse::<Config>().unwrap().grace(SECOND).timeout(10 * SECOND);
        let config = config.prefix(format!("[{name}]*:"));
        let a = Client::connect(config.clone()).await.unwrap();
        a.ready().await.unwrap();
        let mut world = Self {
            config,
            b: a.clone(),
            a,
            is_redlock: url.starts_with("redlock"),
            is_memory: url == "memory:",
        };
        world.b = world.client().await;
        world
    }

    /// Another client, or a clone on `memory:`, where each client has a store of its own.
    pub async fn client(&self) -> Client {
        if self.is_memory {
            self.a.clone()
        } else {
            Client::connect(self.config.clone()).await.unwrap()
        }
    }

    /// Starts `lock` waiting for `name`, and returns once it is in the queue.
    pub async fn enqueue(&self, name: &str, lock: Lock) -> JoinHandle<Guard> {
        let before = self.a.status(name).await.unwrap().waiters;
        let waiter = tokio::spawn(async { lock.acquire().await.unwrap() });
        self.until_waiters(name, before + 1).await;
        waiter
    }

    pub async fn until_waiters(&self, name: &str, count: u64) {
        while self.a.status(name).await.unwrap().waiters != count {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub async fn until_free(&self, name: &str) {
        while self.a.status(name).await.unwrap().state != State::Free {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

pub async fn is_busy(lock: Lock) -> bool {
    lock.try_acquire().await.unwrap().is_none()
}

#[track_caller]
pub fn loss<T: std::fmt::Debug>(result: Result<T, Error>) -> Loss {
    match result {
        Err(Error::Lost { reason, .. }) => reason,
        other => panic!("expected a loss, got {other:?}"),
    }
}

#[track_caller]
pub fn invalid<T: std::fmt::Debug>(result: Result<T, Error>) -> String {
    match result {
        Err(Error::Invalid(message)) => message,
        other => panic!("expected invalid input, got {other:?}"),
    }
}

/// Each case has a runtime of its own, so that a heavy or failing one does not stall the others.
pub fn check(url: &str, cases: &[Case]) {
    let (waiting, failed) = (Mutex::new(cases.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next().copied();
    let run = || {
        while let Some((name, case)) = next() {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let url = url.to_owned();
            let task = runtime.spawn(async move { case(World::new(&url, name).await).await });
            let problem =
                match runtime.block_on(async { tokio::time::timeout(60 * SECOND, task).await }) {
                    Ok(Ok(())) => continue,
                    Ok(Err(panic)) => panic.to_string(),
                    Err(_) => "did not finish".into(),
                };
            failed.lock().unwrap().push(format!("{name}: {problem}"));
        }
    };
    std::thread::scope(|threads| (0..6).for_each(|_| drop(threads.spawn(run))));
    assert_eq!(failed.into_inner().unwrap(), [""; 0]);
}
