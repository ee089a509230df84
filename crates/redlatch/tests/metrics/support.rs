//! The process's one recorder and subscriber. Each test keeps to a group of its own.

use std::fmt::{Debug, Write};
use std::sync::{LazyLock, Mutex};

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use redlatch::blocking::Client;
use redlatch_testkit::Server;
use tracing::{Event, Level, Metadata, Subscriber, field, span};

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// With a client that had been used before there was a recorder.
pub static RECORDER: LazyLock<(PrometheusHandle, Client, Server)> = LazyLock::new(|| {
    let server = Server::start();
    let early = Client::connect(format!("{}?grace=0", server.url())).unwrap();
    early.lock("early:1").acquire().unwrap().release().unwrap();
    tracing::subscriber::set_global_default(Warnings).unwrap();
    (PrometheusBuilder::new().install_recorder().unwrap(), early, server)
});

pub fn connect(url: &str, settings: &str) -> Client {
    LazyLock::force(&RECORDER);
    Client::connect(format!("{url}?grace=0&{settings}")).unwrap()
}

/// The sum of the samples of `redlatch_<name>` that have all these label values.
pub fn value(name: &str, labels: &[&str]) -> f64 {
    let (text, start) = (RECORDER.0.render(), format!("redlatch_{name}{{"));
    let has_labels = |line: &&str| labels.iter().all(|it| line.contains(&format!("=\"{it}\"")));
    let lines = text.lines().filter(|line| line.starts_with(&start)).filter(has_labels);
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

pub fn warnings(about: &str) -> Vec<String> {
    WARNINGS.lock().unwrap().iter().filter(|text| text.contains(about)).cloned().collect()
}

struct Warnings;

impl Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() <= Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |_: &field::Field, it: &dyn Debug| write!(text, "{it:?} ").unwrap());
        WARNINGS.lock().unwrap().push(text);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
