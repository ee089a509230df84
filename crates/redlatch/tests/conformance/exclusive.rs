//! The plain lock and its lease.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use redlatch::{Error, Loss, State};
use tokio::task::JoinSet;

use crate::world::{SECOND, cases, invalid, is_busy, loss};

cases! {
    async fn holders_take_turns_with_rising_fences(w) {
        let (inside, last_fence) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicU64::new(0)));
        let mut tasks = JoinSet::new();
        for client in [&w.a, &w.a, &w.b, &w.client().await] {
            let (client, inside, last_fence) = (client.clone(), inside.clone(), last_fence.clone());
            tasks.spawn(async move {
                for _ in 0..15 {
                    let guard = client.lock("x").acquire().await.unwrap();
                    assert!(!inside.swap(true, SeqCst));
                    assert!(last_fence.swap(guard.fence().get(), SeqCst) < guard.fence().get());
                    tokio::time::sleep(Duration::from_millis(1)).await;
                    inside.store(false, SeqCst);
                    guard.release().await.unwrap();
                }
            });
        }
        tasks.join_all().await;
        w.until_free("x").await;
    }

    async fn a_held_lock_is_busy_until_it_is_released(w) {
        let guard = w.a.lock("x").try_acquire().await.unwrap().unwrap();
        assert!(is_busy(w.a.lock("x")).await && is_busy(w.b.lock("x")).await);
        assert!(!is_busy(w.b.lock("y")).await);
        guard.release().await.unwrap();
        assert!(w.b.lock("x").wait(5 * SECOND).acquire().await.is_ok());
    }

    async fn a_wait_that_runs_out_names_the_holder(w) {
        let _guard = w.a.lock("x").label("nightly\x1b").acquire().await.unwrap();
        let started = Instant::now();
        let error = w.b.lock("x").wait(2 * SECOND).acquire().await.unwrap_err();
        assert!(started.elapsed() >= 2 * SECOND);
        assert!(matches!(error, Error::Busy { .. }), "{error}");
        let message = error.to_string();
        assert!(message.contains(&format!("pid {}", std::process::id())), "{message}");
        assert!(message.ends_with("(nightly\\u{1b})"), "{message}");
    }

    async fn a_name_may_hold_any_bytes(w) {
        let names: [&[u8]; 8] = [
            b"\0\xff\r\n", b"{", b"a{}b{c}", b"}{x}", b"'); redis.call('FLUSHALL') --", b"%s%d",
            b"redlatch:{main}:server", &[b'n'; 1024],
        ];
        for name in names {
            let guard = w.a.lock(name).label(name).shared().acquire().await.unwrap();
            let second = w.b.lock(name).shared().acquire().await.unwrap();
            assert!(is_busy(w.b.lock(name)).await);
            assert_eq!(guard.name(), name);
            assert!(w.a.status(name).await.unwrap().holders.iter().any(|holder| holder.label == name));
            guard.release().await.unwrap();
            second.release().await.unwrap();
            w.b.lock(name).acquire().await.unwrap().release().await.unwrap();
        }
    }

    async fn bad_input_is_refused_and_changes_nothing(w) {
        assert!(invalid(w.a.lock("").acquire().await).contains("empty"));
        assert!(invalid(w.a.lock([b'n'; 1025]).acquire().await).contains("1025 bytes"));
        assert!(invalid(w.a.lock("x").label([b'l'; 1025]).acquire().await).contains("label"));
        for ttl in [Duration::ZERO, Duration::from_micros(999), 366 * 86_400 * SECOND, Duration::MAX] {
            assert!(invalid(w.a.lock("x").ttl(ttl).acquire().await).contains("1 ms and 365 days"));
        }
        assert_eq!(w.a.status("x").await.unwrap().state, State::Free);

        let guard = w.a.lock("x").ttl(365 * 86_400 * SECOND).wait(Duration::MAX).acquire().await.unwrap();
        assert!(invalid(guard.extend(Duration::ZERO).await).contains("1 ms"));
        assert!(w.a.status("x").await.unwrap().remaining.unwrap() > 364 * 86_400 * SECOND);
    }

    async fn a_lease_is_renewed_past_its_ttl(w) {
        let guard = w.a.lock("x").ttl(2 * SECOND).acquire().await.unwrap();
        let waited = w.b.lock("x").wait(5 * SECOND).acquire().await;
        assert!(matches!(waited, Err(Error::Busy { .. })), "{waited:?}");
        guard.release().await.unwrap();
    }

    async fn an_overrun_is_reported_and_leaves_the_successor_alone(w) {
        let first = w.a.lock("x").ttl(SECOND).renew(false).acquire().await.unwrap();
        let second = w.b.lock("x").acquire().await.unwrap();
        assert!(!first.is_valid() && second.fence() > first.fence());
        assert_eq!(loss(first.extend(SECOND).await), Loss::Expired);
        assert_eq!(loss(first.release().await), Loss::Expired);
        assert!(is_busy(w.a.lock("x")).await);
        second.release().await.unwrap();
    }

    async fn extend_lengthens_and_shortens(w) {
        let guard = w.a.lock("x").renew(false).acquire().await.unwrap();
        guard.extend(600 * SECOND).await.unwrap();
        assert!(guard.remaining() > 500 * SECOND);
        guard.extend(2 * SECOND).await.unwrap();
        assert!(guard.remaining() <= 2 * SECOND);
        let _next = w.b.lock("x").acquire().await.unwrap();
        assert!(!guard.is_valid());
    }

    async fn max_hold_ends_a_lease_and_cancels_its_work(w) {
        let hung = w.a.lock("x").ttl(600 * SECOND).max_hold(SECOND).run(|_| std::future::pending::<()>());
        assert_eq!(loss(hung.await), Loss::MaxHold);
        assert!(w.b.lock("x").wait(30 * SECOND).acquire().await.is_ok());
    }

    async fn min_hold_keeps_a_released_lock_taken(w) {
        let started = Instant::now();
        let guard = w.a.lock("x").ttl(600 * SECOND).min_hold(3 * SECOND).acquire().await.unwrap();
        guard.release().await.unwrap();
        let _next = w.b.lock("x").acquire().await.unwrap();
        assert!(started.elapsed() >= 3 * SECOND);
    }

    async fn renewals_do_not_cut_min_hold_short(w) {
        let guard = w.a.lock("x").ttl(2 * SECOND).min_hold(600 * SECOND).acquire().await.unwrap();
        assert!(w.b.lock("x").wait(3 * SECOND).acquire().await.is_err());
        assert!(guard.is_valid());
        assert!(w.a.status("x").await.unwrap().remaining.unwrap() > 500 * SECOND);
    }

    async fn run_gives_the_work_its_lease_and_releases(w) {
        let (fence, lease) = w.a.lock("x").run(async |lease| (lease.fence(), lease)).await.unwrap();
        assert!(!lease.is_valid());
        assert!(w.b.lock("x").wait(5 * SECOND).acquire().await.unwrap().fence() > fence);
    }

    async fn a_client_is_not_busy_against_a_guard_that_it_dropped(w) {
        for _ in 0..30 {
            drop(w.a.lock("x").try_acquire().await.unwrap().expect("its own release comes first"));
        }
    }

    async fn threads_take_turns_through_the_blocking_api(w) {
        let work = move || {
            let client = redlatch::blocking::Client::connect(w.config).unwrap();
            let inside = AtomicBool::new(false);
            let turn = |_: &redlatch::Lease| {
                assert!(!inside.swap(true, SeqCst));
                std::thread::yield_now();
                inside.store(false, SeqCst);
            };
            std::thread::scope(|threads| {
                for _ in 0..4 {
                    threads.spawn(|| (0..10).for_each(|_| client.lock("x").run(turn).unwrap()));
                }
            });

            let reader = client.lock("x").shared().acquire().unwrap();
            assert!(client.lock_all(["y", "x"]).try_acquire().unwrap().is_none());
            reader.upgrade().unwrap();
            reader.downgrade().unwrap();
            reader.extend(60 * SECOND).unwrap();
            let resumed = client.lock("x").resume(reader.detach().unwrap()).unwrap();
            assert!(client.break_lock("x", None).unwrap().is_some());
            assert_eq!(loss(resumed.hold_for(60 * SECOND)), Loss::Removed);
            assert_eq!(client.lock_all(["y", "x"]).run(<[_]>::len).unwrap(), 2);
        };
        tokio::task::spawn_blocking(work).await.unwrap();
    }
}
