//! Ledgers, on every backend.

use std::time::Duration;

use futures_util::future::join_all;
use redlatch::ledger::{Account, Ledger, Outcome, Posting};
use redlatch::{Client, MAX_AMOUNT};

use crate::support::{balances, cases, fails, ledger, until};

fn short(account: &str, balance: i64) -> Outcome {
    Outcome::InsufficientFunds { account: account.into(), balance }
}

pub async fn posted(ledger: &Ledger, posting: Posting) -> u64 {
    match ledger.post(posting).await.unwrap() {
        Outcome::Posted { entry } => entry,
        refusal => panic!("{refusal:?}"),
    }
}

cases! {
    async fn a_crowd_cannot_overdraw_an_account(client: Client) {
        let ledger = ledger(&client).await;
        let transfer = |_| ledger.post(Posting::transfer("a", "b", 3));
        let outcomes = join_all((0..200).map(transfer)).await;
        let refused = outcomes.iter().filter(|it| *it.as_ref().unwrap() == short("a", 1)).count();
        assert_eq!((refused, balances(&ledger).await), (200 - 33, [1, 99]));
    }

    async fn a_retry_gets_the_first_answer_even_a_refusal(client: Client) {
        let ledger = ledger(&client).await;
        let (back, forth) = (Posting::transfer("b", "a", 5), Posting::transfer("a", "b", 10));
        for _ in 0..2 {
            assert_eq!(ledger.post(back.clone().id("1")).await.unwrap(), short("b", 0));
            let twice = join_all([(); 3].map(|()| posted(&ledger, forth.clone().id("2")))).await;
            assert_eq!(twice, [3; 3]);
        }
        assert_eq!(balances(&ledger).await, [90, 10]);
    }

    async fn a_reused_id_is_an_error_and_changes_nothing(client: Client) {
        let ledger = ledger(&client).await;
        posted(&ledger, Posting::transfer("a", "b", 10).id("1")).await;
        for other in [Posting::transfer("a", "b", 11), Posting::transfer("b", "a", 10)] {
            fails(ledger.post(other.id("1")).await, "Invalid", "other arguments");
        }
        assert_eq!(balances(&ledger).await, [90, 10]);
    }

    async fn ids_are_forgotten_only_after_their_time(client: Client) {
        let (ledger, keep) = (ledger(&client).await, Duration::from_millis(300));
        ledger.keep_ids(keep).await.unwrap();
        let again = || posted(&ledger, Posting::transfer("a", "b", 1).id("1"));
        let (began, first) = (std::time::Instant::now(), again().await);
        until("the id is forgotten", || async { again().await != first }).await;
        assert!(began.elapsed() >= keep - Duration::from_millis(1));
    }

    async fn a_missing_ledger_or_account_is_an_error_never_zero(client: Client) {
        fails(client.ledger("none").balance("a").await, "NotFound", "no ledger \"none\"");
        fails(client.ledger("none").verify().await, "NotFound", "no ledger \"none\"");
        let (ledger, posting) = (ledger(&client).await, Posting::transfer("a", "c", 500).id("1"));
        fails(ledger.balance("c").await, "NotFound", "no account \"c\"");
        let (stranger, _) = tokio::join!(
            ledger.post(posting.clone()),
            posted(&ledger, Posting::transfer("a", "b", 1))
        );
        fails(stranger, "NotFound", "no account \"c\"");
        ledger.open(Account::new("c")).await.unwrap();
        fails(ledger.post(posting).await, "NotFound", "as of this id's first use");
    }

    async fn opening_an_account_again_leaves_it_alone(client: Client) {
        let ledger = ledger(&client).await;
        assert!(!ledger.open(Account::new("a").balance(7).overdraft(50)).await.unwrap());
        assert_eq!(ledger.post(Posting::transfer("a", "b", 101)).await.unwrap(), short("a", 100));
    }

    async fn amounts_are_exact_to_the_limit_and_refused_beyond(client: Client) {
        let ledger = ledger(&client).await;
        ledger.open(Account::new("world").overdraft(MAX_AMOUNT)).await.unwrap();
        posted(&ledger, Posting::transfer("world", "b", MAX_AMOUNT - 1)).await;
        let overflow = Outcome::Overflow { account: "b".into(), balance: MAX_AMOUNT - 1 };
        assert_eq!(ledger.post(Posting::transfer("a", "b", 2)).await.unwrap(), overflow);
        posted(&ledger, Posting::transfer("world", "b", 1)).await;
        let beyond = ledger.post(Posting::transfer("world", "a", 1)).await.unwrap();
        assert_eq!(beyond, short("world", -MAX_AMOUNT));
        assert_eq!(balances(&ledger).await, [100, MAX_AMOUNT]);
        assert_eq!(ledger.trim(u64::MAX).await.unwrap(), 5);
        assert_eq!(ledger.verify().await.unwrap().problems, [""; 0]);
    }

    async fn a_posting_makes_all_its_legs_or_none(client: Client) {
        let ledger = ledger(&client).await;
        ledger.open(Account::new(b"\0\xff ").overdraft(5)).await.unwrap();
        let split =
            |owed| Posting::new().credit("b", 60 + owed).debit("a", 60).debit(b"\0\xff ", owed);
        let refused = Outcome::InsufficientFunds { account: b"\0\xff ".into(), balance: 0 };
        assert_eq!(ledger.post(split(6)).await.unwrap(), refused);
        assert_eq!(balances(&ledger).await, [100, 0]);
        let number = posted(&ledger, split(5).id("split")).await;
        assert_eq!(balances(&ledger).await, [40, 65]);
        let entry = ledger.journal(number - 1, 5).await.unwrap().items.remove(0);
        let amounts: Vec<_> = entry.legs.iter().map(|leg| leg.amount).collect();
        assert_eq!((&entry.id[..], amounts), (&b"split"[..], vec![65, -60, -5]));
    }

    async fn a_batch_of_the_widest_postings_is_made(client: Client) {
        let ledger = client.ledger("wide");
        let open = |n: u32| ledger.open(Account::new(n.to_string()).overdraft(1));
        assert!(join_all((0..1200).map(open)).await.into_iter().all(Result::unwrap));
        let legs =
            |posting: Posting, n: u32| posting.debit(n.to_string(), 1).credit((n + 1).to_string(), 1);
        let wide = |n: u32| (100 * n..100 * n + 100).step_by(2).fold(Posting::new(), legs);
        join_all((0..12).map(|n| posted(&ledger, wide(n)))).await;
        assert_eq!(ledger.trim(1206).await.unwrap(), 1206);
        let audit = ledger.verify().await.unwrap();
        assert_eq!((audit.accounts, audit.entries, audit.problems), (1200, 6, vec![]));
    }

    async fn an_audit_passes_while_postings_and_openings_go_on(client: Client) {
        let ledger = client.ledger("busy");
        let account = |n: u32| Account::new(n.to_string()).balance(9);
        join_all((0..2500).map(|n| ledger.open(account(n)))).await;
        let busy = ledger.clone();
        let churn = tokio::spawn(async move {
            for n in 0.. {
                let moves = (0..8).map(|k| (n * 8 + k) * 7 % 2500).map(|from: u32| {
                    busy.post(Posting::transfer(from.to_string(), (2499 - from).to_string(), 1))
                });
                let _ = tokio::join!(join_all(moves), busy.open(account(2500 + n)));
                tokio::task::yield_now().await;
            }
        });
        let overlaps = || async {
            let before = ledger.journal(0, 1).await.unwrap().last;
            let audit = ledger.verify().await.unwrap();
            assert_eq!((audit.problems, audit.accounts >= 2500), (vec![], true));
            audit.entries > before
        };
        until("entries are made during an audit", overlaps).await;
        churn.abort();
    }

    async fn senseless_postings_are_errors(client: Client) {
        let ledger = ledger(&client).await;
        for (posting, cause) in [
            (Posting::transfer("a", "a", 1), "the same account"),
            (Posting::transfer("a", "b", 0), "an amount must be from 1"),
            (Posting::transfer("a", "b", -1), "an amount must be from 1"),
            (Posting::transfer("a", "b", i64::MIN), "an amount must be from 1"),
            (Posting::transfer("a", "b", MAX_AMOUNT + 1), "to 9007199254740991"),
            (Posting::transfer("a", "", 1), "must not be empty"),
            (Posting::transfer("a", "b", 1).id(""), "an id must not be empty"),
            (Posting::new().debit("a", 2).credit("b", 1), "differ by 1"),
            (Posting::new(), "from 2 to 100 legs"),
        ] {
            fails(ledger.post(posting).await, "Invalid", cause);
        }
        fails(ledger.open(Account::new("c").balance(-1)).await, "Invalid", "opening balance");
    }
}
