//! A set of round trips: its quantiles within 1%, and its extremes and moments exactly.

use hdrhistogram::Histogram;

/// Quantiles are given in thousandths, which keeps the rule on too few samples exact.
pub const WHOLE: u64 = 1000;
/// A quantile is unknown until this many samples lie beyond it.
const LEAST_BEYOND: u64 = 5;

/// Samples in nanoseconds. Figures come out in seconds, and are NaN where unknown.
#[derive(Clone)]
pub struct Distribution {
    histogram: Histogram<u32>,
    min: u64,
    max: u64,
    sum: u128,
    sum_of_squares: u128,
}

impl Default for Distribution {
    fn default() -> Self {
        Self::with_digits(2)
    }
}

/// Nanoseconds as seconds.
pub fn seconds(ns: f64) -> f64 {
    ns / 1e9
}

impl Distribution {
    /// Empty, with quantiles good to this many significant digits, 5 at most.
    pub fn with_digits(digits: u8) -> Self {
        let histogram = Histogram::new(digits).expect("at most 5 digits");
        Self { histogram, min: u64::MAX, max: 0, sum: 0, sum_of_squares: 0 }
    }

    /// Adds a sample.
    pub fn record(&mut self, ns: u64) {
        // An hour, which no timeout reaches and no sum overflows on.
        let ns = ns.min(3_600_000_000_000);
        self.histogram.record(ns).expect("the histogram grows to fit");
        (self.min, self.max) = (self.min.min(ns), self.max.max(ns));
        self.sum += u128::from(ns);
        self.sum_of_squares += u128::from(ns).pow(2);
    }

    /// Adds all the samples of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.histogram.add(&other.histogram).expect("the histogram grows to fit");
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
    }

    /// How many samples there are.
    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    /// The least sample that `thousandths` of them do not exceed, unless too few lie beyond it.
    pub fn quantile(&self, thousandths: u64) -> f64 {
        let enough = thousandths == WHOLE || self.count() * (WHOLE - thousandths) >= LEAST_BEYOND * WHOLE;
        if enough { self.rank(thousandths) } else { f64::NAN }
    }

    /// The same, however few the samples.
    pub fn rank(&self, thousandths: u64) -> f64 {
        let count = self.count();
        seconds(match (count * thousandths).div_ceil(WHOLE) {
            _ if count == 0 => f64::NAN,
            0 | 1 => self.min as f64,
            rank if rank == count => self.max as f64,
            rank => {
                let top = self.histogram.value_at_quantile((rank as f64 - 0.5) / count as f64);
                self.histogram.median_equivalent(top).clamp(self.min, self.max) as f64
            }
        })
    }

    /// Each value that has samples, in nanoseconds and ascending, with how many it has.
    pub fn recorded(&self) -> impl Iterator<Item = (u64, u64)> {
        self.histogram.iter_recorded().map(|step| {
            let ns = self.histogram.median_equivalent(step.value_iterated_to()).clamp(self.min, self.max);
            (ns, step.count_at_value().into())
        })
    }

    /// The mean.
    pub fn mean(&self) -> f64 {
        seconds(self.sum as f64 / self.count() as f64)
    }

    /// The population standard deviation, of two samples or more.
    pub fn stddev(&self) -> f64 {
        let count = u128::from(self.count());
        if count < 2 {
            return f64::NAN;
        }
        // About the whole part of the mean, in integers, so that nothing cancels.
        let (whole, rest) = (self.sum / count, self.sum % count);
        let squares = self.sum_of_squares - whole * (self.sum + rest);
        let fraction = rest as f64 / count as f64;
        seconds((squares as f64 / count as f64 - fraction * fraction).max(0.0).sqrt())
    }
}
