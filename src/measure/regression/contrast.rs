//! Whether one statistic is worse in one sample than in another.

use serde::Serialize;

use super::estimate::{Interval, Sample, Statistic};
use super::settings::Thresholds;
use crate::measure::verdict::RULED_OUT;

/// A rise of the jitter by less than this share of the median is a tick of the clock.
const MIN_JITTER_RISE: f64 = 0.01;
/// With a deadline near the bulk of the pings, the least drift moves the miss rate by points. So to count as a
/// regression it must also grow by this factor.
const MIN_MISS_FACTOR: f64 = 2.0;
/// What an idle host leaves unjudged at most. It stands in where a baseline does not say.
pub(super) const USUAL_UNJUDGED_SHARE: f64 = 0.02;

/// Two samples, and what would count as a difference.
#[derive(Clone, Copy)]
pub struct Contrast<'a> {
    /// The reference.
    pub before: &'a Sample<'a>,
    /// The sample that is judged.
    pub after: &'a Sample<'a>,
    pub thresholds: &'a Thresholds,
}

/// One statistic in both samples.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Finding {
    pub before: Interval,
    pub after: Interval,
    /// The rise as a share of `before`; for the miss rate, as a share of all pings.
    pub change: Interval,
    /// Whether all of `change` is beyond the threshold.
    pub regressed: bool,
    /// Whether it would be, were the samples to change places.
    pub improved: bool,
    /// The least change that counts.
    pub threshold: f64,
}

impl Finding {
    /// Whether a rise of twice the threshold has been ruled out.
    pub fn is_bounded(&self) -> bool {
        self.change.high < RULED_OUT * self.threshold
    }

    /// Whether the best guess of the change is past the threshold.
    pub fn looks_worse(&self) -> bool {
        self.change.value > self.threshold
    }

    /// How many times as many samples it would take before and after, to prove the rise or to rule it out.
    pub fn samples_needed(&self, statistic: Statistic) -> [f64; 2] {
        let [to, _] = scale(statistic);
        let level = |change: f64| if statistic.is_share() { change } else { change.ln_1p() };
        let Self { before, after, change, threshold, .. } = *self;
        let (room, bounds) = if self.looks_worse() {
            (level(change.value) - level(threshold), [before.high, after.low])
        } else {
            (level(RULED_OUT * threshold) - level(change.value), [before.low, after.high])
        };
        // Each side's margin, squared, as a share of the room. It falls in proportion to the samples.
        let [old, new] = [(before.value, bounds[0]), (after.value, bounds[1])]
            .map(|(value, bound)| ((to(bound) - to(value)) / room).powi(2));
        match (old < 0.5, new < 0.5) {
            (true, _) => [1.0, new / (1.0 - old)],
            (_, true) => [old / (1.0 - new), 1.0],
            _ => [2.0 * old, 2.0 * new],
        }
    }
}

/// To the scale on which a change is a difference, and from a difference on that scale back to a change.
fn scale(statistic: Statistic) -> [fn(f64) -> f64; 2] {
    match statistic {
        _ if statistic.is_share() => [|share| share, |difference| difference],
        // A picosecond keeps the logarithm of no jitter at all finite.
        _ => [|time| (time + 1e-12).ln(), f64::exp_m1],
    }
}

fn change(statistic: Statistic, before: f64, after: f64) -> f64 {
    match statistic {
        _ if statistic.is_share() => after - before,
        _ if after == before => 0.0,
        _ => after / before - 1.0,
    }
}

/// Bounds on the change from those of each side, which need not be symmetric (Zou and Donner's MOVER).
fn bounded_change(statistic: Statistic, before: Interval, after: Interval) -> Interval {
    let [to, back] = scale(statistic);
    let centre = to(after.value) - to(before.value);
    let margin = |of_after, of_before| (to(of_after) - to(after.value)).hypot(to(of_before) - to(before.value));
    Interval {
        value: change(statistic, before.value, after.value),
        low: back(centre - margin(after.low, before.high)),
        high: back(centre + margin(after.high, before.low)),
    }
}

impl Contrast<'_> {
    /// The least change that counts.
    pub fn threshold(&self, statistic: Statistic) -> f64 {
        let Thresholds { median, p99, jitter, miss_rate, stalled } = self.thresholds;
        let doubling = || (MIN_MISS_FACTOR - 1.0) * self.before.value(statistic).min(0.25);
        match statistic {
            Statistic::Median | Statistic::FirstMedian => median.0,
            Statistic::P99 => p99.0,
            Statistic::Jitter => jitter
                .0
                .max(MIN_JITTER_RISE * self.before.value(Statistic::Median) / self.before.value(statistic))
                .min(1e6),
            Statistic::MissRate => miss_rate.0.max(doubling()),
            Statistic::Stalled => stalled.0.max(doubling()),
        }
    }

    /// The change as a multiple of the threshold, with no regard to chance. It is NaN if unknown.
    pub fn excess(&self, statistic: Statistic) -> f64 {
        self.excess_of(statistic, self.after.value(statistic))
    }

    /// Like [`Self::excess`], with the given figure in place of that of the judged sample.
    pub fn excess_of(&self, statistic: Statistic, after: f64) -> f64 {
        change(statistic, self.before.value(statistic), after) / self.threshold(statistic)
    }

    /// The statistic in both samples and its change, with bounds of which each is wrong with chance `risk`.
    pub fn finding(&self, statistic: Statistic, risk: f64) -> Finding {
        let (before, after) = (self.before.interval(statistic, risk), self.after.interval(statistic, risk));
        let (change, reversed) = (bounded_change(statistic, before, after), bounded_change(statistic, after, before));
        let improved = reversed.low > Self { before: self.after, after: self.before, ..*self }.threshold(statistic);
        let threshold = self.threshold(statistic);
        Finding { before, after, change, regressed: change.low > threshold, improved, threshold }
    }

    /// Says so if so many more pings could not be judged that they may hide a rise in misses.
    pub fn lost_coverage(&self) -> Option<String> {
        let (recorded, after) = (self.before.unjudged_share(), self.after.unjudged_share());
        let before = if recorded.is_nan() { USUAL_UNJUDGED_SHARE } else { recorded };
        let is_lost =
            after - before > RULED_OUT * self.threshold(Statistic::MissRate) && after > MIN_MISS_FACTOR * before;
        is_lost.then(|| {
            format!(
                "{:.1}% of its pings could not be judged, against {} before; give each end an idle core and GPU",
                100.0 * after,
                if recorded.is_nan() { "an unknown share".into() } else { format!("{:.1}%", 100.0 * before) }
            )
        })
    }
}
