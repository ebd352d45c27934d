//! Which statistics of two samples can be compared.

use super::estimate::Statistic;
use super::identity::DEADLINE;
use crate::measure::fields::Fields;
use crate::measure::ping::spec::BACKGROUND;

/// What two samples of one method have in common.
#[derive(Clone, Copy)]
pub struct Comparable {
    has_same_deadline: bool,
    /// Whether its times follow the traffic of whatever job runs.
    follows_load: bool,
}

impl Comparable {
    pub fn new(method: &Fields, [before, after]: [&Fields; 2]) -> Self {
        Self {
            has_same_deadline: before.get(DEADLINE) == after.get(DEADLINE),
            follows_load: method.contains_key(BACKGROUND),
        }
    }

    /// Whether a rise in `statistic` would be a regression.
    pub fn has(self, statistic: Statistic) -> bool {
        match statistic {
            Statistic::MissRate => self.has_same_deadline,
            Statistic::Stalled => true,
            Statistic::Median | Statistic::P99 | Statistic::FirstMedian | Statistic::Jitter => !self.follows_load,
        }
    }
}
