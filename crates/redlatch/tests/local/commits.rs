//! How many transactions a call takes, as the growth of the log shows.

use redlatch::blocking::Client;

use crate::stage::Stage;

#[test]
fn a_set_is_taken_in_one_commit_and_released_in_one() {
    let stage = Stage::new();
    let client = Client::connect(stage.config()).unwrap();
    let log = || stage.file.with_extension("db-wal").metadata().unwrap().len();
    let lone = || client.lock("lone").acquire().unwrap().release().unwrap();
    let growth = |work: &dyn Fn()| {
        // It leaves the client expecting no batch.
        lone();
        let before = log();
        work();
        log() - before
    };
    let set = || client.lock_all(["a", "b", "c", "d", "e"]).acquire().unwrap();
    let (of_one, of_set) = (growth(&lone), growth(&|| set().release().unwrap()));
    // There is room for one more commit, which moves the clock's horizon.
    assert!(of_set < 2 * of_one, "{of_set} bytes, and {of_one} for one lock");
}
