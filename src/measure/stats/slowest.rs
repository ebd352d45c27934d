//! The slowest cycles of a loop or of a paced run, with their times.

use serde::Serialize;

use super::distribution::seconds;
use super::stage_stats::SLOWEST_KEPT;
use crate::measure::ping::outcome::{Ping, Timing};

/// One cycle, kept for being slow.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SlowCycle {
    /// When it began, in seconds since the Unix epoch.
    pub time: f64,
    pub outcome: &'static str,
    /// Its round trip, or for one that was not answered a lower bound.
    pub rtt_seconds: f64,
}

/// The slowest of any number of cycles, slowest first.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Slowest(Vec<SlowCycle>);

impl Slowest {
    fn insert(&mut self, cycle: SlowCycle) {
        self.0.insert(self.0.partition_point(|slower| slower.rtt_seconds >= cycle.rtt_seconds), cycle);
        self.0.truncate(SLOWEST_KEPT);
    }

    /// Adds the pings whose times are their own. `time_of` gives the time of a ping by its index.
    pub fn record(&mut self, pings: &[Ping], time_of: impl Fn(usize) -> f64) {
        for (index, ping) in pings.iter().enumerate() {
            let rtt_seconds = seconds(ping.rtt_ns as f64);
            let is_slower = self.0.get(SLOWEST_KEPT - 1).is_none_or(|last| rtt_seconds > last.rtt_seconds);
            if is_slower && ping.is_judged() && !matches!(ping.timing, Timing::Estimated | Timing::Unknown) {
                self.insert(SlowCycle { time: time_of(index), outcome: ping.outcome.into(), rtt_seconds });
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|&cycle| self.insert(cycle));
    }

    pub fn cycles(&self) -> &[SlowCycle] {
        &self.0
    }
}
