//! Round trips since the start, in the buckets of a Prometheus histogram.

use std::time::Duration;

use super::distribution::seconds;
use super::figures::Total;
use crate::base::clock::nanos;
use crate::measure::ping::outcome::Ping;

#[derive(Clone, Debug)]
pub struct BucketCounts {
    bounds_ns: Vec<u64>,
    /// Samples in each bucket alone. Those above the last bound are only in the totals.
    buckets: Vec<u64>,
    /// The first ping of each burst.
    pub first: Total,
    /// The other pings.
    pub later: Total,
}

impl BucketCounts {
    /// `bounds` are the upper bounds of the buckets, in rising order.
    pub fn new(bounds: &[Duration]) -> Self {
        let bounds_ns = bounds.iter().copied().map(nanos).collect();
        Self { bounds_ns, buckets: vec![0; bounds.len()], first: Total::default(), later: Total::default() }
    }

    /// Adds the pings of one burst.
    pub fn record(&mut self, pings: &[Ping]) {
        for (index, ping) in pings.iter().enumerate() {
            let Some(ns) = ping.sample_ns() else { continue };
            if index == 0 { &mut self.first } else { &mut self.later }.add(ns);
            if let Some(bucket) = self.buckets.get_mut(self.bounds_ns.partition_point(|&bound| bound < ns)) {
                *bucket += 1;
            }
        }
    }

    /// Each bound in seconds, with the samples that were not above it.
    pub fn buckets(&self) -> Vec<(f64, u64)> {
        let cumulative = self.buckets.iter().scan(0, |below, count| {
            *below += count;
            Some(*below)
        });
        self.bounds_ns.iter().map(|&ns| seconds(ns as f64)).zip(cumulative).collect()
    }
}
