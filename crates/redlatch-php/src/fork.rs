//! Keeps a forked child away from its parent's state.
//!
//! The child shares the parent's sockets and has none of its threads, so using an inherited client
//! would garble both processes' calls, and dropping an inherited guard would free the parent's lock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many forks lie between the first process and this one. A pid could be reused.
static DEPTH: AtomicU64 = AtomicU64::new(0);

#[allow(unsafe_code)]
pub fn watch() {
    extern "C" fn in_child() {
        DEPTH.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler only adds to an atomic, and this library is never unloaded.
    unsafe { nix::libc::pthread_atfork(None, None, Some(in_child)) };
}

/// A value that only the process that made it can reach or drop. A child leaks its copy.
pub struct Local<T> {
    value: Option<T>,
    depth: u64,
}

impl<T> Local<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), depth: DEPTH.load(Relaxed) }
    }

    fn is_inherited(&self) -> bool {
        self.depth != DEPTH.load(Relaxed)
    }

    pub fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| !self.is_inherited())
    }

    pub fn into_inner(mut self) -> Option<T> {
        if self.is_inherited() { None } else { self.value.take() }
    }
}

impl<T> Drop for Local<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}
