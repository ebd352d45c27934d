//! Latency over time: the latest window of a pair or a loop, or the whole run of a benchmark.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::Serialize;
use ts_rs::TS;

use super::counts::Slo;
use super::distribution::{Distribution, WHOLE};
use crate::base::clock::Moment;
use crate::measure::ping::outcome::{Outcome, Ping};

const POINTS_IN_A_WINDOW: u32 = 120;
const MAX_POINTS_OF_A_RUN: usize = 200;
const FIRST_WIDTH_SECONDS: f64 = 1e-3;

/// One stretch of time. Its round trips are in seconds, or NaN if unknown.
#[derive(Clone, Copy, Debug, Serialize, TS)]
pub struct Point {
    /// Its start, in seconds since the Unix epoch.
    pub time: f64,
    #[ts(as = "Option<f64>")]
    pub median: f64,
    #[ts(as = "Option<f64>")]
    pub p99: f64,
    #[ts(as = "Option<f64>")]
    pub max: f64,
    /// Pings within the deadline.
    pub met: u64,
    /// Pings that missed the deadline, sent or not.
    pub missed: u64,
}

#[derive(Clone, Default)]
struct Stretch {
    times: Distribution,
    slo: Slo,
}

impl Stretch {
    fn point(&self, time: f64) -> Point {
        let Self { times, slo } = self;
        Point {
            time,
            median: times.settled_rank(500),
            p99: times.quantile(990),
            max: times.rank(WHOLE),
            met: slo.met,
            missed: slo.missed,
        }
    }
}

/// The points of one window. Only the newest keeps its samples.
pub struct RecentTimeline {
    window: Duration,
    closed: VecDeque<(Instant, Point)>,
    open: Option<(Moment, Stretch)>,
}

impl RecentTimeline {
    pub fn new(window: Duration) -> Self {
        Self { window, closed: VecDeque::new(), open: None }
    }

    /// Adds the pings of one tick.
    pub fn record(&mut self, pings: &[Ping], slo: Slo, now: Moment) {
        let width = self.window / POINTS_IN_A_WINDOW;
        if let Some((since, full)) = self.open.take_if(|(since, _)| now.instant >= since.instant + width) {
            self.closed.drain(..self.closed.len().saturating_sub(POINTS_IN_A_WINDOW as usize - 2));
            self.closed.push_back((since.instant, full.point(since.unix_seconds())));
        }
        let (_, open) = self.open.get_or_insert_with(|| (now, Stretch::default()));
        for ping in pings {
            open.times.add(ping);
        }
        open.slo = open.slo.plus(slo);
    }

    /// Oldest first.
    pub fn points(&self, now: Instant) -> Vec<Point> {
        let open = self.open.as_ref().map(|(since, stretch)| (since.instant, stretch.point(since.unix_seconds())));
        let all = self.closed.iter().copied().chain(open);
        all.filter(|(since, _)| now < *since + self.window).map(|(_, point)| point).collect()
    }
}

/// The points of a run of any length. When they are used up, neighbours are joined.
pub struct WholeTimeline {
    /// When the first ping was sent, in seconds since the Unix epoch.
    start: Option<f64>,
    width_seconds: f64,
    stretches: Vec<Stretch>,
}

impl Default for WholeTimeline {
    fn default() -> Self {
        Self { start: None, width_seconds: FIRST_WIDTH_SECONDS, stretches: Vec::new() }
    }
}

impl WholeTimeline {
    /// Adds a ping that was sent at `time`.
    pub fn record(&mut self, ping: &Ping, time: f64) {
        let elapsed = time - *self.start.get_or_insert(time);
        while elapsed >= self.width_seconds * MAX_POINTS_OF_A_RUN as f64 {
            self.join_neighbours();
        }
        let index = (elapsed / self.width_seconds) as usize;
        if index >= self.stretches.len() {
            self.stretches.resize(index + 1, Stretch::default());
        }
        let stretch = &mut self.stretches[index];
        stretch.times.add(ping);
        stretch.slo.met += u64::from(ping.outcome == Outcome::Ok);
        stretch.slo.missed += ping.misses();
    }

    fn join_neighbours(&mut self) {
        let mut joined = vec![Stretch::default(); self.stretches.len().div_ceil(2)];
        for (index, stretch) in self.stretches.iter().enumerate() {
            let both = &mut joined[index / 2];
            both.times.merge(&stretch.times);
            both.slo = both.slo.plus(stretch.slo);
        }
        self.stretches = joined;
        self.width_seconds *= 2.0;
    }

    /// Oldest first.
    pub fn points(&self) -> Vec<Point> {
        let time_of = |index: usize| self.start.unwrap_or_default() + index as f64 * self.width_seconds;
        self.stretches.iter().enumerate().map(|(index, stretch)| stretch.point(time_of(index))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_one_window_and_shows_an_outage_as_misses_with_no_time() {
        let (mut timeline, start) = (RecentTimeline::new(Duration::from_secs(240)), Moment::now());
        let at = |second: i64| start.shifted(second * 1_000_000_000);
        let pings = [1000, 2000, 9000].map(|rtt_ns| Ping::measured(Outcome::Ok, rtt_ns));
        (0..1000).for_each(|second| timeline.record(&pings, Slo { met: 3, ..Slo::default() }, at(second)));
        timeline.record(&[], Slo { missed: 3, ..Slo::default() }, at(1000));
        let points = timeline.points(at(1000).instant);
        assert_eq!((points.len(), points[0].met, points[0].max), (120, 6, 9e-6));
        assert!((points[0].median / 2e-6 - 1.0).abs() < 0.01 && points[119].median.is_nan() && points[119].missed == 3);
        assert!(timeline.points(at(1240).instant).is_empty());
    }
}
