//! Reduces a distribution to the bars of a histogram or the points of a percentile curve.

use serde::Serialize;

use crate::measure::stats::distribution::{Distribution, WHOLE, seconds};

const BINS: usize = 16;
/// Points of a percentile curve for each tenfold step into the tail.
const POINTS_PER_NINE: u32 = 12;

/// One bar of a histogram.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Bin {
    /// The upper edge. The lower edge is that of the previous bin, or the minimum.
    pub up_to_seconds: f64,
    pub count: u64,
}

/// Bins of equal ratio from the minimum to the 99th percentile, and one for all beyond.
pub fn histogram(rtt: &Distribution) -> Vec<Bin> {
    let [min, p99, max] = [0, 990, WHOLE].map(|thousandths| rtt.rank(thousandths));
    let inner = (1..BINS).map(|step| min * (p99 / min).powf(step as f64 / BINS as f64)).filter(|&edge| edge < p99);
    let edges = inner.chain([p99, max]).filter(|edge| edge.is_finite());
    let mut bins: Vec<_> = edges.map(|up_to_seconds| Bin { up_to_seconds, count: 0 }).collect();
    bins.dedup();
    for (ns, count) in rtt.recorded() {
        let index = bins.partition_point(|bin| bin.up_to_seconds < seconds(ns as f64));
        bins[index].count += count;
    }
    bins
}

/// Round trips in seconds against `1 / (1 - quantile)`, from the minimum to the maximum.
pub fn percentiles(rtt: &Distribution) -> Vec<(f64, f64)> {
    let total = rtt.count() as f64;
    let one_in = (0..).map(|step| 10_f64.powf(f64::from(step) / f64::from(POINTS_PER_NINE)));
    let mut wanted = one_in.take_while(|&one_in| one_in < total).peekable();
    let (mut points, mut seen) = (Vec::new(), 0);
    for (ns, count) in rtt.recorded() {
        seen += count;
        while let Some(one_in) = wanted.next_if(|one_in| total - total / one_in <= seen as f64) {
            points.push((one_in, seconds(ns as f64)));
        }
    }
    points.extend((seen > 0).then(|| (total, rtt.rank(WHOLE))));
    points
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::measure::ping::outcome::{Outcome, Ping};
    use crate::measure::stats::distribution::Precision;

    fn of(samples: impl IntoIterator<Item = u64>) -> Distribution {
        let mut rtt = Distribution::new(Precision::Fine);
        for ns in samples {
            rtt.add(&Ping::measured(Outcome::Ok, ns));
        }
        rtt
    }

    #[test]
    fn the_curve_passes_through_the_percentiles() {
        let curve = percentiles(&of((1..=10_000).map(|us| us * 1000)));
        for (one_in, expected) in [(1.0, 1e-6), (10.0, 9e-3), (100.0, 9.9e-3), (10_000.0, 1e-2)] {
            let (_, found) = curve.iter().find(|point| (point.0 / one_in - 1.0).abs() < 1e-9).unwrap();
            assert!((found / expected - 1.0).abs() < 2e-3, "1 in {one_in}: {found}");
        }
    }

    proptest! {
        #[test]
        fn every_sample_is_in_one_bin(samples in prop::collection::vec(0..1_000_000_000_u64, 0..300)) {
            let bins = histogram(&of(samples.iter().copied()));
            prop_assert_eq!(bins.iter().map(|bin| bin.count).sum::<u64>(), samples.len() as u64);
            prop_assert!(bins.is_sorted_by(|a, b| a.up_to_seconds < b.up_to_seconds));
        }
    }
}
