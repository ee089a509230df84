//! The lock's promises between processes that share a file.

use redlatch::blocking::Client;
use redlatch::sale::Order;
use redlatch::{Error, State};
use redlatch_testkit::eventually;

use crate::stage::{Caught, SECOND, Stage};

#[test]
fn processes_that_start_together_on_a_new_file_exclude_each_other() {
    let stage = Stage::new();
    let mut processes = [(); 4].map(|()| stage.process());
    processes.iter_mut().for_each(|process| process.tell("count 100"));
    processes.iter_mut().for_each(|process| assert_eq!(process.answer(), "done"));
    assert_eq!(std::fs::read_to_string(stage.file.with_extension("count")).unwrap(), "400");
}

#[test]
fn the_lock_is_handed_to_waiting_processes_in_order_with_rising_fences() {
    let stage = Stage::new();
    let client = stage.client();
    let holder = client.lock("x").acquire().unwrap();
    let mut waiters = [(); 3].map(|()| stage.waiter(&client));
    let mut last = holder.fence().get();
    holder.release().unwrap();
    for waiter in &mut waiters {
        assert!(client.lock("x").try_acquire().unwrap().is_none(), "it is never free in between");
        let fence = waiter.fence();
        assert!(std::mem::replace(&mut last, fence) < fence);
        assert_eq!(waiter.ask("release"), "done");
    }
    assert_eq!(client.status("x").unwrap().state, State::Free);
}

#[test]
fn a_killed_waiter_is_skipped_by_the_release_itself_and_its_pipe_is_removed() {
    let stage = Stage::new();
    let client = stage.client();
    let holder = client.lock("x").acquire().unwrap();
    let pipes = || std::fs::read_dir(stage.dir.path().join("locks.db-wake")).unwrap().count();
    eventually("the keeper listens", || {
        stage.dir.path().join("locks.db-wake").exists() && pipes() == 1
    });
    drop(stage.waiter(&client));
    assert_eq!(pipes(), 2);
    holder.release().unwrap();
    assert_eq!(client.status("x").unwrap().state, State::Free);
    assert_eq!(pipes(), 1);
}

#[test]
fn a_waiter_takes_over_from_a_killed_holder() {
    let stage = Stage::new();
    let (client, mut holder) = (stage.client(), stage.process());
    holder.tell("acquire 3");
    let first = holder.fence();
    let mut waiter = stage.waiter(&client);
    drop(holder);
    assert!(waiter.fence() > first);
}

#[test]
fn processes_that_never_rest_do_not_starve_another() {
    let stage = Stage::new();
    let mut spinners = [(); 2].map(|()| stage.process());
    for spinner in &mut spinners {
        assert_eq!(spinner.ask("count 1"), "done");
        spinner.tell("spin");
    }
    assert_eq!(stage.process().ask("count 100"), "done");
}

#[test]
fn a_process_frozen_inside_a_call_gives_others_an_error_and_killing_it_frees_the_file() {
    let stage = Stage::new();
    let mut frozen = stage.process();
    assert_eq!(frozen.ask("count 1"), "done");
    frozen.tell("spin");
    frozen.freeze(&stage, Caught::InACall);

    let hasty = Client::connect(stage.config().timeout(SECOND / 2)).unwrap();
    let error = hasty.lock("x").acquire().unwrap_err();
    assert!(matches!(error, Error::Unavailable { .. }), "{error}");
    let error = hasty.sale("shoes").reserve(Order::new("ann")).unwrap_err();
    assert!(matches!(error, Error::Unavailable { .. }), "{error}");
    drop(frozen);
    stage.client().lock("x").acquire().unwrap().release().unwrap();
}
