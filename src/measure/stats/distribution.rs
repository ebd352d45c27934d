//! A set of round trips: its quantiles within 1%, and its extremes and moments exactly.

use super::histogram::{Histogram, MAX_NS};
use crate::measure::ping::outcome::Ping;

/// Quantiles are given in thousandths, which keeps the rule on too few samples exact.
pub const WHOLE: u64 = 1000;
/// A quantile is unknown until this many samples lie beyond it.
const MIN_SAMPLES_BEYOND: u64 = 5;

/// The bins of an HDR histogram of two significant digits.
type Bins = Histogram<7>;

/// What is known of samples exactly.
#[derive(Clone, Copy)]
struct Moments {
    min: u64,
    /// The least sample that is not merely a lower bound.
    min_timed: u64,
    max: u64,
    sum: u128,
    sum_of_squares: u128,
}

impl Default for Moments {
    fn default() -> Self {
        Self { min: u64::MAX, min_timed: u64::MAX, max: 0, sum: 0, sum_of_squares: 0 }
    }
}

impl Moments {
    /// Adds a sample, and returns it capped at an hour, which no timeout reaches and no sum overflows on.
    fn record(&mut self, ns: u64, is_lower_bound: bool) -> u64 {
        let ns = ns.min(MAX_NS);
        let min_timed = if is_lower_bound { u64::MAX } else { ns };
        self.merge(Self { min: ns, min_timed, max: ns, sum: ns.into(), sum_of_squares: u128::from(ns).pow(2) });
        ns
    }

    fn merge(&mut self, other: Self) {
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.min_timed = self.min_timed.min(other.min_timed);
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
    }
}

/// Samples in the bins of a default [`Distribution`], with no room for the empty ones. A pair keeps twenty of these,
/// and its pings fill a few dozen bins of over a thousand.
#[derive(Default)]
pub struct CompactSamples {
    bins: Bins,
    /// The samples that are only lower bounds.
    lower_bounds: Bins,
    moments: Moments,
}

impl CompactSamples {
    /// Adds a ping, if it says anything of the round trip.
    pub fn add(&mut self, ping: &Ping) {
        let Some(ns) = ping.sample_ns() else { return };
        self.bins.record(self.moments.record(ns, ping.is_lower_bound()), 1);
        if ping.is_lower_bound() {
            self.lower_bounds.record(ns, 1);
        }
    }
}

/// Samples in nanoseconds. Figures come out in seconds, and are NaN where unknown.
#[derive(Clone)]
pub struct Distribution {
    histogram: hdrhistogram::Histogram<u64>,
    /// The samples that are only lower bounds.
    lower_bounds: Bins,
    moments: Moments,
}

impl Default for Distribution {
    fn default() -> Self {
        Self::with_digits(2)
    }
}

pub fn seconds(ns: f64) -> f64 {
    ns / 1e9
}

impl Distribution {
    /// An empty distribution whose quantiles are good to this many significant digits, 5 at most.
    pub fn with_digits(digits: u8) -> Self {
        let histogram = hdrhistogram::Histogram::new(digits).expect("at most 5 digits");
        Self { histogram, lower_bounds: Bins::default(), moments: Moments::default() }
    }

    pub fn record(&mut self, ns: u64) {
        self.histogram.record(self.moments.record(ns, false)).expect("the histogram grows to fit");
    }

    /// Adds a ping, if it says anything of the round trip.
    pub fn add(&mut self, ping: &Ping) {
        let Some(ns) = ping.sample_ns() else { return };
        self.histogram.record(self.moments.record(ns, ping.is_lower_bound())).expect("the histogram grows to fit");
        if ping.is_lower_bound() {
            self.lower_bounds.record(ns, 1);
        }
    }

