//! Readers and writers.

use redlatch::{Error, Loss, Mode, State};

use crate::world::{SECOND, cases, is_busy, loss};

cases! {
    async fn readers_share_and_keep_a_writer_out_to_the_last(w) {
        let first = w.a.lock("x").shared().acquire().await.unwrap();
        let second = w.b.lock("x").shared().try_acquire().await.unwrap().unwrap();
        let status = w.a.status("x").await.unwrap();
        assert_eq!((status.state, status.holder_count), (State::Held(Mode::Shared), 2));
        first.release().await.unwrap();
        assert!(is_busy(w.a.lock("x")).await);
        second.release().await.unwrap();
        let _writer = w.a.lock("x").acquire().await.unwrap();
        assert!(is_busy(w.b.lock("x").shared()).await);
    }

    async fn no_reader_shortens_another(w) {
        let long = w.a.lock("x").shared().ttl(600 * SECOND).renew(false).acquire().await.unwrap();
        let short = w.b.lock("x").shared().ttl(SECOND).renew(false).acquire().await.unwrap();
        while w.a.holds("x", short.token()).await.unwrap() {
            tokio::time::sleep(SECOND / 20).await;
        }
        assert!(!short.is_valid() && is_busy(w.b.lock("x")).await);
        assert!(w.a.status("x").await.unwrap().remaining.unwrap() > 500 * SECOND);
        long.release().await.unwrap();
    }

    async fn no_reader_prolongs_another(w) {
        let short = w.a.lock("x").shared().ttl(2 * SECOND).renew(false).acquire().await.unwrap();
        let long = w.b.lock("x").shared().ttl(600 * SECOND).acquire().await.unwrap();
        long.release().await.unwrap();
        let _writer = w.b.lock("x").wait(30 * SECOND).acquire().await.unwrap();
        assert!(!short.is_valid());
    }

    async fn every_reader_is_renewed(w) {
        let reader = || w.a.lock("x").shared().ttl(2 * SECOND).acquire();
        let readers = futures_util::future::try_join_all((0..5).map(|_| reader())).await.unwrap();
        assert!(w.b.lock("x").wait(4 * SECOND).acquire().await.is_err());
        for reader in readers {
            reader.release().await.unwrap();
        }
    }

    async fn a_sole_reader_upgrades_and_two_do_not_deadlock(w) {
        let first = w.a.lock("x").shared().acquire().await.unwrap();
        let second = w.b.lock("x").shared().acquire().await.unwrap();
        let both = tokio::join!(first.upgrade(), second.upgrade());
        assert!(matches!(both, (Err(Error::Busy { .. }), Err(Error::Busy { .. }))), "{both:?}");
        let last_fence = first.fence().max(second.fence());
        second.release().await.unwrap();

        first.upgrade().await.unwrap();
        assert!(first.mode() == Mode::Exclusive && first.fence() > last_fence);
        assert!(is_busy(w.b.lock("x").shared()).await);
        first.release().await.unwrap();
        w.until_free("x").await;
    }

    async fn a_downgrade_lets_readers_in_and_no_writer(w) {
        let guard = w.a.lock("x").acquire().await.unwrap();
        guard.downgrade().await.unwrap();
        assert!(guard.mode() == Mode::Shared && is_busy(w.b.lock("x")).await);
        let _reader = w.b.lock("x").shared().wait(5 * SECOND).acquire().await.unwrap();
        guard.release().await.unwrap();
    }

    async fn breaking_a_shared_lock_tells_every_reader(w) {
        let first = w.a.lock("x").shared().acquire().await.unwrap();
        let second = w.b.lock("x").shared().acquire().await.unwrap();
        assert_eq!(w.a.break_lock("x", None).await.unwrap().unwrap().holder_count, 2);
        let writer = w.a.lock("x").acquire().await.unwrap();
        assert_eq!(loss::<()>(Err(first.lost().await)), Loss::Removed);
        assert_eq!(loss::<()>(Err(second.lost().await)), Loss::Removed);
        drop((first, second));
        writer.release().await.unwrap();
    }
}
