//! Counted permits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use redlatch::{Loss, Mode, State};
use tokio::task::JoinSet;

use crate::world::{SECOND, cases, invalid, is_busy, loss};

cases! {
    async fn no_more_permits_are_out_than_exist(w) {
        let out = Arc::new(AtomicU32::new(0));
        let mut tasks = JoinSet::new();
        for n in 0..8 {
            let (client, out, count) = ([&w.a, &w.b][n % 2].clone(), out.clone(), 1 + n as u32 % 3);
            tasks.spawn(async move {
                for _ in 0..10 {
                    let work = async |_| {
                        assert!(out.fetch_add(count, SeqCst) + count <= 4);
                        tokio::time::sleep(Duration::from_millis(1)).await;
                        out.fetch_sub(count, SeqCst);
                    };
                    client.lock("x").permits(count, 4).run(work).await.unwrap();
                }
            });
        }
        tasks.join_all().await;
        w.until_free("x").await;
    }

    async fn a_large_request_is_not_starved_by_small_ones(w) {
        let small = w.a.lock("x").permits(1, 3).acquire().await.unwrap();
        let large = w.enqueue("x", w.b.lock("x").permits(3, 3)).await;
        assert!(is_busy(w.a.lock("x").permits(1, 3)).await);
        small.release().await.unwrap();
        assert_eq!(large.await.unwrap().mode(), Mode::Permits { count: 3, limit: 3 });
    }

    async fn a_permit_released_twice_leaves_the_limit_as_it_was(w) {
        let _kept = w.a.lock("x").permits(1, 2).acquire().await.unwrap();
        let permit = w.a.lock("x").permits(1, 2).acquire().await.unwrap();
        let copy = w.b.lock("x").resume(permit.token()).await.unwrap();
        permit.release().await.unwrap();
        assert_eq!(loss(copy.release().await), Loss::Removed);
        let _again = w.a.lock("x").permits(1, 2).try_acquire().await.unwrap().unwrap();
        assert!(is_busy(w.b.lock("x").permits(1, 2)).await);
    }

    async fn a_dead_holders_permit_returns_while_the_others_are_kept(w) {
        let kept = w.a.lock("x").permits(1, 2).acquire().await.unwrap();
        let dead = w.a.lock("x").permits(1, 2).ttl(SECOND).renew(false).acquire().await.unwrap();
        let _next = w.b.lock("x").permits(1, 2).acquire().await.unwrap();
        assert!(!dead.is_valid());
        kept.release().await.unwrap();
    }

    async fn impossible_requests_say_what_is_wrong(w) {
        assert!(invalid(w.a.lock("x").permits(0, 3).acquire().await).contains("at least 1"));
        assert!(invalid(w.a.lock("x").permits(4, 3).acquire().await).contains("only 3 exist"));
        assert!(invalid(w.a.resize("x", 0).await).contains("at least 1"));
        let held = w.a.lock("x").permits(1, 3).acquire().await.unwrap();
        let message = invalid(w.b.lock("x").permits(1, 5).acquire().await);
        assert!(message.contains("limit of 3") && message.contains("limit of 5"), "{message}");
        assert!(invalid(held.upgrade().await).contains("semaphore"));
        assert!(is_busy(w.b.lock("x")).await && is_busy(w.b.lock("x").shared()).await);
    }

    async fn waiters_that_disagree_on_the_limit_are_told(w) {
        let holder = w.a.lock("x").acquire().await.unwrap();
        let first = w.enqueue("x", w.a.lock("x").permits(1, 2)).await;
        let second = tokio::spawn(w.b.lock("x").permits(1, 3).acquire());
        w.until_waiters("x", 2).await;
        holder.release().await.unwrap();
        let _first = first.await.unwrap();
        assert!(invalid(second.await.unwrap()).contains("limit of 2"));
    }

    async fn growing_admits_waiters_and_shrinking_takes_nothing_away(w) {
        assert!(!w.a.resize("x", 2).await.unwrap());
        let first = w.a.lock("x").permits(1, 1).acquire().await.unwrap();
        let second = w.enqueue("x", w.b.lock("x").permits(1, 1)).await;
        assert!(w.a.resize("x", 2).await.unwrap());
        let second = second.await.unwrap();
        assert!(invalid(w.a.lock("x").permits(1, 1).acquire().await).contains("limit of 2"));

        let third = w.enqueue("x", w.b.lock("x").permits(1, 2)).await;
        assert!(w.a.resize("x", 1).await.unwrap());
        first.release().await.unwrap();
        assert_eq!(w.a.status("x").await.unwrap().waiters, 1);
        second.release().await.unwrap();
        let _third = third.await.unwrap();
        assert_eq!(w.a.status("x").await.unwrap().state, State::Held(Mode::Permits { count: 1, limit: 1 }));
    }

    async fn a_waiter_for_more_than_a_shrunken_limit_is_told(w) {
        let _held = w.a.lock("x").permits(1, 3).acquire().await.unwrap();
        let large = tokio::spawn(w.b.lock("x").permits(3, 3).acquire());
        w.until_waiters("x", 1).await;
        w.a.resize("x", 2).await.unwrap();
        assert!(invalid(large.await.unwrap()).contains("asks for 3"));
    }
}
