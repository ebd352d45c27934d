//! The figures of a run of blocks, with intervals that allow for heavy tails and for bursts that resemble each other.

use std::cell::OnceCell;

use serde::{Deserialize, Serialize};

use super::block::Block;
use crate::measure::stats::distribution::seconds;
use crate::measure::stats::histogram::{Histogram, MergedHistogram};
use crate::measure::stats::poisson;
use crate::measure::stats::student::critical_value;

/// A quantile is unknown until this many samples lie beyond it.
const MIN_SAMPLES_BEYOND: f64 = 5.0;
pub const MIN_P99_SAMPLES: f64 = 100.0 * MIN_SAMPLES_BEYOND;
/// Fewer blocks say nothing of how much they vary.
const MIN_BLOCKS: usize = 4;
/// Beyond this, neighbours that resemble each other are a trend, which no correction can allow for.
const MAX_CORRELATION: f64 = 0.8;
const MIN_DEGREES_OF_FREEDOM: f64 = 3.0;
/// The share of the way to the minimum or the maximum within which a bound is read from the samples. The last samples
/// are too erratic.
const REACH: f64 = 0.8;

/// The most that one block can add to the jitter, as a share of what is typical. One stalled ping can otherwise double
/// the jitter of an hour. Such pings are the business of the p99 and the miss rate.
const MAX_JITTER_FROM_A_BLOCK: f64 = 0.05;

/// A stall takes this long, and this many times the median. The bin of a round trip of 10 ms starts a little lower.
const STALL_NS: f64 = 9.8e6;
const STALL_MEDIANS: f64 = 10.0;

type HistogramOf = fn(&Block) -> &Histogram;

/// What is compared. All but the first median and the miss rate leave out the first ping of each burst.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Statistic {
    /// In seconds.
    Median,
    /// In seconds.
    P99,
    /// Of the first ping of each burst, in seconds.
    #[strum(to_string = "first-ping median")]
    FirstMedian,
    /// The mean absolute difference of consecutive pings, in seconds.
    Jitter,
    /// The share of pings that missed the SLO.
    #[strum(to_string = "miss rate")]
    MissRate,
    /// The share of the time that was spent waiting in stalls, which can be too rare to move any other statistic.
    #[strum(to_string = "stalled time")]
    Stalled,
}

impl Statistic {
    /// Those that the daemon holds to a baseline. It counts every stall as misses anyway.
    pub const WATCHED: [Self; 5] = [Self::Median, Self::P99, Self::FirstMedian, Self::Jitter, Self::MissRate];

    /// Whether it is a share, whose change is a difference. The change of a time is a ratio.
    pub fn is_share(self) -> bool {
        matches!(self, Self::MissRate | Self::Stalled)
    }
}

/// A figure and its bounds. What is unknown is NaN.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Interval {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// Blocks, ready to give figures.
pub struct Sample<'a> {
    blocks: &'a [Block],
    first: MergedHistogram,
    later: MergedHistogram,
    outages_miss: bool,
    /// The median of the blocks' jitters, in nanoseconds.
    typical_step_ns: f64,
    stalls: OnceCell<(u64, f64)>,
}

/// The margin of a ratio of sums, given each block's two terms, such that it errs to one side with chance `risk`.
/// The variance is that between blocks, raised for the correlation of each with the next.
fn margin(terms: impl Iterator<Item = (f64, f64)>, risk: f64, min_error: f64) -> f64 {
    let terms: Vec<_> = terms.filter(|term| term.1 > 0.0).collect();
    if terms.len() < MIN_BLOCKS {
        return f64::NAN;
    }
    let (total, mean) = (terms.iter().map(|term| term.1).sum::<f64>(), ratio(terms.iter().copied()));
    let count = total.powi(2) / terms.iter().map(|term| term.1.powi(2)).sum::<f64>();
    let residuals: Vec<_> = terms.iter().map(|(part, whole)| part - mean * whole).collect();
    let squares = residuals.iter().map(|residual| residual.powi(2)).sum::<f64>().max(f64::MIN_POSITIVE);
    let lagged: f64 = residuals.windows(2).map(|two| two[0] * two[1]).sum();
    let correlation = (lagged / squares + 1.0 / count).clamp(0.0, MAX_CORRELATION);
    let variance = squares * count / (count - 1.0).max(0.1) * (1.0 + correlation) / (1.0 - correlation);
    let freedom =
        ((count - 1.0) * (1.0 - correlation.powi(2)) / (1.0 + correlation.powi(2))).max(MIN_DEGREES_OF_FREEDOM);
    critical_value(freedom, risk) * (variance.sqrt() / total).max(min_error)
}

