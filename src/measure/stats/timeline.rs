//! A pair's latency over time, for the status page.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::counts::Slo;
use super::distribution::{Distribution, WHOLE};
use crate::base::clock::Moment;
use crate::measure::ping::outcome::Ping;

const POINTS: u32 = 120;

/// One stretch of time.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Point {
    /// Its start, in seconds since the Unix epoch.
    pub time: f64,
    /// Its median round trip in seconds, or NaN.
    pub median: f64,
    /// Its longest round trip in seconds.
    pub max: f64,
    /// Pings within the deadline.
    pub met: u64,
    /// Pings that missed the deadline, sent or not.
    pub missed: u64,
}

struct OpenPoint {
    since: Moment,
    times: Distribution,
    slo: Slo,
}

impl OpenPoint {
    fn point(&self) -> (Instant, Point) {
        let (median, max, Slo { met, missed, .. }) = (self.times.settled_rank(500), self.times.rank(WHOLE), self.slo);
        (self.since.instant, Point { time: self.since.unix_seconds(), median, max, met, missed })
    }
}

/// The points of one window.
pub struct Timeline {
    window: Duration,
    closed: VecDeque<(Instant, Point)>,
    open: Option<OpenPoint>,
}

impl Timeline {
    pub fn new(window: Duration) -> Self {
        Self { window, closed: VecDeque::new(), open: None }
    }

    /// Adds the pings of one tick.
    pub fn record(&mut self, pings: &[Ping], slo: Slo, now: Moment) {
        if let Some(full) = self.open.take_if(|open| now.instant >= open.since.instant + self.window / POINTS) {
            self.closed.drain(..self.closed.len().saturating_sub(POINTS as usize - 2));
            self.closed.push_back(full.point());
        }
        let open = self.open.get_or_insert_with(|| OpenPoint {
            since: now,
            times: Distribution::default(),
            slo: Slo::default(),
        });
        pings.iter().for_each(|ping| open.times.add(ping));
        open.slo = open.slo.plus(slo);
    }

    /// What each point met and missed.
    pub fn newest_first(&self) -> impl Iterator<Item = Slo> {
        let closed = self.closed.iter().rev().map(|&(_, Point { met, missed, .. })| Slo { met, missed, unjudged: 0 });
        self.open.iter().map(|open| open.slo).chain(closed)
    }

    /// Oldest first.
    pub fn points(&self, now: Instant) -> Vec<Point> {
        let all = self.closed.iter().copied().chain(self.open.as_ref().map(OpenPoint::point));
        all.filter(|(since, _)| now < *since + self.window).map(|(_, point)| point).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::ping::outcome::Outcome;

    #[test]
    fn it_holds_one_window_and_shows_an_outage_as_misses_with_no_time() {
        let (mut timeline, start) = (Timeline::new(Duration::from_secs(240)), Moment::now());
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
