//! Futures and guards that are dropped.

use std::pin::Pin;
use std::task::Poll;

use redlatch::Client;
use redlatch_testkit::{Match, eventually};

use crate::stage::{SECOND, Stage, config, runtime};

/// Polls `future` at most `polls` times, as it is woken, and drops it.
async fn cancel_after<T>(polls: usize, future: impl Future<Output = T>) -> Option<T> {
    let (mut future, mut left): (Pin<Box<_>>, _) = (Box::pin(future), polls);
    std::future::poll_fn(|context| match left.checked_sub(1) {
        None => Poll::Ready(None),
        Some(fewer) => {
            left = fewer;
            future.as_mut().poll(context).map(Some)
        }
    })
    .await
}

#[test]
fn an_acquire_dropped_at_any_await_point_passes_the_lock_on() {
    let stage = Stage::new();
    let finished_at = runtime().block_on(async {
        for polls in 1.. {
            let client = Client::connect(config(&stage.server.url())).await.unwrap();
            let holder = client.lock("x").ttl(600 * SECOND).acquire().await.unwrap();
            let mut waiter =
                tokio::spawn(cancel_after(polls, client.lock("x").ttl(600 * SECOND).acquire()));
            while !waiter.is_finished() && client.status("x").await.unwrap().waiters == 0 {}
            holder.release().await.unwrap();
            let finished = (&mut waiter).await.unwrap().is_some();
            client.lock("x").wait(30 * SECOND).run(async |_| ()).await.unwrap();
            if finished {
                return polls;
            }
        }
        unreachable!()
    });
    assert!(finished_at > 3, "it asks, joins, is woken and claims");
    eventually("nothing is left", || stage.keys().is_empty());
}

#[test]
fn a_cancelled_acquire_is_undone_after_its_request_lands() {
    let stage = Stage::new();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let client = runtime.block_on(Client::connect(config(&stage.proxy.url()))).unwrap();
    let request = stage.proxy.hold_request(Match::script("lock/acquire"));
    let acquire = runtime.spawn(client.lock("x").ttl(600 * SECOND).acquire());
    request.wait();
    acquire.abort();
    assert!(runtime.block_on(acquire).is_err());
    request.land();
    eventually("the grant is given back", || stage.value().is_none());
}

#[test]
fn a_cancelled_release_is_finished() {
    let stage = Stage::new();
    runtime().block_on(async {
        let client = Client::connect(config(&stage.proxy.url())).await.unwrap();
        let guard = client.lock("x").ttl(600 * SECOND).acquire().await.unwrap();
        tokio::select! {
            biased;
            _ = guard.release() => panic!("a release takes a round trip"),
            () = std::future::ready(()) => {}
        }
        // The executor is blocked from here on, so this is the keeper's doing.
        eventually("the lock is released", || stage.value().is_none());
    });
}

#[test]
fn dropping_the_last_handle_sends_the_release() {
    let stage = Stage::new();
    runtime().block_on(async {
        let client = Client::connect(config(&stage.server.url())).await.unwrap();
        let guard = client.lock("x").acquire().await.unwrap();
        drop(client);
        drop(guard);
        assert_eq!(stage.value(), None);
    });
}

#[test]
fn ending_the_runtime_sends_the_release_of_a_client_that_lives_on() {
    let stage = Stage::new();
    let client = runtime().block_on(async {
        let client = Client::connect(config(&stage.server.url())).await.unwrap();
        drop(client.lock("x").acquire().await.unwrap());
        client
    });
    assert_eq!(stage.value(), None);
    assert!(runtime().block_on(client.lock("x").try_acquire()).unwrap().is_some());
}

#[test]
fn a_panic_in_the_work_releases_the_lock() {
    let stage = Stage::new();
    let lock = stage.client.lock("x");
    assert!(std::thread::spawn(|| lock.run(|_| panic!("on purpose"))).join().is_err());
    assert_eq!(stage.value(), None);
}

#[test]
fn a_runtime_with_many_waiters_ends_although_the_server_is_down() {
    let stage = Stage::new();
    let _holder = stage.direct.lock("x").acquire().unwrap();
    let runtime = runtime();
    let _client = runtime.block_on(async {
        let client = Client::connect(config(&stage.proxy.url())).await.unwrap();
        (0..100).for_each(|_| drop(tokio::spawn(client.lock("x").acquire())));
        while client.status("x").await.unwrap().waiters < 100 {}
        client
    });
    stage.proxy.refuse();
    let ending = std::thread::spawn(|| drop(runtime));
    eventually("it has waited once, not once for each", || ending.is_finished());
}
