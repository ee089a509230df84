//! The sites of this process, and what becomes of them in a fork.
//!
//! A POSIX lock belongs to a process and ends when any of its descriptors of the file is closed, so
//! a process has one site for a file however many clients use it. SQLite keeps its own record of
//! those locks, which would be false in a forked child, so files are closed before a fork and
//! reopened by their next call.

use std::cell::RefCell;
use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::fault::Result;
use super::file;
use super::site::Site;

// These are the standard library's locks because they can be released in a forked child.
static FILES: Mutex<Vec<Arc<Site>>> = Mutex::new(Vec::new());
static IN_SQLITE: RwLock<()> = RwLock::new(());

static CLOSES_FILES: AtomicBool = AtomicBool::new(true);

type Sites = MutexGuard<'static, Vec<Arc<Site>>>;

thread_local! {
    static FORKING: RefCell<Option<(Sites, RwLockWriteGuard<'static, ()>)>> =
        const { RefCell::new(None) };
}

/// Makes a fork wait until the guard is dropped.
pub(super) fn delay_forks() -> RwLockReadGuard<'static, ()> {
    IN_SQLITE.read().unwrap_or_else(PoisonError::into_inner)
}

/// For a process whose children never use what they inherit.
#[cfg(feature = "internal")]
pub(crate) fn keep_files_across_forks() {
    CLOSES_FILES.store(false, Relaxed);
}

fn files() -> Sites {
    FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before_fork() {
    let (files, idle) = (files(), IN_SQLITE.write().unwrap_or_else(PoisonError::into_inner));
    files.iter().filter(|_| CLOSES_FILES.load(Relaxed)).for_each(|site| site.close());
    FORKING.set(Some((files, idle)));
}

extern "C" fn in_parent() {
    FORKING.take();
}

extern "C" fn in_child() {
    if let Some((mut files, _idle)) = FORKING.take() {
        std::mem::forget(std::mem::take(&mut *files));
    }
}

#[allow(unsafe_code)]
fn watch_forks() {
    static WATCHING: Once = Once::new();
    // SAFETY: the handlers take no arguments and live as long as this library. The child's only
    // releases two locks that the forking thread holds.
    WATCHING.call_once(|| unsafe {
        nix::libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
    });
}

/// Keeps a site open.
#[derive(Clone)]
pub(super) struct Handle(Option<Arc<Site>>);

impl Handle {
    pub fn memory() -> Self {
        watch_forks();
        Self(Some(Arc::new(Site::new(None))))
    }

    pub fn file(path: &Path) -> Result<Self> {
        watch_forks();
        let mut files = files();
        let path = file::resolve(path)?;
        let known = files.iter().find(|site| site.path() == Some(&path)).cloned();
        Ok(Self(known.or_else(|| {
            files.push(Arc::new(Site::new(Some(path))));
            files.last().cloned()
        })))
    }
}

impl Deref for Handle {
    type Target = Site;

    fn deref(&self) -> &Site {
        self.0.as_ref().expect("only drop takes the site")
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.is_inherited() {
            return std::mem::forget(self.0.take());
        }
        // Under the lock, so that the file is closed before anyone can open it again.
        let mut files = files();
        self.0 = None;
        files.retain(|site| Arc::strong_count(site) > 1);
    }
}