fn ratio(terms: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (part, whole) = terms.fold((0.0, 0.0), |sum, term| (sum.0 + term.0, sum.1 + term.1));
    part / whole
}

impl<'a> Sample<'a> {
    /// A sample in which pings lost to an outage are misses.
    pub fn new(blocks: &'a [Block]) -> Self {
        let (first, later) = (
            MergedHistogram::of(blocks.iter().map(|it| &it.first)),
            MergedHistogram::of(blocks.iter().map(|it| &it.later)),
        );
        let with_steps = blocks.iter().filter(|block| block.steps > 0);
        let mut jitters: Vec<_> = with_steps.map(|block| block.steps_ns as f64 / block.steps as f64).collect();
        jitters.sort_by(f64::total_cmp);
        let typical_step_ns = jitters.get(jitters.len() / 2).copied().unwrap_or(0.0);
        Self { blocks, first, later, outages_miss: true, typical_step_ns, stalls: OnceCell::new() }
    }

    /// A sample in which pings lost to an outage do not count.
    pub fn while_up(blocks: &'a [Block]) -> Self {
        Self { outages_miss: false, ..Self::new(blocks) }
    }

    /// If the statistic is a quantile: its merged samples, where each block has them, and its share.
    fn quantile(&self, statistic: Statistic) -> Option<(&MergedHistogram, HistogramOf, f64)> {
        match statistic {
            Statistic::Median => Some((&self.later, |block| &block.later, 0.5)),
            Statistic::P99 => Some((&self.later, |block| &block.later, 0.99)),
            Statistic::FirstMedian => Some((&self.first, |block| &block.first, 0.5)),
            Statistic::Jitter | Statistic::MissRate | Statistic::Stalled => None,
        }
    }

    /// Each block's sum and count, for a statistic that is a mean.
    fn terms(&self, statistic: Statistic) -> impl Iterator<Item = (f64, f64)> {
        let spare_steps = MAX_JITTER_FROM_A_BLOCK * self.blocks.iter().map(|block| block.steps as f64).sum::<f64>();
        self.blocks.iter().map(move |block| match statistic {
            Statistic::Jitter => {
                let max_ns = self.typical_step_ns * (2.0 * block.steps as f64 + spare_steps);
                (seconds(max_ns.min(block.steps_ns as f64)), block.steps as f64)
            }
            _ if self.outages_miss => (block.missed.min(block.judged) as f64 + block.down as f64, block.weight()),
            _ => (block.missed.min(block.judged) as f64, block.judged as f64),
        })
    }

    /// How many round trips were stalls, and their share of the time that the sample covers.
    fn stalls(&self) -> (u64, f64) {
        *self.stalls.get_or_init(|| self.count_stalls())
    }

    fn count_stalls(&self) -> (u64, f64) {
        let shortest_ns = STALL_NS.max(STALL_MEDIANS * self.later.quantile(0.5));
        let mut count = 0;
        let mut stalled_ns = 0.0;
        let mut waiting_ns = 0.0;
        for (ns, samples) in self.first.bins().chain(self.later.bins()) {
            let sum_ns = ns as f64 * samples as f64;
            waiting_ns += sum_ns;
            if ns as f64 >= shortest_ns {
                count += samples;
                stalled_ns += sum_ns;
            }
        }
        let span = self.blocks.first().zip(self.blocks.last());
        let span_ms = span.map_or(0, |(first, last)| last.end_ms.saturating_sub(first.start_ms));
        (count, stalled_ns / waiting_ns.max(span_ms as f64 * 1e6))
    }

