//! The slowest round trips, with their times.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::distribution::seconds;
use crate::measure::ping::outcome::{Outcome, Ping, Timing};
use crate::measure::ping::stages::Stages;

/// How many of the slowest are kept and shown.
pub const SLOWEST_KEPT: usize = 20;

/// One round trip, kept for being slow.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct SlowPing {
    /// When it began, in seconds since the Unix epoch.
    pub time: f64,
    pub outcome: Outcome,
    pub rtt_seconds: f64,
    /// Whether `rtt_seconds` is only a lower bound.
    #[serde(default)]
    pub at_least: bool,
    /// Whether it was interrupted, so that `rtt_seconds` is an estimate. It is certain that it was late.
    #[serde(default)]
    pub estimated: bool,
    /// Whether it was the first of a probe's burst.
    #[serde(default)]
    pub first: bool,
    pub flow_label: Option<u32>,
    /// This and the next two are its stages, if those are known.
    pub post_seconds: Option<f64>,
    pub turnaround_seconds: Option<f64>,
    pub transit_seconds: Option<f64>,
}

impl SlowPing {
    pub fn new(ping: &Ping, time: f64, stages: Option<Stages>) -> Self {
        let estimated = ping.timing == Timing::Estimated;
        Self {
            time,
            outcome: ping.outcome,
            rtt_seconds: seconds(ping.rtt_ns as f64),
            at_least: !ping.has_timed_reply() && !estimated,
            estimated,
            first: false,
            flow_label: None,
            post_seconds: stages.map(|stages| seconds(stages.post as f64)),
            turnaround_seconds: stages.map(|stages| seconds(stages.turnaround as f64)),
            transit_seconds: stages.map(|stages| seconds(stages.transit as f64)),
        }
    }
}

/// The slowest of any number of round trips, slowest first and then newest first.
#[derive(Clone, Debug, Default)]
pub struct Slowest(pub Vec<SlowPing>);

impl Slowest {
    /// Whether `ping` is among the slowest so far. One whose time is an estimate is listed only if it missed.
    pub fn wants(&self, ping: &Ping) -> bool {
        let is_slow = self.0.get(SLOWEST_KEPT - 1).is_none_or(|last| seconds(ping.rtt_ns as f64) >= last.rtt_seconds);
        let is_listed = match ping.timing {
            Timing::Measured | Timing::AtLeast(_) => ping.is_judged(),
            Timing::Estimated => ping.misses() > 0,
            Timing::Unknown => false,
        };
        is_slow && is_listed
    }

    /// Adds a ping that is newer than all the others.
    pub fn insert(&mut self, ping: SlowPing) {
        self.0.truncate(SLOWEST_KEPT - 1);
        self.0.insert(self.0.partition_point(|slower| slower.rtt_seconds > ping.rtt_seconds), ping);
    }
}

/// Cuts a list down to its [`SLOWEST_KEPT`] slowest pings, slowest first and then newest first.
pub fn keep_slowest<T>(all: &mut Vec<T>, ping: impl Fn(&T) -> &SlowPing) {
    let order = |a: &SlowPing, b: &SlowPing| b.rtt_seconds.total_cmp(&a.rtt_seconds).then(b.time.total_cmp(&a.time));
    if all.len() > SLOWEST_KEPT {
        all.select_nth_unstable_by(SLOWEST_KEPT, |a, b| order(ping(a), ping(b)));
        all.truncate(SLOWEST_KEPT);
    }
    all.sort_by(|a, b| order(ping(a), ping(b)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_ping_is_listed_although_its_time_is_an_estimate() {
        let estimated = |outcome| Ping { timing: Timing::Estimated, ..Ping::measured(outcome, 90_000) };
        let pings = [Outcome::Late, Outcome::Ok, Outcome::Preempted].map(estimated);
        assert_eq!(pings.map(|ping| Slowest::default().wants(&ping)), [true, false, false]);
        let listed = SlowPing::new(&pings[0], 0.0, None);
        assert!(listed.estimated && !listed.at_least);
    }
}
