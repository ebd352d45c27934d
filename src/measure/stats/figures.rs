//! The figures of round trips from any source. Times are in seconds, and what is unknown is NaN, or null in JSON.

use serde::{Deserialize, Deserializer, Serialize};
use ts_rs::TS;

use super::counts::{Counts, Slo};
use super::distribution::{Distribution, WHOLE, seconds};
use super::miss_runs::MissRunSummary;
use super::slowest::SlowPing;
use super::stage_stats::{StageSeconds, StageTotals};
use super::tally::Tally;
use crate::base::units::Seconds;

/// The quantiles that are exported, in thousandths.
pub const QUANTILES: [u64; 6] = [0, 500, 900, 990, 999, WHOLE];

/// Reads a figure that JSON shows as null when it is unknown.
pub fn null_as_nan<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(f64::NAN))
}

/// A count, and a sum in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
pub struct Total {
    pub count: u64,
    pub sum: f64,
}

impl Total {
    pub fn add(&mut self, ns: u64) {
        *self = self.plus(Self { count: 1, sum: seconds(ns as f64) });
    }

    pub fn plus(self, other: Self) -> Self {
        Self { count: self.count + other.count, sum: self.sum + other.sum }
    }

    /// The mean, or NaN.
    pub fn mean(self) -> f64 {
        self.sum / self.count as f64
    }
}

/// The distribution of some round trips.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, TS)]
pub struct Quantiles {
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub min: f64,
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub median: f64,
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub p90: f64,
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub p99: f64,
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub p999: f64,
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub max: f64,
    pub mean: Option<f64>,
    /// A figure of this length or more is only a lower bound, because a ping was given up or could not be timed.
    pub at_least_from: Option<f64>,
    /// Samples in the window.
    pub samples: u64,
    /// All samples since the start.
    pub total: Total,
}

impl Default for Quantiles {
    fn default() -> Self {
        Self::of(&Distribution::default(), Total::default())
    }
}

impl Quantiles {
    pub fn of(times: &Distribution, total: Total) -> Self {
        let [min, median, p90, p99, p999, max] = QUANTILES.map(|thousandths| times.quantile(thousandths));
        let mean = (times.count() > 0).then(|| times.mean());
        Self {
            min,
            median,
            p90,
            p99,
            p999,
            max,
            mean,
            at_least_from: times.at_least_from(),
            samples: times.count(),
            total,
        }
    }

    /// In the order of [`QUANTILES`].
    pub fn values(&self) -> [f64; 6] {
        [self.min, self.median, self.p90, self.p99, self.p999, self.max]
    }

    /// Whether one of its figures is only a lower bound.
    pub fn is_lower_bound(&self, figure: f64) -> bool {
        self.at_least_from.is_some_and(|from| figure >= from)
    }

    /// One of its figures as text, such as `7.20 us` or `at least 10.0 ms`.
    pub fn show(&self, figure: f64) -> String {
        if self.is_lower_bound(figure) { format!("at least {}", Seconds(figure)) } else { Seconds(figure).to_string() }
    }
}

/// The three forms of jitter.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, TS)]
pub struct Jitter {
    /// The standard deviation.
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub stddev: f64,
    /// The mean absolute difference of consecutive pings in a burst.
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub ipdv: f64,
    /// The 99th percentile less the median.
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub spread: f64,
}

impl Default for Jitter {
    fn default() -> Self {
        Self { stddev: f64::NAN, ipdv: f64::NAN, spread: f64::NAN }
    }
}

/// What a recorder knows of its window.
#[derive(Clone, Debug, Default, Serialize, Deserialize, TS)]
pub struct Figures {
    #[serde(default)]
    pub rtt_seconds: Quantiles,
    /// Of the first ping of each burst, which meets cold caches. Only a probe has these.
    pub first_rtt_seconds: Option<Quantiles>,
    /// Of all but the first ping of each burst.
    pub later_rtt_seconds: Option<Quantiles>,
    #[serde(default)]
    pub jitter_seconds: Jitter,
    /// The mean of each stage of a round trip.
    pub stage_seconds: Option<StageSeconds>,
    pub window: Slo,
    /// The share of the judged round trips that were in time.
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub attainment: f64,
    /// The share of the scheduled round trips that were judged.
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub coverage: f64,
    /// When their trouble began, as their incidents tell, in seconds since the Unix epoch.
    pub missing_since: Option<f64>,
    /// When the last miss of the window was, in seconds since the Unix epoch.
    pub last_miss: Option<f64>,
    /// Only round trips that each have a time of their own can miss in a row.
    pub miss_runs: Option<MissRunSummary>,
    /// The round trips of `window`, by what became of them.
    #[serde(skip)]
    pub counts: Counts,
    #[serde(skip)]
    pub tally: Tally,
    /// Slowest first.
    #[serde(skip)]
    pub slowest: Vec<SlowPing>,
    /// Each bound in seconds, with the samples since the start that were not above it.
    #[serde(skip)]
    pub buckets: Vec<(f64, u64)>,
    /// The time in each stage since the start.
    #[serde(skip)]
    pub stages: StageTotals,
}

impl Figures {
    /// The p99 as a share of the deadline, if it is known.
    pub fn share_of_deadline(&self, deadline_seconds: f64) -> Option<f64> {
        Some(self.rtt_seconds.p99 / deadline_seconds).filter(|share| share.is_finite())
    }
}
