//! Status, list and break.

use redlatch::{Loss, Mode, State};

use crate::world::{SECOND, cases, invalid, loss};

cases! {
    async fn status_shows_the_holder(w) {
        let free = w.b.status("x").await.unwrap();
        assert_eq!((free.state, free.remaining, free.holders.len()), (State::Free, None, 0));
        let guard = w.a.lock("x").ttl(60 * SECOND).label("a:b").acquire().await.unwrap();
        let status = w.b.status("x").await.unwrap();
        assert_eq!((&status.name[..], status.state), (&b"x"[..], State::Held(Mode::Exclusive)));
        assert!((30 * SECOND..=60 * SECOND).contains(&status.remaining.unwrap()));
        let holder = &status.holders[0];
        assert_eq!((holder.pid, &holder.label[..]), (std::process::id(), &b"a:b"[..]));
        assert!(!holder.host.is_empty() && (w.is_redlock || holder.fence == guard.fence()));
        assert!(!format!("{status:?} {guard:?}").contains(&guard.token().to_string()));
    }

    async fn list_finds_held_locks_by_pattern(w) {
        let names: Vec<_> = (0..150).map(|n| format!("order:{n:03}")).collect();
        let _orders = w.a.lock_all(&names).acquire().await.unwrap();
        let _odd = w.a.lock("redlatch:{x}").shared().acquire().await.unwrap();
        let _reader = w.b.lock("redlatch:{x}").shared().acquire().await.unwrap();
        let listed = async |pattern| -> Vec<String> {
            let all = w.b.list(pattern).await.unwrap();
            all.into_iter().map(|status| String::from_utf8(status.name).unwrap()).collect()
        };
        assert_eq!(listed("order:*").await, names);
        assert_eq!(listed("order:14[12]").await, ["order:141", "order:142"]);
        assert_eq!(listed("red*").await, ["redlatch:{x}"]);
        assert_eq!(listed("*").await.len(), 151);
    }

    async fn break_tells_the_holder_and_frees_the_lock(w) {
        assert!(w.b.break_lock("x", None).await.unwrap().is_none());
        let guard = w.a.lock("x").ttl(600 * SECOND).renew(false).acquire().await.unwrap();
        assert!(invalid(w.b.break_lock("x", Some(b"other")).await).contains("value given"));
        assert!(w.b.holds("x", guard.token()).await.unwrap());

        assert!(w.b.break_lock("x", None).await.unwrap().is_some());
        assert_eq!(loss::<()>(Err(guard.lost().await)), Loss::Removed);
        assert!(w.b.lock("x").acquire().await.unwrap().fence() > guard.fence());
    }
}
