//! A set of round trips: its quantiles to the width of a bin, and its extremes and moments exactly.

use super::histogram::MAX_NS;
use crate::measure::ping::outcome::Ping;

/// Quantiles are given in thousandths, which keeps the rule on too few samples exact.
pub const WHOLE: u64 = 1000;
/// A quantile is unknown until this many samples lie beyond it.
pub const MIN_SAMPLES_BEYOND: u64 = 5;

pub fn seconds(ns: f64) -> f64 {
    ns / 1e9
}

/// How many bins a power of two is cut into, as a power of two itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// Quantiles are within 0.4%.
    #[default]
    Usual = 7,
    /// Quantiles are within 0.05%.
    Fine = 10,
}

impl Precision {
    fn bin_of(self, ns: u64) -> u64 {
        let shift = ns.max(1).ilog2().saturating_sub(self as u32);
        (u64::from(shift) << self as u32) + (ns >> shift)
    }

    fn middle_of(self, bin: u64) -> u64 {
        let shift = (bin >> self as u32).saturating_sub(1);
        let start = (bin - (shift << self as u32)) << shift;
        start + (1 << shift) / 2
    }
}

/// A bin's number in the high 16 bits and its count in the rest. A pair keeps thousands of these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Bin(u64);

impl Bin {
    const COUNT_BITS: u32 = 48;

    fn number(self) -> u64 {
        self.0 >> Self::COUNT_BITS
    }

    fn count(self) -> u64 {
        self.0 & ((1 << Self::COUNT_BITS) - 1)
    }
}

/// The bins that hold samples, ascending.
#[derive(Clone, Default)]
struct Bins(Vec<Bin>);

impl Bins {
    fn add(&mut self, number: u64) {
        match self.0.binary_search_by_key(&number, |bin| bin.number()) {
            Ok(place) => self.0[place].0 += 1,
            Err(place) => self.0.insert(place, Bin(number << Bin::COUNT_BITS | 1)),
        }
    }

    fn merge(&mut self, other: &Self) {
        self.0.extend(&other.0);
        self.0.sort();
        self.0.dedup_by(|next, kept| {
            let is_same = next.number() == kept.number();
            if is_same {
                kept.0 += next.count();
            }
            is_same
        });
    }

    fn count_up_to(&self, number: u64) -> u64 {
        self.0.iter().take_while(|bin| bin.number() <= number).map(|bin| bin.count()).sum()
    }
}

/// What is known of samples exactly.
#[derive(Clone, Copy)]
struct Moments {
    count: u64,
    min: u64,
    max: u64,
    /// The extremes of the samples that are not merely lower bounds.
    min_timed: u64,
    max_timed: u64,
    /// The shortest wait that ended in a timeout or an error.
    min_given_up: u64,
    sum: u128,
    sum_of_squares: u128,
}

impl Default for Moments {
    fn default() -> Self {
        Self {
            count: 0,
            min: u64::MAX,
            max: 0,
            min_timed: u64::MAX,
            max_timed: 0,
            min_given_up: u64::MAX,
            sum: 0,
            sum_of_squares: 0,
        }
    }
}

impl Moments {
    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.min_timed = self.min_timed.min(other.min_timed);
        self.max_timed = self.max_timed.max(other.max_timed);
        self.min_given_up = self.min_given_up.min(other.min_given_up);
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
    }
}

/// Samples in nanoseconds. Figures come out in seconds, and are NaN where unknown.
#[derive(Clone, Default)]
pub struct Distribution {
    precision: Precision,
    samples: Bins,
    /// The samples that are only lower bounds.
    lower_bounds: Bins,
    moments: Moments,
}

impl Distribution {
    pub fn new(precision: Precision) -> Self {
        Self { precision, ..Self::default() }
    }

    /// Adds a ping, if it says anything of the round trip.
    pub fn add(&mut self, ping: &Ping) {
        let Some(ns) = ping.sample_ns().map(|ns| ns.min(MAX_NS)) else { return };
        let bin = self.precision.bin_of(ns);
        self.samples.add(bin);
        let mut moments = Moments {
            count: 1,
            min: ns,
            max: ns,
            sum: ns.into(),
            sum_of_squares: u128::from(ns).pow(2),
            ..Moments::default()
        };
        if ping.is_lower_bound() {
            self.lower_bounds.add(bin);
        } else {
            moments.min_timed = ns;
            moments.max_timed = ns;
        }
        if ping.was_given_up() {
            moments.min_given_up = ns;
        }
        self.moments.merge(&moments);
    }

