//! Which statistics of two samples can be compared, and by which thresholds.

use super::estimate::Statistic;
use super::identity::DEADLINE;
use super::settings::{Rise, Thresholds};
use crate::measure::conditions::Conditions;
use crate::measure::fields::Fields;
use crate::measure::method::stops_the_job;
use crate::measure::ping::spec::BACKGROUND;

/// A threshold is this many times as high where a job alone can move its statistic by about the usual threshold.
const ALLOWANCE_FOR_A_JOB: f64 = 3.0;

/// Which times of two samples can be compared. Their misses always can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Times {
    All,
    /// Both had a job. Each job leaves the caches in a state of its own, which the first ping of a burst meets. So that
    /// is left out, and the tail and the jitter have the allowance.
    BesideJobs,
    /// Likewise, and only one of them is known to have had a job. So the median has the allowance too.
    BesideOneJob,
    /// Both were under load. Jobs differ, and so do the tails that their traffic causes.
    Median,
    None,
}

/// What two samples of one method have in common.
#[derive(Clone, Copy, Debug)]
pub struct Comparable {
    has_same_deadline: bool,
    times: Times,
    /// Whether their conditions are alike.
    pub is_alike: bool,
}

/// Whether the median follows the traffic of whatever job runs.
fn follows_load(method: &Fields, environment: &Fields, conditions: Conditions) -> bool {
    let sees_the_job = || method.get("engine").is_none_or(|engine| !stops_the_job(engine, environment));
    method.contains_key(BACKGROUND) || conditions.is_loaded && sees_the_job()
}

/// Whether two samples can be compared by their times.
pub fn are_alike([before, after]: [Conditions; 2]) -> bool {
    let stands_in = |one: Conditions, other: Conditions| one.is_unrecorded() && other.resembles_unrecorded();
    before == after || stands_in(before, after) || stands_in(after, before)
}

impl Comparable {
    /// Each array holds what was so before, and what was so after.
    pub fn new(method: &Fields, environments: [&Fields; 2], conditions: [Conditions; 2]) -> Self {
        let (is_alike, [before, after]) = (are_alike(conditions), conditions);
        let times = if !is_alike || follows_load(method, environments[1], after) {
            Times::None
        } else if after.is_loaded {
            Times::Median
        } else if before.has_job() != after.has_job() {
            Times::BesideOneJob
        } else if after.has_job() {
            Times::BesideJobs
        } else {
            Times::All
        };
        Self { has_same_deadline: environments[0].get(DEADLINE) == environments[1].get(DEADLINE), times, is_alike }
    }

    /// Whether a rise in `statistic` would be a regression.
    pub fn has(self, statistic: Statistic) -> bool {
        match statistic {
            Statistic::MissRate => self.has_same_deadline,
            Statistic::Stalled => true,
            Statistic::Median => self.times != Times::None,
            Statistic::P99 | Statistic::Jitter => !matches!(self.times, Times::Median | Times::None),
            Statistic::FirstMedian => self.times == Times::All,
        }
    }

    pub fn thresholds(self, usual: &Thresholds) -> Thresholds {
        let with_allowance = |Rise(usual)| Rise(ALLOWANCE_FOR_A_JOB * usual);
        let beside_jobs = Thresholds { p99: with_allowance(usual.p99), jitter: with_allowance(usual.jitter), ..*usual };
        match self.times {
            Times::BesideJobs => beside_jobs,
            Times::BesideOneJob => Thresholds { median: with_allowance(usual.median), ..beside_jobs },
            Times::All | Times::Median | Times::None => *usual,
        }
    }
}
