//! The time that round trips spend in each of their stages.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::distribution::seconds;
use crate::measure::ping::stages::Stages;

/// Time by stage, over some pings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StageTotals {
    pub pings: u64,
    pub sum: Stages,
}

/// A figure for each stage.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct StageSeconds {
    pub post: f64,
    pub turnaround: f64,
    pub transit: f64,
}

impl StageTotals {
    /// Adds the pings of a burst that have stages.
    pub fn add(&mut self, stages: &[Option<Stages>]) {
        for &sum in stages.iter().flatten() {
            *self = self.plus(Self { pings: 1, sum });
        }
    }

    pub fn plus(self, Self { pings, sum }: Self) -> Self {
        let Stages { post, turnaround, transit } = self.sum;
        let sum =
            Stages { post: post + sum.post, turnaround: turnaround + sum.turnaround, transit: transit + sum.transit };
        Self { pings: self.pings + pings, sum }
    }

    /// The sum of each stage in seconds, divided by `divisor`.
    pub fn seconds(&self, divisor: u64) -> StageSeconds {
        let of = |ns: u64| seconds(ns as f64 / divisor as f64);
        StageSeconds { post: of(self.sum.post), turnaround: of(self.sum.turnaround), transit: of(self.sum.transit) }
    }
}
