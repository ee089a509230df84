//! `redlatch exporter`: serves Prometheus text about a deployment's servers and locks.
//!
//! It asks the servers only when it is scraped, and for one scrape at a time.

mod scrape;
mod sheet;

use std::convert::Infallible;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use redlatch::internal::inspect::{Inspector, Survey};
use redlatch::metrics::Grouping;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;

use self::scrape::Scraper;
use crate::backend::Backend;
use crate::exit::{Exit, Outcome, SYSTEM};
use crate::job::signals::Signals;
use crate::output::say;

/// Connections beyond these wait in the listener's queue.
const CONNECTIONS: usize = 128;

#[derive(clap::Args)]
pub struct Exporter {
    /// The address and port to listen on. Anyone who can reach it can read the figures
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:9587")]
    listen: SocketAddr,

    /// Count only the locks whose names match this glob
    #[arg(long = "match", value_name = "PATTERN", default_value = "*")]
    pattern: OsString,

    /// The most keys that one scrape scans; the next goes on from there
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    scan: u32,

    /// The most leading segments of a name that make its group
    #[arg(long, value_name = "N", default_value_t = Grouping::default().segments)]
    segments: usize,

    /// The most groups; the rest count as "other"
    #[arg(long, value_name = "N", default_value_t = Grouping::default().limit)]
    groups: usize,
}

/// The scraper, and its last text with the time when that was ready.
type Shared = Mutex<(Scraper, Option<(Instant, String)>)>;

impl Exporter {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        let config = backend.config()?;
        let survey = Survey::new(config.clone(), self.pattern.as_bytes(), self.scan)?;
        let grouping = Grouping { segments: self.segments, limit: self.groups };
        let shared = Mutex::new((Scraper::new(Inspector::new(config)?, survey, grouping), None));
        let listener = TcpListener::bind(self.listen).await.map_err(|error| {
            Exit::Failure(SYSTEM, format!("cannot listen on {}: {error}", self.listen))
        })?;
        // As a container's first process it would otherwise ignore TERM.
        let mut signals = Signals::ending()?;
        say(format_args!("serving http://{}/metrics", listener.local_addr()?));
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                signal = signals.next() => return Err(Exit::Signal(signal)),
                Some(()) = connections.next() => {}
                accepted = listener.accept(), if connections.len() < CONNECTIONS => match accepted {
                    Ok((stream, _)) => connections.push(serve(stream, &shared)),
                    // Such as a lack of descriptors, which passes as connections end.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                },
            }
        }
    }
}

async fn serve(stream: TcpStream, shared: &Shared) {
    let service = service_fn(|request| async move {
        let mut response = Response::new("The metrics are at /metrics.\n".to_owned());
        match request.uri().path() {
            "/metrics" => *response.body_mut() = text(shared).await,
            "/" => {}
            _ => *response.status_mut() = StatusCode::NOT_FOUND,
        }
        let format = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, format);
        Ok::<_, Infallible>(response)
    });
    // With `half_close`, a scrape runs to its end even if its reader has given up.
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(Duration::from_secs(10)).half_close(true);
    let _ = http.keep_alive(false).serve_connection(TokioIo::new(stream), service).await;
}

/// Requests that arrive during a scrape share it.
async fn text(shared: &Shared) -> String {
    let asked = Instant::now();
    let (scraper, last) = &mut *shared.lock().await;
    match last {
        Some((ready, text)) if *ready > asked => text.clone(),
        _ => {
            let text = scraper.scrape().await;
            last.insert((Instant::now(), text)).1.clone()
        }
    }
}
