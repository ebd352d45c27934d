//! Collects series, and has the `prometheus` crate encode them.

use std::collections::BTreeMap;
use std::rc::Rc;

use prometheus::TextEncoder;
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

use crate::measure::fields::texts_of;
use crate::measure::stats::figures::Total;

/// A metric's name after `rdmapulse_`, and its help.
pub(super) type Name = (&'static str, &'static str);

/// The labels of a series. Every series has `node` at least.
#[derive(Clone)]
pub(super) struct Labels(Vec<Rc<LabelPair>>);

fn label(name: impl Into<String>, value: impl Into<String>) -> LabelPair {
    let mut label = LabelPair::default();
    label.set_name(name.into());
    label.set_value(value.into());
    label
}

impl Labels {
    pub(super) fn of_node(node: &str) -> Self {
        Self(Vec::new()).with("node", node)
    }

    /// A copy of these labels with one more.
    pub(super) fn with(&self, name: &str, value: impl ToString) -> Self {
        self.with_all([(name, value.to_string())])
    }

    /// A copy of these labels with several more.
    pub(super) fn with_all(&self, more: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        let more = more.into_iter().map(|(name, value)| Rc::new(label(name, value)));
        Self(self.0.iter().cloned().chain(more).collect())
    }

    /// A copy of these labels with one more for each field of a flat structure. A null gives an empty value.
    pub(super) fn with_fields(&self, fields: &impl serde::Serialize) -> Self {
        self.with_all(texts_of(fields).map(|(name, text)| (name, text.unwrap_or_default())))
    }
}

/// The series of one metric. They share their labels until they are encoded, since a copy for each takes a kilobyte.
struct Family {
    help: &'static str,
    kind: MetricType,
    series: Vec<(Labels, Metric)>,
}

impl Family {
    fn into_proto(self, name: &str) -> MetricFamily {
        let with_labels = |(labels, mut series): (Labels, Metric)| {
            series.set_label(labels.0.iter().map(|label| LabelPair::clone(label)).collect());
            series
        };
        let mut family = MetricFamily::default();
        family.set_name(format!("rdmapulse_{name}"));
        family.set_help(self.help.into());
        family.set_field_type(self.kind);
        family.set_metric(self.series.into_iter().map(with_labels).collect());
        family
    }
}

/// The collector of one scrape.
#[derive(Default)]
pub(super) struct Families(BTreeMap<&'static str, Family>);

impl Families {
    fn push(&mut self, (name, help): Name, kind: MetricType, labels: &Labels, series: Metric) {
        let family = self.0.entry(name).or_insert_with(|| Family { help, kind, series: Vec::new() });
        family.series.push((labels.clone(), series));
    }

    pub(super) fn gauge(&mut self, name: Name, labels: &Labels, value: impl Into<f64>) {
        let mut gauge = proto::Gauge::default();
        gauge.set_value(value.into());
        self.push(name, MetricType::GAUGE, labels, Metric::from_gauge(gauge));
    }

    pub(super) fn counter(&mut self, name: Name, labels: &Labels, value: f64) {
        let (mut series, mut counter) = (Metric::default(), proto::Counter::default());
        counter.set_value(value);
        series.set_counter(counter);
        self.push(name, MetricType::COUNTER, labels, series);
    }

    /// A counter for each value of one more label.
    pub(super) fn counters(
        &mut self,
        name: Name,
        labels: &Labels,
        label: &str,
        counts: impl IntoIterator<Item = (impl ToString, u64)>,
    ) {
        for (value, count) in counts {
            self.counter(name, &labels.with(label, value), count as f64);
        }
    }

    pub(super) fn summary(
        &mut self,
        name: Name,
        labels: &Labels,
        total: Total,
        quantiles: impl IntoIterator<Item = (f64, f64)>,
    ) {
        let quantile = |(share, value)| {
            let mut quantile = proto::Quantile::default();
            quantile.set_quantile(share);
            quantile.set_value(value);
            quantile
        };
        let (mut series, mut summary) = (Metric::default(), proto::Summary::default());
        summary.set_quantile(quantiles.into_iter().map(quantile).collect());
        summary.set_sample_count(total.count);
        summary.set_sample_sum(total.sum);
        series.set_summary(summary);
        self.push(name, MetricType::SUMMARY, labels, series);
    }

    /// `buckets` has each finite bound, with the samples that were not above it.
    pub(super) fn histogram(&mut self, name: Name, labels: &Labels, total: Total, buckets: &[(f64, u64)]) {
        let bucket = |&(bound, count)| {
            let mut bucket = proto::Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(count);
            bucket
        };
        let (mut series, mut histogram) = (Metric::default(), proto::Histogram::default());
        histogram.set_bucket(buckets.iter().map(bucket).collect());
        histogram.set_sample_count(total.count);
        histogram.set_sample_sum(total.sum);
        series.set_histogram(histogram);
        self.push(name, MetricType::HISTOGRAM, labels, series);
    }

    pub(super) fn into_text(self) -> String {
        let mut text = String::new();
        for (name, family) in self.0 {
            TextEncoder
                .encode_utf8(&[family.into_proto(name)], &mut text)
                .expect("each family has a name and a series");
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_names_and_numbers_are_written_as_the_format_asks() {
        let (mut out, labels) = (Families::default(), Labels::of_node("a\"b\n\\"));
        [f64::NAN, f64::INFINITY].into_iter().for_each(|value| out.gauge(("x", "Help."), &labels, value));
        let sample = r#"rdmapulse_x{node="a\"b\n\\"}"#;
        let expected = format!("# HELP rdmapulse_x Help.\n# TYPE rdmapulse_x gauge\n{sample} NaN\n{sample} inf\n");
        assert_eq!(out.into_text(), expected);
    }
}
