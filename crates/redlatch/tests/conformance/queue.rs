//! The order in which waiters are served.

use std::time::Duration;

use redlatch::Mode;

use crate::world::{SECOND, cases, is_busy};

cases! {
    async fn a_list_counts_holders_and_waiters_as_status_does(w) {
        let _alone = w.a.lock("alone").label("a b").acquire().await.unwrap();
        let _awaited = w.a.lock("awaited").acquire().await.unwrap();
        let _waiter = w.enqueue("awaited", w.b.lock("awaited")).await;
        let _first = w.a.lock("pool").permits(2, 5).acquire().await.unwrap();
        let _second = w.b.lock("pool").permits(1, 5).acquire().await.unwrap();
        let facts = |it: &redlatch::Status| {
            let holders = it.holders.iter().map(|it| (it.fence, it.label.clone(), it.permits));
            let holders = std::collections::BTreeSet::from_iter(holders);
            (it.state, it.holder_count, it.waiters, holders, it.remaining.is_some())
        };
        let listed = w.b.list("*").await.unwrap();
        let counts: Vec<_> = listed.iter().map(|it| (it.holder_count, it.waiters)).collect();
        assert_eq!(counts, [(1, 0), (1, 1), (2, 0)]);
        for lock in listed {
            assert_eq!(facts(&lock), facts(&w.b.status(&lock.name).await.unwrap()));
        }
    }

    async fn waiters_are_served_in_order_and_nobody_barges(w) {
        let mut guard = w.a.lock("x").acquire().await.unwrap();
        let mut waiters = Vec::new();
        for client in [&w.b, &w.a, &w.b, &w.b, &w.a] {
            waiters.push(w.enqueue("x", client.lock("x")).await);
        }
        for waiter in waiters {
            let fence = guard.fence();
            guard.release().await.unwrap();
            assert!(is_busy(w.a.lock("x")).await);
            guard = waiter.await.unwrap();
            assert!(guard.fence() > fence);
        }
    }

    async fn a_waiter_keeps_its_place_for_longer_than_its_ttl_and_entry(w) {
        let holder = w.a.lock("x").acquire().await.unwrap();
        let first = w.enqueue("x", w.b.lock("x").ttl(2 * SECOND).renew(false)).await;
        while w.a.status("x").await.unwrap().longest_wait < 4 * SECOND {
            tokio::time::sleep(SECOND / 10).await;
        }
        let second = w.enqueue("x", w.a.lock("x")).await;
        holder.release().await.unwrap();
        let first = first.await.unwrap();
        assert!(first.is_valid() && !second.is_finished());
        first.release().await.unwrap();
        assert!(second.await.unwrap().is_valid());
    }

    async fn a_waiter_that_gives_up_leaves_the_queue(w) {
        let holder = w.a.lock("x").acquire().await.unwrap();
        let cancelled = w.enqueue("x", w.b.lock("x")).await;
        let patient = w.enqueue("x", w.b.lock("x")).await;
        cancelled.abort();
        assert!(w.b.lock("x").wait(Duration::from_millis(50)).acquire().await.is_err());
        w.until_waiters("x", 1).await;
        holder.release().await.unwrap();
        patient.await.unwrap().release().await.unwrap();
        w.until_free("x").await;
    }

    async fn a_lease_handed_over_quickly_is_kept(w) {
        let holder = w.a.lock("x").acquire().await.unwrap();
        let waiter = w.enqueue("x", w.b.lock("x")).await;
        holder.release().await.unwrap();
        let guard = waiter.await.unwrap();
        assert!(w.a.lock("x").wait(2 * SECOND).acquire().await.is_err());
        assert!(guard.remaining() > 2 * SECOND);
    }

    async fn a_chosen_ttl_is_given_in_full_after_a_handoff(w) {
        let holder = w.a.lock("x").acquire().await.unwrap();
        let waiter = w.enqueue("x", w.b.lock("x").ttl(600 * SECOND)).await;
        holder.release().await.unwrap();
        assert!(waiter.await.unwrap().remaining() > 500 * SECOND);
    }

    async fn a_writer_is_served_in_its_turn_and_readers_behind_it_together(w) {
        let reader = w.a.lock("x").shared().acquire().await.unwrap();
        let writer = w.enqueue("x", w.b.lock("x")).await;
        assert!(is_busy(w.a.lock("x").shared()).await);
        let second = w.enqueue("x", w.a.lock("x").shared()).await;
        let third = w.enqueue("x", w.b.lock("x").shared()).await;
        let last_writer = w.enqueue("x", w.a.lock("x")).await;
        let last_reader = w.enqueue("x", w.b.lock("x").shared()).await;

        reader.release().await.unwrap();
        let writer = writer.await.unwrap();
        assert!(!second.is_finished());
        writer.release().await.unwrap();
        let together = (second.await.unwrap(), third.await.unwrap());
        assert_eq!(w.a.status("x").await.unwrap().waiters, 2);
        drop(together);
        last_writer.await.unwrap().release().await.unwrap();
        assert_eq!(last_reader.await.unwrap().mode(), Mode::Shared);
    }

    async fn readers_behind_a_writer_that_gives_up_are_admitted(w) {
        let _reader = w.a.lock("x").shared().acquire().await.unwrap();
        let writer = w.enqueue("x", w.b.lock("x")).await;
        let second = w.enqueue("x", w.b.lock("x").shared()).await;
        writer.abort();
        assert!(second.await.unwrap().is_valid());
    }

    async fn a_downgrade_admits_the_readers_at_the_head_only(w) {
        let guard = w.a.lock("x").acquire().await.unwrap();
        let reader = w.enqueue("x", w.b.lock("x").shared()).await;
        let writer = w.enqueue("x", w.b.lock("x")).await;
        guard.downgrade().await.unwrap();
        reader.await.unwrap().release().await.unwrap();
        guard.upgrade().await.unwrap();
        assert!(!writer.is_finished());
        guard.release().await.unwrap();
        assert!(writer.await.unwrap().is_valid());
    }

    async fn more_readers_than_one_call_admits_all_enter(w) {
        let writer = w.a.lock("x").acquire().await.unwrap();
        let start = |_| tokio::spawn(w.b.lock("x").shared().acquire());
        let readers: Vec<_> = (0..300).map(start).collect();
        w.until_waiters("x", 300).await;
        writer.release().await.unwrap();
        let readers = futures_util::future::try_join_all(readers).await.unwrap();
        assert!(readers.iter().all(Result::is_ok));
        let status = w.a.status("x").await.unwrap();
        assert_eq!((status.holder_count, status.holders.len()), (300, 100));
    }

    async fn break_hands_the_lock_to_the_next_waiter(w) {
        let holder = w.a.lock("x").ttl(600 * SECOND).acquire().await.unwrap();
        let waiter = w.enqueue("x", w.b.lock("x")).await;
        w.a.break_lock("x", None).await.unwrap();
        assert!(is_busy(w.a.lock("x")).await);
        assert!(waiter.await.unwrap().fence() > holder.fence());
    }
}
