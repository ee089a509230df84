//! Sales, on every backend.

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use redlatch::sale::{Ending, EventKind, Order, Outcome, Terms};
use redlatch::{Client, MAX_AMOUNT};

use crate::support::{cases, counts, fails, reserved, sale, until};

const HOUR: Duration = Duration::from_secs(3600);

async fn passed(time: Option<SystemTime>) {
    until("the time has passed", || async { SystemTime::now() > time.unwrap() }).await;
}

cases! {
    async fn a_crowd_gets_exactly_the_stock_and_nobody_gets_two(client: Client) {
        let sale = sale(&client, Terms::new(50)).await;
        let orders = (0..400).map(|n| sale.reserve(Order::new(format!("buyer {}", n / 2))));
        let outcomes = join_all(orders).await.into_iter().map(Result::unwrap);
        assert_eq!(outcomes.filter(|it| matches!(it, Outcome::Reserved(_))).count(), 50);
        let events = sale.events(1, 1000).await.unwrap().items;
        let buyers: std::collections::HashSet<_> = events.iter().map(|it| &it.buyer).collect();
        assert_eq!((events.len(), buyers.len(), counts(&sale).await), (50, 50, [0, 50, 0]));
    }

    async fn a_winner_who_retries_after_the_sellout_gets_the_same_reservation(client: Client) {
        let sale = sale(&client, Terms::new(1).hold(HOUR)).await;
        let first = reserved(&sale, Order::new("ann").id("1")).await;
        let late = sale.reserve(Order::new("bob")).await.unwrap();
        assert_eq!(late, Outcome::SoldOut { available: 0 });
        assert_eq!(reserved(&sale, Order::new("ann").id("1")).await, first);
        assert_eq!(sale.confirm("1").await.unwrap(), Ending::Confirmed);
        assert_eq!(reserved(&sale, Order::new("ann").id("1")).await, first);
        assert_eq!(counts(&sale).await, [0, 0, 1]);
    }

    async fn one_id_sent_twice_in_a_batch_takes_effect_once(client: Client) {
        let sale = sale(&client, Terms::new(9).per_buyer(9)).await;
        join_all((0..20).map(|_| reserved(&sale, Order::new("ann").id("1")))).await;
        assert_eq!(counts(&sale).await, [8, 1, 0]);
    }

    async fn a_refusal_under_an_id_stands_after_a_restock(client: Client) {
        let sale = sale(&client, Terms::new(0)).await;
        for _ in 0..2 {
            let outcome = sale.reserve(Order::new("ann").id("1")).await.unwrap();
            assert_eq!(outcome, Outcome::SoldOut { available: 0 });
            assert_eq!(sale.restock(5, Some(b"delivery")).await.unwrap(), 5);
        }
        assert_eq!(counts(&sale).await, [5, 0, 0]);
    }

    async fn a_repeat_buyer_is_turned_away_and_uses_no_stock(client: Client) {
        let sale = sale(&client, Terms::new(4).per_buyer(3)).await;
        let order = |buyer, quantity| sale.reserve(Order::new(buyer).quantity(quantity));
        let first = reserved(&sale, Order::new("ann").quantity(2)).await;
        assert_eq!(order("ann", 2).await.unwrap(), Outcome::LimitReached { limit: 3 });
        assert_eq!(order("bob", 3).await.unwrap(), Outcome::SoldOut { available: 2 });
        assert_eq!(counts(&sale).await, [2, 2, 0]);
        assert_eq!(sale.cancel(first.id).await.unwrap(), Ending::Cancelled);
        reserved(&sale, Order::new("ann").quantity(3)).await;
    }

    async fn one_buyer_with_two_products_has_two_orders(client: Client) {
        for name in ["left", "right"] {
            let sale = client.sale(name);
            sale.create(Terms::new(1)).await.unwrap();
            reserved(&sale, Order::new("ann").id("cart")).await;
            assert_eq!(counts(&sale).await, [0, 1, 0]);
        }
    }

    async fn of_confirm_cancel_and_expiry_exactly_one_wins(client: Client) {
        let sale = sale(&client, Terms::new(60).hold(Duration::from_millis(30))).await;
        let race = |n: u64| {
            let sale = &sale;
            async move {
                let id = reserved(sale, Order::new(n.to_string())).await.id;
                tokio::time::sleep(Duration::from_millis(n)).await;
                let (one, other) = match n % 2 {
                    0 => tokio::join!(sale.confirm(&id), sale.cancel(&id)),
                    _ => tokio::join!(sale.cancel(&id), sale.confirm(&id)),
                };
                assert_eq!(one.as_ref().unwrap(), &other.unwrap());
                one.unwrap()
            }
        };
        let endings = join_all((0..60).map(race)).await;
        let sold = endings.iter().filter(|it| **it == Ending::Confirmed).count() as u64;
        assert_eq!(endings[59], Ending::Expired);
        assert_eq!(counts(&sale).await, [60 - sold, 0, sold]);
        assert_eq!(sale.events(0, 1).await.unwrap().last, 1 + 2 * 60);
    }

    async fn nobody_is_refused_while_holds_are_due_back(client: Client) {
        // More than one call returns. The hold is long enough for all to be made before one ends.
        let sale = sale(&client, Terms::new(600).per_buyer(600).hold(HOUR / 1800)).await;
        let held = join_all((0..600).map(|_| reserved(&sale, Order::new("ann")))).await;
        passed(held.iter().filter_map(|it| it.expires).max()).await;
        reserved(&sale, Order::new("ann").quantity(600)).await;
        assert_eq!(sale.confirm(&held[0].id).await.unwrap(), Ending::Expired);
    }

    async fn the_status_counts_expired_holds_as_available(client: Client) {
        let sale = sale(&client, Terms::new(1).hold(Duration::from_millis(1))).await;
        passed(reserved(&sale, Order::new("ann")).await.expires).await;
        assert_eq!(counts(&sale).await, [1, 0, 0]);
    }

    async fn a_sale_takes_orders_only_in_its_window(client: Client) {
        let now = SystemTime::now();
        let early = sale(&client, Terms::new(1).opens(now + HOUR)).await;
        let opens = early.status().await.unwrap().terms.opens;
        assert_eq!(early.reserve(Order::new("ann")).await.unwrap(), Outcome::NotOpen { opens });
        assert!((now + HOUR).duration_since(opens.unwrap()).unwrap() < Duration::from_millis(1));
        early.delete().await.unwrap();
        let late = sale(&client, Terms::new(1).closes(now - HOUR)).await;
        let closed = Outcome::NotOpen { opens: None };
        assert_eq!(late.reserve(Order::new("ann")).await.unwrap(), closed);
        late.delete().await.unwrap();
        let open = sale(&client, Terms::new(1).opens(now - HOUR).closes(now + HOUR)).await;
        reserved(&open, Order::new("ann")).await;
    }

    async fn a_missing_sale_or_reservation_is_an_error(client: Client) {
        let missing = client.sale("no\nsuch");
        fails(missing.status().await, "NotFound", "no sale \"no\\nsuch\"");
        fails(missing.reserve(Order::new("ann")).await, "NotFound", "sale");
        fails(missing.restock(1, None).await, "NotFound", "sale");
        fails(missing.events(0, 1).await, "NotFound", "sale");
        assert!(!missing.delete().await.unwrap());
        fails(sale(&client, Terms::new(1)).await.confirm("7").await, "NotFound", "reservation");
    }

    async fn a_reused_id_is_an_error_that_spares_its_neighbours(client: Client) {
        let sale = sale(&client, Terms::new(9).per_buyer(9)).await;
        reserved(&sale, Order::new("ann").id("1")).await;
        let (buyer, quantity, restock, _) = tokio::join!(
            sale.reserve(Order::new("bob").id("1")),
            sale.reserve(Order::new("ann").id("1").quantity(2)),
            sale.restock(1, Some(b"1")),
            reserved(&sale, Order::new("eve")),
        );
        fails(buyer, "Invalid", "other arguments");
        fails(quantity, "Invalid", "other arguments");
        fails(restock, "Invalid", "other arguments");
        assert_eq!(counts(&sale).await, [7, 2, 0]);
    }

    async fn creating_never_resets_and_deleting_forgets_all(client: Client) {
        let first = sale(&client, Terms::new(1)).await;
        reserved(&first, Order::new("ann").id("1")).await;
        assert!(!first.create(Terms::new(50)).await.unwrap());
        assert_eq!(counts(&first).await, [0, 1, 0]);
        assert!(first.delete().await.unwrap());
        sale(&client, Terms::new(2)).await;
        reserved(&first, Order::new("bob").id("1")).await;
        reserved(&first, Order::new("ann")).await;
    }

    async fn events_record_any_bytes_and_exact_numbers_until_trimmed(client: Client) {
        let (most, buyer) = (MAX_AMOUNT.unsigned_abs(), b"a \0\xff\n%s 1 ");
        let sale = sale(&client, Terms::new(most - 1).per_buyer(most)).await;
        assert_eq!(sale.restock(1, None).await.unwrap(), most);
        fails(sale.restock(1, None).await, "Invalid", "must stay within");
        let order = Order::new(buyer).quantity(most - 2).id(buyer);
        assert_eq!(reserved(&sale, order.clone()).await, reserved(&sale, order).await);
        assert_eq!(counts(&sale).await, [2, most - 2, 0]);
        assert_eq!(sale.cancel(buyer).await.unwrap(), Ending::Cancelled);

        assert_eq!(sale.trim(2).await.unwrap(), 2);
        let page = sale.events(0, 10).await.unwrap();
        let seen = page.items.iter().map(|it| (it.number, it.kind, &it.buyer[..], it.quantity));
        let kinds = [(3, EventKind::Reserved), (4, EventKind::Cancelled)];
        assert!(seen.eq(kinds.map(|(number, kind)| (number, kind, &buyer[..], most - 2))));
        assert_eq!((page.trimmed, page.last), (2, 4));
    }

    async fn bad_input_is_refused_with_its_cause(client: Client) {
        let (sale, long) = (sale(&client, Terms::new(1)).await, "x".repeat(1025));
        fails(client.sale("").status().await, "Invalid", "a sale's name must not be empty");
        fails(client.sale(&long).delete().await, "Invalid", "1025 bytes");
        fails(sale.reserve(Order::new("")).await, "Invalid", "a buyer must not be empty");
        fails(sale.reserve(Order::new("a").id(&long)).await, "Invalid", "an id is 1025 bytes");
        fails(sale.reserve(Order::new("a").quantity(0)).await, "Invalid", "a quantity must be");
        fails(sale.create(Terms::new(1 << 53)).await, "Invalid", "stock must be");
        fails(sale.create(Terms::new(1).hold(Duration::ZERO)).await, "Invalid", "a hold must be");
    }
}
