//! Collects samples into Prometheus metric families, and encodes them.

use std::collections::BTreeMap;

use prometheus::TextEncoder;
use prometheus::proto::{
    Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType, Quantile, Summary,
};

use crate::stats::latency::Total;

/// A metric's name after `rdmapulse_`, and its help.
pub(super) type Name = (&'static str, &'static str);

/// A set of labels.
#[derive(Clone, Default)]
pub(super) struct Labels(Vec<LabelPair>);

impl Labels {
    /// These and one more.
    pub(super) fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.to_string());
        Self(self.0.iter().cloned().chain([pair]).collect())
    }

    /// These and one for each field of a flat structure. A null is an empty label.
    pub(super) fn with_fields(&self, fields: &impl serde::Serialize) -> Self {
        let fields = serde_json::json!(fields);
        fields.as_object().into_iter().flatten().fold(self.clone(), |labels, (name, value)| match value {
            serde_json::Value::Null => labels.with(name, ""),
            serde_json::Value::String(text) => labels.with(name, text),
            value => labels.with(name, value),
        })
    }
}

#[derive(Default)]
pub(super) struct Families(BTreeMap<Name, (MetricType, Vec<Metric>)>);

impl Families {
    fn add(&mut self, name: Name, kind: MetricType, labels: &Labels, fill: impl FnOnce(&mut Metric)) {
        let mut metric = Metric::from_label(labels.0.clone());
        fill(&mut metric);
        self.0.entry(name).or_insert((kind, Vec::new())).1.push(metric);
    }

    pub(super) fn gauge(&mut self, name: Name, labels: &Labels, value: impl Into<f64>) {
        let mut gauge = Gauge::default();
        gauge.set_value(value.into());
        self.add(name, MetricType::GAUGE, labels, |metric| metric.set_gauge(gauge));
    }

    pub(super) fn counter(&mut self, name: Name, labels: &Labels, value: f64) {
        let mut counter = Counter::default();
        counter.set_value(value);
        self.add(name, MetricType::COUNTER, labels, |metric| metric.set_counter(counter));
    }

    pub(super) fn summary(
        &mut self,
        name: Name,
        labels: &Labels,
        total: Total,
        quantiles: impl IntoIterator<Item = (f64, f64)>,
    ) {
        let point = |(share, value)| {
            let mut quantile = Quantile::default();
            quantile.set_quantile(share);
            quantile.set_value(value);
            quantile
        };
        let mut summary = Summary::default();
        summary.set_sample_count(total.count);
        summary.set_sample_sum(total.sum);
        summary.set_quantile(quantiles.into_iter().map(point).collect());
        self.add(name, MetricType::SUMMARY, labels, |metric| metric.set_summary(summary));
    }

    pub(super) fn histogram(&mut self, name: Name, labels: &Labels, total: Total, buckets: &[(f64, u64)]) {
        let step = |&(bound, count): &(f64, u64)| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(count);
            bucket
        };
        let mut histogram = Histogram::default();
        histogram.set_sample_count(total.count);
        histogram.set_sample_sum(total.sum);
        histogram.set_bucket(buckets.iter().map(step).collect());
        self.add(name, MetricType::HISTOGRAM, labels, |metric| metric.set_histogram(histogram));
    }

    /// In the text format.
    pub(super) fn encode(self) -> prometheus::Result<String> {
        let family = |((name, help), (kind, metrics)): (Name, _)| {
            let mut family = MetricFamily::default();
            family.set_name(format!("rdmapulse_{name}"));
            family.set_help(help.into());
            family.set_field_type(kind);
            family.set_metric(metrics);
            family
        };
        TextEncoder::new().encode_to_string(&self.0.into_iter().map(family).collect::<Vec<_>>())
    }
}
