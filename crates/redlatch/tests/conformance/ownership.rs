//! Re-entry, portable leases, and several locks at once.

use redlatch::{Error, Loss, Mode, Owner, Token};
use tokio::task::JoinSet;

use crate::world::{SECOND, cases, invalid, is_busy, loss};

cases! {
    async fn an_owner_enters_again_and_the_last_guard_releases(w) {
        let owner = Owner::new();
        let lock = || w.a.lock("x").owner(&owner);
        let (outer, inner) = tokio::join!(lock().acquire(), lock().acquire());
        let (outer, inner) = (outer.unwrap(), inner.unwrap());
        let reader = lock().shared().try_acquire().await.unwrap().unwrap();
        assert_eq!((inner.token(), reader.token()), (outer.token(), outer.token()));
        assert!(is_busy(w.a.lock("x").owner(&Owner::new())).await);
        assert!(invalid(outer.downgrade().await).contains("other guards"));

        outer.release().await.unwrap();
        drop(reader);
        assert!(inner.is_valid() && is_busy(w.b.lock("x")).await);
        let fence = inner.fence();
        inner.release().await.unwrap();
        assert!(lock().acquire().await.unwrap().fence() > fence);
    }

    async fn an_owner_cannot_enter_a_lost_lease_or_wait_for_itself(w) {
        let owner = Owner::new();
        let reader = w.a.lock("x").owner(&owner).shared().max_hold(2 * SECOND).acquire().await.unwrap();
        assert!(invalid(w.a.lock("x").owner(&owner).acquire().await).contains("upgrade"));
        reader.lost().await;
        assert_eq!(loss(w.a.lock("x").owner(&owner).shared().acquire().await), Loss::MaxHold);
    }

    async fn a_detached_lease_is_resumed_elsewhere_with_its_fence(w) {
        let guard = w.a.lock("x").ttl(600 * SECOND).acquire().await.unwrap();
        let fence = guard.fence();
        let token: Token = guard.detach().unwrap().to_string().parse().unwrap();
        assert!(is_busy(w.b.lock("x")).await && w.b.holds("x", token).await.unwrap());

        let resumed = w.b.lock("x").resume(token).await.unwrap();
        assert!(resumed.fence() == fence || (w.is_redlock && resumed.fence() > fence));
        assert_eq!(resumed.mode(), Mode::Exclusive);
        assert!(resumed.remaining() > 500 * SECOND);
        resumed.release().await.unwrap();
        assert!(!w.b.holds("x", token).await.unwrap());
        assert_eq!(loss(w.a.lock("x").resume(token).await), Loss::Removed);
    }

    async fn a_resumed_lease_has_its_owner_and_its_min_hold(w) {
        let token = w.a.lock("x").acquire().await.unwrap().detach().unwrap();
        let owner = Owner::new();
        let _resumed = w.b.lock("x").owner(&owner).min_hold(600 * SECOND).resume(token).await.unwrap();
        assert_eq!(w.b.lock("x").owner(&owner).try_acquire().await.unwrap().unwrap().token(), token);
        assert!(w.a.status("x").await.unwrap().remaining.unwrap() > 500 * SECOND);
    }

    async fn a_downgrade_yields_to_an_entry_made_while_it_waited(w) {
        let owner = Owner::new();
        let outer = w.a.lock("x").owner(&owner).acquire().await.unwrap();
        let enter = w.a.lock("x").owner(&owner).acquire();
        let (_, downgraded, inner) = tokio::join!(biased; outer.extend(60 * SECOND), outer.downgrade(), enter);
        // The entry comes too late only where the extension needs no waiting.
        assert_eq!(downgraded.is_ok(), inner.is_err());
        assert_eq!(outer.mode() == Mode::Shared, inner.is_err());
    }

    async fn a_detached_lease_lapses_and_a_resumed_one_is_renewed(w) {
        let detach = async |name| {
            w.a.lock(name).ttl(3 * SECOND).shared().acquire().await.unwrap().detach().unwrap()
        };
        let kept = w.b.lock("kept").ttl(3 * SECOND).resume(detach("kept").await).await.unwrap();
        detach("left").await;
        let _next = w.b.lock("left").acquire().await.unwrap();
        assert!(w.a.lock("kept").wait(2 * SECOND).acquire().await.is_err());
        assert_eq!((kept.is_valid(), kept.mode()), (true, Mode::Shared));
    }

    async fn another_token_resumes_nothing(w) {
        let (x, y) = (w.a.lock("x").acquire().await.unwrap(), w.a.lock("y").shared().acquire().await.unwrap());
        let _second = w.b.lock("y").shared().acquire().await.unwrap();
        for (name, token) in [("x", y.token()), ("y", x.token()), ("y", "0".repeat(32).parse().unwrap())] {
            assert!(!w.b.holds(name, token).await.unwrap());
            assert_eq!(loss(w.b.lock(name).resume(token).await), Loss::Removed);
        }
        x.release().await.unwrap();
        y.release().await.unwrap();
    }

    async fn sets_taken_in_opposite_orders_do_not_deadlock(w) {
        let mut tasks = JoinSet::new();
        for (client, names) in [(&w.a, ["a", "b", "c"]), (&w.b, ["c", "b", "a"]), (&w.b, ["d", "c", "b"])] {
            let client = client.clone();
            tasks.spawn(async move {
                for _ in 0..10 {
                    let set = client.lock_all(names).acquire().await.unwrap();
                    assert!(set.leases().iter().map(|lease| lease.name()).eq(names.map(str::as_bytes)));
                    set.release().await.unwrap();
                }
            });
        }
        tasks.join_all().await;
    }

    async fn a_set_is_all_or_none(w) {
        let _held = w.b.lock("b").acquire().await.unwrap();
        assert!(w.a.lock_all(["a", "b", "c"]).try_acquire().await.unwrap().is_none());
        let waited = w.a.lock_all(["a", "b", "c"]).wait(2 * SECOND).acquire().await;
        assert!(matches!(&waited, Err(Error::Busy { name, .. }) if name == "b"), "{waited:?}");
        let set = w.a.lock_all(["c", "a", "c"]).try_acquire().await.unwrap().unwrap();
        assert_eq!(set.leases().len(), 2);
        assert!(invalid(w.a.lock_all([""; 0]).acquire().await).contains("from 1 to"));
    }

    async fn a_set_that_waited_has_a_usable_lease_on_each_lock(w) {
        let _held = w.b.lock("b").ttl(4 * SECOND).renew(false).acquire().await.unwrap();
        let set = w.a.lock_all(["a", "b"]).ttl(2 * SECOND).renew(false).acquire().await.unwrap();
        assert!(set.is_valid());
        assert_eq!(loss::<()>(Err(set.lost().await)), Loss::Expired);
    }

    async fn losing_one_lock_of_a_set_cancels_its_work(w) {
        let work = async |_| {
            w.b.break_lock("b", None).await.unwrap();
            std::future::pending::<()>().await;
        };
        assert_eq!(loss(w.a.lock_all(["a", "b"]).run(work).await), Loss::Removed);
        w.until_free("a").await;
    }
}
