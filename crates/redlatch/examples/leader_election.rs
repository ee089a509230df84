//! Leader election: whoever holds the lock leads, and stops leading the moment its lease is lost.
//!
//! Three candidates stand here in one process; in real use each host runs one.
//!
//! ```text
//! cargo run -p redlatch --example leader_election
//! ```
//!
//! It uses the backend in `REDLATCH_URL`, or else the embedded engine.

use std::time::Duration;

use redlatch::{Client, Error, Fence};
use tokio::sync::mpsc;

const OFFICE: &str = "example:leader";

/// Waits for office, leads for as long as the lease lasts, and stands again.
async fn stand(client: Client, name: &str, news: mpsc::UnboundedSender<Fence>) -> Error {
    loop {
        let lead = async |lease: redlatch::Lease| {
            let _ = news.send(lease.fence());
            loop {
                println!("{name} does the leader's work under fence {}", lease.fence());
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        match client.lock(OFFICE).label(name).run(lead).await {
            Ok(()) => {}
            Err(error @ (Error::Lost { .. } | Error::Unavailable { .. })) => {
                println!("{name} stands again: {error}");
            }
            Err(error) => return error,
        }
    }
}

#[tokio::main]
async fn main() -> redlatch::Result<()> {
    let client = Client::connect(std::env::var("REDLATCH_URL").unwrap_or("memory:".into())).await?;
    let (news, mut terms) = mpsc::unbounded_channel();
    let candidates =
        ["a", "b", "c"].map(|name| Box::pin(stand(client.clone(), name, news.clone())));

    let depose_three = async {
        let mut last = None;
        for _ in 0..3 {
            let fence = terms.recv().await;
            assert!(fence > last, "each term has a greater fence");
            last = fence;
            client.break_lock(OFFICE, None).await?;
        }
        Ok(())
    };
    tokio::select! {
        (error, ..) = futures_util::future::select_all(candidates) => Err(error),
        done = depose_three => done,
    }
}

#[test]
fn each_deposed_leader_has_a_successor() {
    main().unwrap();
}
