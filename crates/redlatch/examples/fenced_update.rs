//! A fence that the database checks, which turns away a holder that was paused past its lease.
//!
//! ```text
//! cargo run -p redlatch --example fenced_update
//! ```
//!
//! It uses the backend in `REDLATCH_URL`, or else the embedded engine.

use std::time::Duration;

use redlatch::Fence;
use redlatch::blocking::Client;
use rusqlite::Connection;

/// `false` if the row has seen a later holder. One holder may write any number of times.
fn set_state(db: &Connection, state: &str, fence: Fence) -> rusqlite::Result<bool> {
    let update = "UPDATE orders SET state = ?1, fence = ?2 WHERE id = 123 AND fence <= ?2";
    Ok(db.execute(update, (state, fence.get().cast_signed()))? == 1)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::connect(std::env::var("REDLATCH_URL").unwrap_or("memory:".into()))?;
    let db = Connection::open_in_memory()?;
    db.execute_batch(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, state TEXT, fence INTEGER NOT NULL);
         INSERT INTO orders VALUES (123, 'new', 0);",
    )?;
    let order = || client.lock("example:order:123");

    // A paused process renews nothing. This one is paused just after it checked its lease.
    let paused = order().ttl(Duration::from_millis(500)).renew(false).acquire()?;

    let successor = order().acquire()?;
    assert!(set_state(&db, "refunded", successor.fence())?);
    println!("fence {} wrote \"refunded\"", successor.fence());
    successor.release()?;

    assert!(!set_state(&db, "shipped", paused.fence())?);
    println!("fence {} woke up and was turned away", paused.fence());

    let state: String = db.query_row("SELECT state FROM orders", (), |row| row.get(0))?;
    assert_eq!(state, "refunded");
    Ok(())
}

#[test]
fn the_paused_holder_is_turned_away() {
    main().unwrap();
}
