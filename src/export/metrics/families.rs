//! Collects samples into metric families, in Prometheus's text format. A pair has over a hundred series with the
//! same dozen labels, so labels are written out once and copied, where a client library would build each anew.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use crate::journal::environment::texts_of;
use crate::stats::latency::Total;

/// A metric's name after `rdmapulse_`, and its help.
pub(super) type Name = (&'static str, &'static str);

/// A set of labels, as it stands between the braces. Every series has `node` at least.
#[derive(Clone)]
pub(super) struct Labels(String);

impl Labels {
    pub(super) fn of_node(node: &str) -> Self {
        Self(Self(String::new()).with("node", node).0.split_off(1))
    }

    fn push(&mut self, name: &str, value: &str) {
        self.0.extend([",", name, "=\""]);
        for letter in value.chars() {
            match letter {
                '\\' | '"' => self.0.extend(['\\', letter]),
                '\n' => self.0.push_str("\\n"),
                letter => self.0.push(letter),
            }
        }
        self.0.push('"');
    }

    /// These and one more.
    pub(super) fn with(&self, name: &str, value: impl ToString) -> Self {
        self.with_all([(name, value.to_string())])
    }

    /// These and several more.
    pub(super) fn with_all(&self, more: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let mut labels = Self(String::with_capacity(self.0.len() + 64) + &self.0);
        more.into_iter().for_each(|(name, value)| labels.push(name.as_ref(), value.as_ref()));
        labels
    }

    /// These and one for each field of a flat structure. A null is an empty label.
    pub(super) fn with_fields(&self, fields: &impl serde::Serialize) -> Self {
        self.with_all(texts_of(fields).map(|(name, text)| (name, text.unwrap_or_default())))
    }
}

struct Number(f64);

impl Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            f64::INFINITY => f.write_str("+Inf"),
            f64::NEG_INFINITY => f.write_str("-Inf"),
            value => value.fmt(f),
        }
    }
}

/// The text of each family, by name.
#[derive(Default)]
pub(super) struct Families(BTreeMap<&'static str, String>);

struct Family<'a> {
    text: &'a mut String,
    name: &'static str,
    labels: &'a Labels,
}

impl Family<'_> {
    fn sample(&mut self, suffix: &str, label: impl Display, value: impl Display) {
        self.text.extend(["rdmapulse_", self.name, suffix, "{", &self.labels.0]);
        // Writing to a string cannot fail.
        let _ = writeln!(self.text, "{label}}} {value}");
    }

    fn total(&mut self, total: Total) {
        self.sample("_sum", "", Number(total.sum));
        self.sample("_count", "", total.count);
    }
}

impl Families {
    fn family<'a>(&'a mut self, (name, help): Name, kind: &str, labels: &'a Labels) -> Family<'a> {
        let head = || format!("# HELP rdmapulse_{name} {help}\n# TYPE rdmapulse_{name} {kind}\n");
        Family { text: self.0.entry(name).or_insert_with(head), name, labels }
    }

    pub(super) fn gauge(&mut self, name: Name, labels: &Labels, value: impl Into<f64>) {
        self.family(name, "gauge", labels).sample("", "", Number(value.into()));
    }

    pub(super) fn counter(&mut self, name: Name, labels: &Labels, value: f64) {
        self.family(name, "counter", labels).sample("", "", Number(value));
    }

    /// A counter for each value of one more label. The values must need no escaping.
    pub(super) fn counters(
        &mut self,
        name: Name,
        labels: &Labels,
        label: &str,
        counts: impl IntoIterator<Item = (impl Display, u64)>,
    ) {
        for (value, count) in counts {
            self.family(name, "counter", labels).sample("", format_args!(",{label}=\"{value}\""), count);
        }
    }

    pub(super) fn summary(
        &mut self,
        name: Name,
        labels: &Labels,
        total: Total,
        quantiles: impl IntoIterator<Item = (f64, f64)>,
    ) {
        let mut family = self.family(name, "summary", labels);
        for (share, value) in quantiles {
            family.sample("", format_args!(",quantile=\"{share}\""), Number(value));
        }
        family.total(total);
    }

    pub(super) fn histogram(&mut self, name: Name, labels: &Labels, total: Total, buckets: &[(f64, u64)]) {
        let mut family = self.family(name, "histogram", labels);
        for &(bound, count) in buckets.iter().chain(&[(f64::INFINITY, total.count)]) {
            family.sample("_bucket", format_args!(",le=\"{}\"", Number(bound)), count);
        }
        family.total(total);
    }

    /// The text of each family, in the order of their names.
    pub(super) fn into_texts(self) -> Vec<String> {
        self.0.into_values().collect()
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
        let expected = format!("# HELP rdmapulse_x Help.\n# TYPE rdmapulse_x gauge\n{sample} NaN\n{sample} +Inf\n");
        assert_eq!(out.into_texts(), [expected]);
    }
}
