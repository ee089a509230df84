//! The clients of this process, one for each URL, kept from one request to the next.

use std::cell::RefCell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use redlatch::blocking::Client;
use redlatch::internal::{is_memory, local_path};
use redlatch::{Config, Error, Result};

use crate::fork::Local;

/// The most clients kept between requests. Each has a thread and its connections.
const KEPT: usize = 16;

type Clients = Vec<(String, Local<Client>)>;

/// The most recently used is last.
static CLIENTS: Mutex<Clients> = Mutex::new(Vec::new());

fn clients() -> MutexGuard<'static, Clients> {
    CLIENTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A PHP object's way to its client. In a forked child it leads to one of the child's own.
pub struct Link {
    url: String,
    client: RefCell<Local<Client>>,
}

impl Link {
    pub fn open(url: String) -> Result<Self> {
        let client = RefCell::new(Local::new(find_or_connect(&url)?));
        Ok(Self { url, client })
    }

    pub fn client(&self) -> Result<Client> {
        if let Some(client) = self.client.borrow().get() {
            return Ok(client.clone());
        }
        let client = find_or_connect(&self.url)?;
        self.client.replace(Local::new(client.clone()));
        Ok(client)
    }
}

fn find_or_connect(url: &str) -> Result<Client> {
    let mut kept = clients();
    let place = kept.iter().rposition(|(known, _)| known == url);
    if let Some(place) = place
        && let Some(client) = kept[place].1.get().cloned()
    {
        kept[place..].rotate_left(1);
        return Ok(client);
    }
    drop(kept);
    let config: Config = url.parse()?;
    check_is_shared(&config, place.is_some())?;
    let client = Client::connect(config)?;
    clients().push((url.into(), Local::new(client.clone())));
    Ok(client)
}

/// Refuses a backend on which processes that mean to exclude each other would not meet.
fn check_is_shared(config: &Config, is_inherited: bool) -> Result<()> {
    let sapi = ext_php_rs::zend::php_sapi_name().unwrap_or_default();
    let has_workers = !matches!(sapi.as_str(), "cli" | "phpdbg");
    let problem = if is_memory(config) && has_workers {
        format!(
            "memory: cannot be used under {sapi}, where each worker would have locks of its own"
        )
    } else if is_memory(config) && is_inherited {
        "memory: cannot be used after a fork, where each process would have locks of its own".into()
    } else if has_workers && local_path(config).is_some_and(|path| path.is_relative()) {
        format!("a relative path cannot be used under {sapi}, where it depends on the script")
    } else {
        return Ok(());
    };
    Err(Error::Invalid(format!("{problem}; use local:/ABSOLUTE/PATH or a server")))
}

pub fn count() -> usize {
    clients().iter().filter(|(_, client)| client.get().is_some()).count()
}

/// Closes the clients that have gone unused the longest.
pub fn trim() {
    keep(KEPT);
}

/// Closes every client, which finishes its releases.
pub fn close() {
    keep(0);
}

fn keep(count: usize) {
    let mut kept = clients();
    let excess = kept.len().saturating_sub(count);
    let closing: Clients = kept.drain(..excess).collect();
    // Closing may wait for a server, and other threads need not wait with it.
    drop(kept);
    drop(closing);
}
