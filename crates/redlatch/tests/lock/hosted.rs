//! What a host such as PHP needs: waits that it can interrupt, and leases found by label.

use std::time::Duration;

use redlatch::blocking::Guard;
use redlatch::internal::{Pending, begin_acquire, resume_labelled};
use redlatch::{Error, Loss};
use redlatch_testkit::{PATIENCE, eventually};

use crate::stage::{SECOND, Stage, loss};

fn queued(stage: &Stage) -> Pending<Guard> {
    let mut pending = Some(begin_acquire(stage.client.lock("x")));
    eventually("the waiter is queued", || {
        pending = pending.take().unwrap().step(Duration::from_millis(5)).continue_value();
        stage.waiters() == 1
    });
    pending.unwrap()
}

#[test]
fn an_interrupted_waiter_keeps_its_place_and_may_use_its_client() {
    let stage = Stage::new();
    let holder = stage.direct.lock("x").acquire().unwrap();
    let first = queued(&stage);
    let second = stage.enqueue(stage.direct.lock("x"));
    stage.client.lock("y").run(|_| ()).unwrap();

    holder.release().unwrap();
    let first = first.step(PATIENCE).break_value().unwrap().unwrap();
    let fence = first.fence();
    first.release().unwrap();
    assert!(second.join().unwrap().fence() > fence);
}

#[test]
fn an_abandoned_wait_leaves_nothing_behind() {
    let stage = Stage::new();
    let holder = stage.direct.lock("x").acquire().unwrap();
    drop(queued(&stage));
    holder.release().unwrap();
    eventually("no key is left", || stage.keys().is_empty());
}

#[test]
fn only_its_own_label_resumes_an_exclusive_lease() {
    let stage = Stage::new();
    let resume = |name: &str, label: &str| {
        resume_labelled(&stage.client, name.as_bytes(), label.as_bytes(), |lock| lock)
    };
    let take = |name| stage.direct.lock(name).label("job 7").ttl(600 * SECOND);
    let token = take("x").acquire().unwrap().detach().unwrap();
    let _reader = take("y").shared().acquire().unwrap();

    assert_eq!(loss(resume("x", "job 8")), Loss::Removed);
    assert_eq!(loss(resume("y", "job 7")), Loss::Removed);
    assert!(matches!(resume("x", ""), Err(Error::Invalid(_))));
    let resumed = resume("x", "job 7").unwrap();
    assert_eq!(resumed.token(), token);
    resumed.release().unwrap();
    assert_eq!(loss(resume("x", "job 7")), Loss::Removed);
}
