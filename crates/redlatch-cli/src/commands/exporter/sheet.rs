//! The samples of one scrape, and their text.

use std::collections::BTreeMap;

use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

#[derive(Default)]
pub struct Sheet(BTreeMap<&'static str, MetricFamily>);

impl Sheet {
    /// Adds a sample of `redlatch_<name>`, unless there is no value. A name that ends in `_total`
    /// is a counter's.
    pub fn add(
        &mut self,
        (name, help): (&'static str, &str),
        labels: &[(&str, &str)],
        value: impl Into<Option<f64>>,
    ) {
        let Some(value) = value.into() else { return };
        let pair = |&(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(value.into());
            pair
        };
        let mut metric = Metric::from_label(labels.iter().map(pair).collect());
        let family = self.0.entry(name).or_default();
        family.set_name(format!("redlatch_{name}"));
        family.set_help(help.into());
        if name.ends_with("_total") {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
            family.set_field_type(MetricType::COUNTER);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
            family.set_field_type(MetricType::GAUGE);
        }
        family.mut_metric().push(metric);
    }

    pub fn text(self) -> String {
        let families: Vec<_> = self.0.into_values().collect();
        let text = prometheus::TextEncoder.encode_to_string(&families);
        text.expect("each family has a name and a sample")
    }
}

/// 1 or 0.
pub fn flag(is_so: bool) -> f64 {
    u8::from(is_so).into()
}
