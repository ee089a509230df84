//! `redlatch demo`: a crowd races for a small stock, in a sale that is deleted afterwards.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::try_join_all;
use indicatif::{ProgressBar, ProgressStyle};
use redlatch::sale::{self, EventKind, Order, Sale, Terms};
use redlatch::{Accept, Client};
use serde_json::json;

use crate::backend::Backend;
use crate::books::{Format, count};
use crate::exit::{Exit, Outcome};

/// How many buyers are waiting for an answer at any time.
const AT_ONCE: u64 = 256;

#[derive(clap::Args)]
pub struct Demo {
    /// How many buyers race; each tries twice
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    buyers: u64,

    /// How many units there are
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = count)]
    stock: u64,

    #[command(flatten)]
    format: Format,
}

/// What the buyers were told.
#[derive(Default)]
struct Tally {
    reserved: u64,
    sold_out: u64,
    limit_reached: u64,
    latencies: Vec<Duration>,
}

impl Demo {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        let config = if backend.is_chosen() { backend.config()? } else { "memory:".parse()? };
        let client = Client::connect(config.accept(Accept::DataLoss)).await?;
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let sale = client.sale(format!("demo:{started}:{}", std::process::id()));
        sale.create(Terms::new(self.stock)).await?;
        let outcome = tokio::select! {
            outcome = self.run(&sale) => outcome,
            _ = tokio::signal::ctrl_c() => Err(Exit::Signal(nix::sys::signal::Signal::SIGINT)),
        };
        let deleted = sale.delete().await;
        outcome.and(deleted.map(drop).map_err(Exit::from))
    }

    async fn run(&self, sale: &Sale) -> Outcome {
        let began = Instant::now();
        let Tally { reserved, sold_out, limit_reached, mut latencies } = self.race(sale).await?;
        let (requests, seconds) = (latencies.len(), began.elapsed().as_secs_f64());
        let (status, (orders, winners)) = (sale.status().await?, recorded(sale).await?);
        let (left, sold, rate) = (status.available, status.reserved, requests as f64 / seconds);
        let is_right = [reserved, sold, orders, winners] == [self.stock.min(self.buyers); 4]
            && left + sold == self.stock;

        latencies.sort();
        let millis = |time: Duration| time.as_secs_f64() * 1000.0;
        let mean = millis(latencies.iter().sum()) / requests as f64;
        let [p50, p99, max] = [50, 99, 100].map(|p| millis(latencies[(requests - 1) * p / 100]));
        let value = json!({
            "ok": is_right, "buyers": self.buyers, "stock": self.stock, "requests": requests,
            "reserved": reserved, "sold_out": sold_out, "limit_reached": limit_reached,
            "stored": { "sold": sold, "available": left, "orders": orders, "buyers": winners },
            "seconds": seconds, "requests_per_second": rate,
            "latency_ms": { "mean": mean, "p50": p50, "p99": p99, "max": max },
        });
        let text = format!(
            "{} buyers tried twice each for {} units, {AT_ONCE} at a time.\n\n\
             answers    {reserved} reserved, {sold_out} sold out, {limit_reached} limit reached\n\
             stored     {sold} sold, {left} left, {orders} orders from {winners} different buyers\n\
             speed      {requests} requests in {seconds:.2} s, {rate:.0} a second\n\
             latency    mean {mean:.2} ms, p50 {p50:.2} ms, p99 {p99:.2} ms, max {max:.2} ms\n",
            self.buyers, self.stock
        );
        match is_right {
            true => {
                self.format.show(text + "\nNothing was oversold, and nobody bought twice.", value)
            }
            false => self.format.refuse(format!("the counts disagree\n{text}"), value),
        }
    }

    async fn race(&self, sale: &Sale) -> Outcome<Tally> {
        let (requests, next) = (2 * self.buyers, Cell::new(0));
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} requests");
        let bar = ProgressBar::new(requests).with_style(style.expect("the template is valid"));
        let tally = RefCell::new(Tally::default());
        let queue = |_| async {
            while let number = next.replace(next.get() + 1)
                && number < requests
            {
                // The embedded engine can answer at once, and one buyer must not starve the rest.
                tokio::task::yield_now().await;
                let sent = Instant::now();
                let outcome = sale.reserve(Order::new(format!("buyer-{}", number / 2))).await?;
                let tally = &mut *tally.borrow_mut();
                tally.latencies.push(sent.elapsed());
                match outcome {
                    sale::Outcome::Reserved(_) => tally.reserved += 1,
                    sale::Outcome::LimitReached { .. } => tally.limit_reached += 1,
                    _ => tally.sold_out += 1,
                }
                bar.inc(1);
            }
            Ok::<_, Exit>(())
        };
        let raced = try_join_all((0..AT_ONCE).map(queue)).await;
        bar.finish_and_clear();
        raced.map(|_| tally.take())
    }
}

/// The orders in the sale's stream, and how many buyers made them.
async fn recorded(sale: &Sale) -> Outcome<(u64, u64)> {
    let (mut after, mut orders, mut buyers) = (0, 0, HashSet::new());
    loop {
        let events = sale.events(after, 1000).await?.items;
        let Some(last) = events.last() else { return Ok((orders, buyers.len() as u64)) };
        after = last.number;
        for event in events.into_iter().filter(|event| event.kind == EventKind::Reserved) {
            orders += 1;
            buyers.insert(event.buyer);
        }
    }
}
