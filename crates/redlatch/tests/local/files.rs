//! Files that are foreign, newer, damaged, full, deleted or replaced.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use redlatch::blocking::Client;
use redlatch::{Config, Error};
use redlatch_testkit::eventually;
use rusqlite::Connection;

use crate::stage::{SECOND, Stage};

fn listing(stage: &Stage) -> Vec<PathBuf> {
    fs::read_dir(stage.dir.path()).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// A store that has been used, with all of it in the one file.
fn used_store() -> Stage {
    let stage = Stage::new();
    assert_eq!(stage.process().ask("fill 20"), "done");
    Connection::open(&stage.file).unwrap().execute_batch("PRAGMA wal_checkpoint").unwrap();
    stage
}

#[track_caller]
fn assert_refused_and_left(stage: &Stage, words: &str) {
    let before = fs::read(&stage.file).unwrap();
    let used = Client::connect(stage.config()).and_then(|client| client.lock("x").run(|_| ()));
    let error = used.unwrap_err();
    assert!(matches!(error, Error::Refused { .. }) && error.to_string().contains(words), "{error}");
    assert!(error.to_string().contains("locks.db"));
    assert!(fs::read(&stage.file).unwrap() == before);
}

#[test]
fn a_file_that_is_not_ours_is_refused_and_nothing_is_put_beside_it() {
    let stage = Stage::new();
    Connection::open(&stage.file).unwrap().execute_batch("CREATE TABLE theirs (x)").unwrap();
    assert_refused_and_left(&stage, "another program's SQLite database");
    fs::write(&stage.file, "notes\n").unwrap();
    assert_refused_and_left(&stage, "not a Redlatch store");
    assert_eq!(listing(&stage), std::slice::from_ref(&stage.file));
}

#[test]
fn a_newer_format_is_refused() {
    let stage = used_store();
    Connection::open(&stage.file).unwrap().execute_batch("PRAGMA user_version = 2").unwrap();
    assert_refused_and_left(&stage, "format 2, from a newer Redlatch");
}

#[test]
fn a_damaged_file_is_refused() {
    let harms: [fn(&mut Vec<u8>); 3] =
        [|file| file.truncate(40), |file| file.truncate(3000), |file| file[1024..].fill(0xAB)];
    for harm in harms {
        let stage = used_store();
        let mut bytes = fs::read(&stage.file).unwrap();
        harm(&mut bytes);
        fs::write(&stage.file, bytes).unwrap();
        assert_refused_and_left(&stage, "damaged");
    }
}

#[test]
fn a_directory_or_a_missing_one_is_named_as_the_cause() {
    let stage = Stage::new();
    let error = |path| Client::connect(Config::local(path)).unwrap_err().to_string();
    assert!(error(stage.dir.path().into()).contains("not a regular file"));
    assert!(error(stage.dir.path().join("no/locks.db")).contains("directory does not exist"));
}

#[test]
fn a_full_disk_is_an_error_that_loses_nothing() {
    let stage = Stage::new();
    let mut cramped = stage.process_after("trap '' XFSZ; ulimit -f 400");
    let answer = cramped.ask("fill 1000");
    assert!(answer.contains("the disk is full"), "{answer}");
    drop(cramped);
    let client = stage.client();
    assert!(client.lock(format!("{:0500}", 0)).try_acquire().unwrap().is_none());
    client.lock("x").acquire().unwrap().release().unwrap();
}

#[test]
fn every_file_is_for_its_user_alone_whatever_the_umask() {
    let stage = Stage::new();
    let mut process = stage.process_after("umask 0");
    process.ask("acquire 10");
    eventually("its keeper listens", || listing(&stage).len() == 5);
    for path in listing(&stage) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn two_names_for_one_file_are_one_store() {
    let (stage, elsewhere) = (Stage::new(), Stage::new());
    std::os::unix::fs::symlink(&stage.file, &elsewhere.file).unwrap();
    let mut holder = elsewhere.process();
    holder.ask("acquire 10");
    assert!(stage.client().lock("x").try_acquire().unwrap().is_none());
}

#[test]
fn the_files_do_not_grow_with_the_names_ever_used() {
    let stage = Stage::new();
    let client = stage.client();
    for name in 0..1500 {
        // Left to expire, as by a holder that was killed.
        let lock = client.lock(format!("{name:0900}")).ttl(SECOND / 50).renew(false);
        let _ = lock.acquire().and_then(|guard| guard.detach());
    }
    let size =
        |suffix| stage.dir.path().join(format!("locks.db{suffix}")).metadata().unwrap().len();
    assert!(size("") < 1500 * 900 / 2, "{}", size(""));
    assert!(size("-wal") < 4 << 20, "{}", size("-wal"));
}

#[test]
fn fences_still_rise_after_an_unused_file_is_deleted() {
    let stage = Stage::new();
    let fence = || stage.process().ask("acquire 10").parse::<u64>().unwrap();
    let first = fence();
    fs::remove_file(&stage.file).unwrap();
    assert!(fence() > first);
}

#[test]
#[cfg(target_os = "linux")]
fn deleting_a_file_in_use_gives_no_second_holder_and_the_first_keeps_its_lease() {
    let deletions: [fn(&Stage); 3] = [
        |stage| fs::remove_file(&stage.file).unwrap(),
        |stage| fs::remove_file(stage.dir.path().join("locks.db-wal")).unwrap(),
        |stage| fs::remove_dir_all(stage.dir.path()).and(fs::create_dir(stage.dir.path())).unwrap(),
    ];
    for delete in deletions {
        let stage = Stage::new();
        let mut holder = stage.process();
        holder.ask("acquire 6");
        // So that it is the newcomer that finds the file gone.
        holder.freeze(&stage, crate::stage::Caught::BetweenCalls);
        delete(&stage);
        let client = stage.client();
        let error = client.lock("x").try_acquire().unwrap_err();
        assert!(matches!(error, Error::Recovering { .. }), "{error}");
        holder.thaw();
        eventually("the holder is back", || client.status("x").unwrap().holder_count == 1);
        assert_eq!(holder.ask("check"), "done");
    }
}

#[test]
fn a_file_put_in_place_of_another_is_not_mixed_with_the_old_log() {
    let (stage, backup) = (Stage::new(), used_store());
    stage.process().ask("acquire 10");
    fs::rename(&backup.file, &stage.file).unwrap();
    assert_refused_and_left(&stage, "the -wal file beside it belongs to the old one");
    fs::remove_file(stage.dir.path().join("locks.db-wal")).unwrap();
    assert_eq!(stage.client().list("*").unwrap().len(), 20);
}
