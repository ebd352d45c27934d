//! The paths of a probe that spreads over flow labels, and which of them is the worst.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::labels::PairState;
use crate::measure::ping::outcome::{Burst, Unsent};
use crate::measure::route::PathRoute;
use crate::measure::stats::counts::{Counts, Slo};
use crate::measure::stats::distribution::Distribution;
use crate::measure::stats::figures::null_as_nan;
use crate::measure::stats::window::SlidingWindow;
use crate::rdma::route::Path;

#[derive(Default)]
struct Slice {
    times: Distribution,
    in_time: u64,
    missed: u64,
}

/// One path, over the window.
pub(super) struct PathRecord {
    pub(super) path: Path,
    pub(super) state: PairState,
    pub(super) has_been_up: bool,
    /// It outlasts a connection, since a dead path cannot be traced.
    pub(super) route: PathRoute,
    window: SlidingWindow<Slice>,
}

/// One path at one moment.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct PathSnapshot {
    pub flow_label: u32,
    pub state: PairState,
    /// Its median round trip, or NaN.
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub median_seconds: f64,
    /// The share of its judged pings that missed, or NaN.
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub miss_ratio: f64,
}

impl PathRecord {
    pub(super) fn new(path: Path, window: Duration) -> Self {
        let route = PathRoute::unknown(path.flow_label, "it has not been traced yet");
        Self { path, state: PairState::Connecting, has_been_up: false, route, window: SlidingWindow::new(window) }
    }

    pub(super) fn forget(&mut self) {
        self.window.clear();
    }

    pub(super) fn unsent(&mut self, reason: Unsent, pings: u64, now: Instant) {
        if reason.is_miss() && pings > 0 {
            self.window.current(now).missed += pings;
        }
    }

    pub(super) fn record(&mut self, burst: &Burst, now: Instant) {
        let slice = self.window.current(now);
        burst.pings.iter().for_each(|ping| slice.times.add(ping));
        let Slo { met, missed, .. } = Counts::of(burst).slo();
        (slice.in_time, slice.missed) = (slice.in_time + met, slice.missed + missed);
    }

    fn snapshot(&self, now: Instant) -> PathSnapshot {
        let (mut times, mut in_time, mut missed) = (Distribution::default(), 0, 0);
        for slice in self.window.live(now) {
            times.merge(&slice.times);
            (in_time, missed) = (in_time + slice.in_time, missed + slice.missed);
        }
        let miss_ratio = missed as f64 / (missed + in_time) as f64;
        PathSnapshot {
            flow_label: self.path.flow_label,
            state: self.state,
            median_seconds: times.quantile(500),
            miss_ratio,
        }
    }
}

/// Sorts the paths that are down first, then by miss ratio, then by median. The miss ratio counts in steps of 5%,
/// so that a stray miss does not outweigh a slow median.
pub(super) fn worst_first(paths: &[PathRecord], now: Instant) -> Vec<PathSnapshot> {
    let mut paths: Vec<_> = paths.iter().map(|path| path.snapshot(now)).collect();
    // A NaN becomes 0.
    paths.sort_by_key(|it| {
        std::cmp::Reverse((it.state == PairState::Down, (it.miss_ratio * 20.0) as u8, (it.median_seconds * 1e9) as u64))
    });
    paths
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Rdma;
    use crate::measure::ping::outcome::{Outcome, Ping};

    #[test]
    fn down_is_worse_than_lossy_than_slow_than_a_stray_miss_or_no_data() {
        let now = Instant::now();
        let path = |flow_label, state, rtt_ns, pings, lost| {
            let mut path = PathRecord::new(Path { flow_label, ..Rdma::default().path(0) }, Duration::from_secs(9));
            let pings = vec![Ping::measured(Outcome::Ok, rtt_ns); pings];
            path.record(&Burst { pings, ..Burst::unsent(Unsent::Timeout, lost) }, now);
            PathRecord { state, ..path }
        };
        let paths = [
            path(5, PairState::Up, 0, 0, 0),
            path(4, PairState::Up, 5000, 100, 1),
            path(3, PairState::Up, 9000, 100, 0),
            path(2, PairState::Up, 5000, 100, 30),
            path(1, PairState::Down, 5000, 100, 0),
        ];
        assert!(worst_first(&paths, now).iter().map(|path| path.flow_label).eq(1..=5));
    }
}
