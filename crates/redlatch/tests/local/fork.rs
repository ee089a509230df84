//! A process that forks with the file open.

use std::path::Path;

use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};
use redlatch::Config;
use redlatch::blocking::Client;

use crate::stage::{SECOND, Stage};

/// Runs in a process of its own, so that the child inherits nothing of other tests.
#[allow(unsafe_code)]
pub fn fork_while_holding(file: &Path, client: Client) {
    // SAFETY: the child uses only the allocator and this library, which both prepare for a fork,
    // and ends without unwinding into what it inherited.
    match unsafe { fork() }.unwrap() {
        ForkResult::Parent { child } => {
            // Both sides write at once.
            (0..50).for_each(|_| client.lock("y").run(|_| ()).unwrap());
            assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
        }
        ForkResult::Child => {
            let works = std::panic::catch_unwind(|| {
                let open = std::fs::read_dir("/dev/fd").unwrap().flatten();
                let mut open = open.filter_map(|descriptor| descriptor.path().read_link().ok());
                assert!(open.all(|path| path != file), "SQLite's handle was inherited");
                let own = Client::connect(Config::local(file).timeout(30 * SECOND)).unwrap();
                assert!(own.lock("x").try_acquire().unwrap().is_none());
                (0..50).for_each(|_| own.lock("y").run(|_| ()).unwrap());
            });
            // SAFETY: `_exit` runs no destructor.
            unsafe { nix::libc::_exit(works.is_err().into()) }
        }
    }
}

#[test]
fn a_forked_child_opens_the_file_afresh_and_leaves_its_parents_lock_alone() {
    let stage = Stage::new();
    let mut parent = stage.process();
    parent.tell("acquire 10");
    parent.fence();
    for _ in 0..3 {
        assert_eq!(parent.ask("fork"), "done");
    }
    assert!(stage.client().lock("x").try_acquire().unwrap().is_none());
    assert_eq!(parent.ask("release"), "done");
}