    pub fn merge(&mut self, other: &CompactSamples) {
        // The greatest first, so that it grows once.
        for (start, count) in other.bins.bins().rev() {
            self.histogram.record_n(start, count.into()).expect("the histogram grows to fit");
        }
        other.lower_bounds.bins().for_each(|(start, count)| self.lower_bounds.record(start, count));
        self.moments.merge(other.moments);
    }

    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    /// The least sample that `thousandths` of them do not exceed, unless too few lie beyond it.
    pub fn quantile(&self, thousandths: u64) -> f64 {
        let enough = thousandths == WHOLE || self.count() * (WHOLE - thousandths) >= MIN_SAMPLES_BEYOND * WHOLE;
        if enough { self.settled_rank(thousandths) } else { f64::NAN }
    }

    /// Like [`Self::quantile`], however few the samples. It is NaN if those that are only lower bounds could raise it
    /// by over 10%. The minimum is the shortest that was timed, and the maximum is the longest time known.
    pub fn settled_rank(&self, thousandths: u64) -> f64 {
        let value = self.rank(thousandths);
        if self.lower_bounds.count() == 0.0 || thousandths == WHOLE {
            return value;
        }
        if thousandths == 0 {
            return if self.moments.min_timed == u64::MAX { f64::NAN } else { seconds(self.moments.min_timed as f64) };
        }
        let ceiling_ns = self.histogram.highest_equivalent((value * 1.1e9) as u64);
        let open = self.lower_bounds.bins().filter(|bin| bin.0 <= ceiling_ns).map(|bin| u64::from(bin.1)).sum();
        let surely_below = self.histogram.count_between(0, ceiling_ns).saturating_sub(open);
        if surely_below >= (self.count() * thousandths).div_ceil(WHOLE).max(1) { value } else { f64::NAN }
    }

    /// Like [`Self::settled_rank`], with each lower bound taken as an exact time.
    pub fn rank(&self, thousandths: u64) -> f64 {
        let count = self.count();
        seconds(match (count * thousandths).div_ceil(WHOLE) {
            _ if count == 0 => f64::NAN,
            0 | 1 => self.moments.min as f64,
            rank if rank == count => self.moments.max as f64,
            rank => {
                let top = self.histogram.value_at_quantile((rank as f64 - 0.5) / count as f64);
                self.histogram.median_equivalent(top).clamp(self.moments.min, self.moments.max) as f64
            }
        })
    }

    /// Each value that has samples, in nanoseconds and ascending, with how many it has.
    pub fn recorded(&self) -> impl Iterator<Item = (u64, u64)> {
        self.histogram.iter_recorded().map(|step| {
            let ns =
                self.histogram.median_equivalent(step.value_iterated_to()).clamp(self.moments.min, self.moments.max);
            (ns, step.count_at_value())
        })
    }

    pub fn mean(&self) -> f64 {
        seconds(self.moments.sum as f64 / self.count() as f64)
    }

    /// The population standard deviation, of two samples or more.
    pub fn stddev(&self) -> f64 {
        let count = u128::from(self.count());
        if count < 2 {
            return f64::NAN;
        }
        // About the whole part of the mean, in integers, so that nothing cancels.
        let (whole, rest) = (self.moments.sum / count, self.moments.sum % count);
        let squares = self.moments.sum_of_squares - whole * (self.moments.sum + rest);
        let fraction = rest as f64 / count as f64;
        seconds((squares as f64 / count as f64 - fraction * fraction).max(0.0).sqrt())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn sparse_samples_give_the_same_distribution(samples in prop::collection::vec((0..64_u32, any::<u64>()), 1..200)) {
            let (mut direct, mut merged, mut sparse) = (Distribution::default(), Distribution::default(), CompactSamples::default());
            for ns in samples.into_iter().map(|(shift, ns)| ns >> shift) {
                direct.record(ns);
                sparse.add(&Ping::measured(crate::measure::ping::outcome::Outcome::Ok, ns));
            }
            merged.merge(&sparse);
            prop_assert!(direct.recorded().eq(merged.recorded()) && direct.mean() == merged.mean());
        }
    }
}