    /// Adds the samples of `other`, which has the same precision unless either is empty.
    pub fn merge(&mut self, other: &Self) {
        if self.count() == 0 {
            self.precision = other.precision;
        }
        self.samples.merge(&other.samples);
        self.lower_bounds.merge(&other.lower_bounds);
        self.moments.merge(&other.moments);
    }

    pub fn count(&self) -> u64 {
        self.moments.count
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
        if self.lower_bounds.0.is_empty() || thousandths == WHOLE {
            return value;
        }
        if thousandths == 0 {
            return if self.moments.min_timed == u64::MAX { f64::NAN } else { seconds(self.moments.min_timed as f64) };
        }
        let ceiling = self.precision.bin_of((value * 1.1e9) as u64);
        let surely_below = self.samples.count_up_to(ceiling) - self.lower_bounds.count_up_to(ceiling);
        if surely_below >= (self.count() * thousandths).div_ceil(WHOLE).max(1) { value } else { f64::NAN }
    }

    /// Like [`Self::settled_rank`], with each lower bound taken as an exact time.
    pub fn rank(&self, thousandths: u64) -> f64 {
        let rank = (self.count() * thousandths).div_ceil(WHOLE);
        if self.count() > 0 && rank <= 1 {
            return seconds(self.moments.min as f64);
        }
        if self.count() > 0 && rank == self.count() {
            return seconds(self.moments.max as f64);
        }
        let mut seen = 0;
        for (ns, count) in self.recorded() {
            seen += count;
            if seen >= rank {
                // The waits that were given up all lasted the timeout, and the middle of their bin is not that.
                let given_up = self.moments.min_given_up;
                let is_given_up = self.precision.bin_of(ns) == self.precision.bin_of(given_up);
                return seconds(if is_given_up { given_up } else { ns } as f64);
            }
        }
        f64::NAN
    }

    /// The time from which its figures are only lower bounds, if there is one. Any ping that was given up could have
    /// been the slowest of all.
    pub fn at_least_from(&self) -> Option<f64> {
        let Moments { max, max_timed, min_given_up, .. } = self.moments;
        if min_given_up != u64::MAX {
            return Some(seconds(min_given_up as f64));
        }
        (max > max_timed).then(|| seconds(max as f64))
    }

    /// Each value that has samples, in nanoseconds and ascending, with how many it has.
    pub fn recorded(&self) -> impl Iterator<Item = (u64, u64)> {
        self.samples.0.iter().map(|bin| {
            let ns = self.precision.middle_of(bin.number()).clamp(self.moments.min, self.moments.max);
            (ns, bin.count())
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
    use crate::measure::ping::outcome::Outcome;

    proptest! {
        #[test]
        fn two_halves_merge_into_the_whole(samples in prop::collection::vec((0..64_u32, any::<u64>()), 1..200)) {
            let [mut whole, mut even, mut odd] = [(); 3].map(|()| Distribution::new(Precision::Fine));
            for (index, (shift, ns)) in samples.into_iter().enumerate() {
                let ping = Ping::measured(Outcome::Ok, ns >> shift);
                whole.add(&ping);
                if index % 2 == 0 { even.add(&ping) } else { odd.add(&ping) }
            }
            even.merge(&odd);
            prop_assert!(whole.recorded().eq(even.recorded()) && whole.mean() == even.mean());
        }

        #[test]
        fn the_middle_of_a_bin_is_as_near_as_its_precision_says(shift in 0..42_u32, ns in 0..=MAX_NS) {
            let ns = ns >> shift;
            for (precision, error) in [(Precision::Usual, 0.004), (Precision::Fine, 0.0005)] {
                let bin = precision.bin_of(ns);
                prop_assert!(bin < 1 << 16 && precision.middle_of(bin).abs_diff(ns) as f64 <= error * ns as f64);
            }
        }
    }
}
