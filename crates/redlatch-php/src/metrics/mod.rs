//! Records the library's metrics for all of an FPM master's workers together.

mod table;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use metrics::{Counter, CounterFn, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata};
use metrics::{Recorder, SharedString, Unit};
use prometheus::proto::{self, MetricFamily, MetricType};
use redlatch::metrics::{BATCH_BUCKETS, Grouping, SECONDS_BUCKETS};

use self::table::{Series, Table};

const MILLION: f64 = 1e6;

static TABLE: OnceLock<nix::Result<&Table>> = OnceLock::new();

/// Call it before the workers are forked. Locks work even if it fails.
pub fn start() {
    if let Ok(table) = TABLE.get_or_init(Table::map) {
        // The library is linked into this extension alone, so only a second start finds a recorder.
        let _ = metrics::set_global_recorder(Shared(table));
    }
}

/// The bounds of a histogram's buckets; none for a counter.
fn bounds(name: &str) -> &'static [f64] {
    match name {
        _ if name.ends_with("_total") => &[],
        _ if name.ends_with("_seconds") => SECONDS_BUCKETS,
        _ => BATCH_BUCKETS,
    }
}

struct Shared(&'static Table);

struct Handle {
    series: &'static Series,
    bounds: &'static [f64],
}

impl Shared {
    /// A series's key is its name and each label's name and value, a line each.
    fn handle(&self, key: &Key) -> Option<Arc<Handle>> {
        let mut lines = vec![key.name()];
        for (name, value) in key.labels().map(|label| (label.key(), label.value())) {
            // Each worker limits its own groups, but workers come and go.
            let is_extra = name == "group" && value != Grouping::OTHER && !self.0.admits(value);
            lines.extend([name, if is_extra { Grouping::OTHER } else { value }]);
        }
        let series = self.0.series(&lines.join("\n"))?;
        Some(Arc::new(Handle { series, bounds: bounds(key.name()) }))
    }
}

impl Recorder for Shared {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        self.handle(key).map_or(Counter::noop(), Counter::from)
    }

    /// The library's one gauge holds its version. It must be live, and need not be shared.
    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Arc::new(metrics::atomics::AtomicU64::new(0)).into()
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        self.handle(key).map_or(Histogram::noop(), Histogram::from)
    }
}

impl CounterFn for Handle {
    fn increment(&self, value: u64) {
        self.series.total.fetch_add(value, Relaxed);
    }

    fn absolute(&self, value: u64) {
        self.series.total.fetch_max(value, Relaxed);
    }
}

impl HistogramFn for Handle {
    fn record(&self, value: f64) {
        let bucket = self.bounds.partition_point(|&bound| bound < value);
        self.series.buckets[bucket].fetch_add(1, Relaxed);
        self.series.total.fetch_add((value * MILLION).round() as u64, Relaxed);
    }
}

/// Every series so far, as Prometheus text.
pub fn text() -> redlatch::Result<String> {
    let failed = |why: String| redlatch::Error::Invalid(format!("there are no metrics: {why}"));
    let table = TABLE.get_or_init(Table::map).map_err(|error| failed(error.to_string()))?;
    let mut families = BTreeMap::<String, MetricFamily>::new();
    for (key, series) in table.all() {
        let lines: Vec<_> = key.split('\n').collect();
        let labels = lines[1..].as_chunks().0.iter().map(|&[name, value]| {
            let mut label = proto::LabelPair::default();
            label.set_name(name.into());
            label.set_value(value.into());
            label
        });
        let (mut metric, name) = (proto::Metric::from_label(labels.collect()), lines[0]);
        let family = families.entry(name.into()).or_default();
        family.set_name(name.into());
        family.set_field_type(fill(&mut metric, series, bounds(name)));
        family.mut_metric().push(metric);
    }
    let families: Vec<_> = families.into_values().collect();
    prometheus::TextEncoder.encode_to_string(&families).map_err(|error| failed(error.to_string()))
}

fn fill(metric: &mut proto::Metric, series: &Series, bounds: &[f64]) -> MetricType {
    let total = series.total.load(Relaxed) as f64;
    if bounds.is_empty() {
        let mut counter = proto::Counter::default();
        counter.set_value(total);
        metric.set_counter(counter);
        return MetricType::COUNTER;
    }
    let (mut histogram, mut count) = (proto::Histogram::default(), 0);
    let buckets = bounds.iter().zip(&series.buckets).map(|(&bound, samples)| {
        let mut bucket = proto::Bucket::default();
        count += samples.load(Relaxed);
        bucket.set_upper_bound(bound);
        bucket.set_cumulative_count(count);
        bucket
    });
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_count(count + series.buckets[bounds.len()].load(Relaxed));
    histogram.set_sample_sum(total / MILLION);
    metric.set_histogram(histogram);
    MetricType::HISTOGRAM
}