    /// The figure, or NaN if there are too few samples.
    pub fn value(&self, statistic: Statistic) -> f64 {
        match self.quantile(statistic) {
            Some((merged, _, share)) if merged.count() * (1.0 - share) < MIN_SAMPLES_BEYOND => f64::NAN,
            _ => self.rough_value(statistic),
        }
    }

    /// The figure, however few the samples.
    pub fn rough_value(&self, statistic: Statistic) -> f64 {
        match self.quantile(statistic) {
            Some((merged, _, share)) => seconds(merged.quantile(share)),
            None if statistic == Statistic::Stalled => self.stalls().1,
            None => ratio(self.terms(statistic).filter(|term| term.1 > 0.0)),
        }
    }

    /// The figure with bounds, each of which is wrong with chance `risk`.
    pub fn interval(&self, statistic: Statistic, risk: f64) -> Interval {
        let value = self.value(statistic);
        if value.is_nan() {
            return Interval { value, low: value, high: value };
        }
        if statistic == Statistic::Stalled {
            let count = self.stalls().0;
            let each = if count == 0 { 0.0 } else { value / count as f64 };
            return Interval {
                value,
                low: each * poisson::lower_bound(count, risk),
                high: (each * poisson::upper_bound(count, risk)).min(1.0),
            };
        }
        let Some((merged, histogram, share)) = self.quantile(statistic) else {
            return self.mean(statistic, value, risk);
        };
        // Woodruff's method: bound the share of samples below the quantile, and read those shares back as times.
        let level = merged.quantile(share);
        let terms = self.blocks.iter().map(histogram).map(|it| (it.below(level), it.count()));
        let margin = margin(terms, risk, (share * (1.0 - share) / merged.count()).sqrt());
        let bound = |room: f64| {
            let step = margin.min(REACH * room.abs());
            value * (merged.quantile(share + step.copysign(room)) / level).powf(margin / step)
        };
        let [low, high] = [-share, 1.0 - share].map(|room| if margin.is_nan() { margin } else { bound(room) });
        Interval { value, low, high }
    }

    /// The share of the pings that were sent and could not be judged. It is NaN if that was not recorded.
    pub fn unjudged_share(&self) -> f64 {
        let counts = self.blocks.iter().filter_map(|it| Some((it.unjudged? as f64, it.judged as f64)));
        ratio(counts.map(|(unjudged, judged)| (unjudged, unjudged + judged)))
    }

    fn mean(&self, statistic: Statistic, value: f64, risk: f64) -> Interval {
        if statistic == Statistic::Jitter {
            // A coarse clock can give every ping the same time.
            let factor = if value == 0.0 { 1.0 } else { (margin(self.terms(statistic), risk, 0.0) / value).exp() };
            return Interval { value, low: value / factor, high: value * factor };
        }
        // Seeing no miss does not prove that the miss rate is zero.
        let count: f64 = self.terms(statistic).map(|term| term.1).sum();
        let margin = margin(self.terms(statistic), risk, (value * (1.0 - value) / count + count.powi(-2)).sqrt());
        Interval { value, low: (value - margin).clamp(0.0, 1.0), high: (value + margin).clamp(0.0, 1.0) }
    }

    /// Later pings in seconds against `1 / (1 - quantile)`, as far into the tail as the samples allow.
    pub fn percentiles(&self) -> Vec<(f64, f64)> {
        let one_in = (0..).map(|step| 10_f64.powf((f64::from(step) + 0.1) / 12.0));
        let known = one_in.take_while(|one_in| one_in * MIN_SAMPLES_BEYOND <= self.later.count());
        known.map(|one_in| (one_in, seconds(self.later.quantile(1.0 - 1.0 / one_in)))).collect()
    }
}
