//! Runs of misses. A control loop survives one missed cycle, and fails on several in a row.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::window::SlidingWindow;
use crate::measure::ping::outcome::{Burst, Outcome, Unsent};

/// How many of the latest runs over the limit are kept.
const LATEST_KEPT: usize = 20;

/// Misses in a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
pub struct MissRun {
    /// When the first was due, in seconds since the Unix epoch.
    pub time: f64,
    pub length: u64,
}

impl MissRun {
    fn keep_longer(&mut self, other: Self) {
        if other.length > self.length {
            *self = other;
        }
    }
}

/// The runs at one moment.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct MissRunSummary {
    /// The most misses in a row that are allowed.
    pub limit: Option<u64>,
    /// The runs since the start that were longer than the limit.
    pub over_limit: u64,
    /// The longest in the window.
    pub longest: Option<MissRun>,
    pub longest_since_start: Option<MissRun>,
    /// The latest runs over the limit, newest first. The first may still be growing.
    pub latest: Vec<MissRun>,
}

/// The runs over the limit that have ended since they were last taken.
#[derive(Debug, Default, PartialEq)]
pub struct EndedRuns {
    /// The first few, oldest first.
    pub listed: Vec<MissRun>,
    pub count: u64,
    pub longest: MissRun,
}

/// Only a ping that was in time ends a run: a gap in coverage neither ends nor lengthens one.
pub struct MissRuns {
    limit: Option<u64>,
    pace_seconds: f64,
    open: MissRun,
    /// The length of the open run if every unseen round trip was a miss.
    open_at_worst: u64,
    longest: SlidingWindow<MissRun>,
    longest_at_worst: SlidingWindow<u64>,
    longest_since_start: MissRun,
    over_limit: u64,
    latest: VecDeque<MissRun>,
    ended: EndedRuns,
}

impl MissRuns {
    /// `window` is how long the longest run is remembered.
    pub fn new(window: Duration, pace: Option<Duration>, limit: Option<u64>) -> Self {
        Self {
            limit,
            pace_seconds: pace.unwrap_or_default().as_secs_f64(),
            open: MissRun::default(),
            open_at_worst: 0,
            longest: SlidingWindow::new(window),
            longest_at_worst: SlidingWindow::new(window),
            longest_since_start: MissRun::default(),
            over_limit: 0,
            latest: VecDeque::new(),
            ended: EndedRuns::default(),
        }
    }

    fn is_over_limit(&self) -> bool {
        self.limit.is_some_and(|limit| self.open.length > limit)
    }

    /// A run counts as soon as it passes the limit, since it may never end.
    fn missed(&mut self, pings: u64, time: impl FnOnce() -> f64, now: Instant) {
        let was_over_limit = self.is_over_limit();
        if self.open.length == 0 {
            self.open.time = time();
        }
        self.open.length += pings;
        self.over_limit += u64::from(self.is_over_limit() && !was_over_limit);
        self.longest.current(now).keep_longer(self.open);
        self.longest_since_start.keep_longer(self.open);
        self.may_have_missed(pings, now);
    }

    /// Records round trips that could have been misses.
    pub fn may_have_missed(&mut self, pings: u64, now: Instant) {
        self.open_at_worst += pings;
        let longest = self.longest_at_worst.current(now);
        *longest = self.open_at_worst.max(*longest);
    }

    /// The longest run of the window if every unseen round trip was a miss.
    pub fn longest_possible(&self, now: Instant) -> u64 {
        self.longest_at_worst.live(now).copied().max().unwrap_or(0)
    }

    /// The runs since the start that were longer than the limit.
    pub fn over_limit(&self) -> u64 {
        self.over_limit
    }

    /// Ends the run that is under way, if there is one.
    pub fn end_run(&mut self) {
        if self.is_over_limit() {
            self.latest.truncate(LATEST_KEPT - 1);
            self.latest.push_front(self.open);
            if self.ended.listed.len() < LATEST_KEPT {
                self.ended.listed.push(self.open);
            }
            self.ended.count += 1;
            self.ended.longest.keep_longer(self.open);
        }
        self.open.length = 0;
        self.open_at_worst = 0;
    }

    /// Records pings that were not sent. The first was due at `time`, in seconds since the Unix epoch.
    pub fn unsent(&mut self, reason: Unsent, pings: u64, time: f64, now: Instant) {
        if reason.is_miss() && pings > 0 {
            self.missed(pings, || time, now);
        }
    }

    /// Records every slot of a burst. `time_of` gives the time of a ping by its index, and for 0 the burst's start.
    pub fn burst(&mut self, burst: &Burst, time_of: impl Fn(usize) -> f64, now: Instant) {
        for (index, ping) in burst.pings.iter().enumerate() {
            match ping.outcome {
                Outcome::Ok => self.end_run(),
                Outcome::Preempted => self.may_have_missed(1 + u64::from(ping.overrun), now),
                _ => self.missed(1, || time_of(index), now),
            }
            if ping.overrun > 0 {
                self.unsent(ping.overrun_reason(), ping.overrun.into(), time_of(index) + self.pace_seconds, now);
            }
        }
        let after_last = burst.pings.len().checked_sub(1).map(|last| time_of(last) + self.pace_seconds);
        self.unsent(burst.rest.0, burst.rest.1.into(), after_last.unwrap_or_else(|| time_of(0)), now);
    }

    pub fn take_ended(&mut self) -> EndedRuns {
        std::mem::take(&mut self.ended)
    }

    pub fn read(&self, now: Instant) -> MissRunSummary {
        let mut longest = MissRun::default();
        self.longest.live(now).for_each(|&run| longest.keep_longer(run));
        let [longest, longest_since_start] =
            [longest, self.longest_since_start].map(|run| Some(run).filter(|run| run.length > 0));
        let latest = self.is_over_limit().then_some(self.open).into_iter().chain(self.latest.iter().copied());
        let latest = latest.take(LATEST_KEPT).collect();
        MissRunSummary { limit: self.limit, over_limit: self.over_limit, longest, longest_since_start, latest }
    }
}

impl MissRunSummary {
    /// The length of the longest run in the window, or 0.
    pub fn longest_length(&self) -> u64 {
        self.longest.map_or(0, |run| run.length)
    }
}

#[cfg(test)]
mod tests {
    use Outcome::{Late, Ok, Preempted};

    use super::*;
    use crate::measure::ping::outcome::Ping;

    const WINDOW: Duration = Duration::from_secs(300);

    fn burst(outcomes: &[Outcome]) -> Burst {
        let pings = outcomes.iter().map(|&outcome| Ping::measured(outcome, 1)).collect();
        Burst { pings, ..Burst::unsent(Unsent::Rearm, 50) }
    }

    fn runs(limit: u64) -> (MissRuns, Instant) {
        (MissRuns::new(WINDOW, Some(Duration::from_secs(1)), Some(limit)), Instant::now())
    }

    #[test]
    fn a_run_spans_bursts_and_gaps_and_leaves_the_window() {
        let (mut runs, now) = runs(2);
        runs.burst(&burst(&[Late, Ok, Late, Preempted, Late]), |index| 100.0 + index as f64, now);
        runs.burst(&burst(&[Late, Ok, Late, Late]), |index| 200.0 + index as f64, now);
        let (longest, later) = (MissRun { time: 102.0, length: 3 }, runs.read(now + WINDOW));
        assert_eq!((runs.read(now).longest, later.longest), (Some(longest), None));
        assert_eq!((later.longest_since_start, later.over_limit, later.latest), (Some(longest), 1, vec![longest]));
    }

    #[test]
    fn a_run_is_counted_once_as_it_passes_the_limit_and_reported_when_it_ends() {
        let (mut runs, now) = runs(1);
        let stalled = Burst { pings: vec![Ping { overrun: 2, ..Ping::measured(Ok, 1) }], ..burst(&[]) };
        runs.burst(&stalled, |_| 100.0, now);
        runs.unsent(Unsent::Down, 5, 103.0, now);
        assert_eq!((runs.read(now).over_limit, runs.take_ended().count), (1, 0));
        runs.burst(&burst(&[Ok]), |_| 108.0, now);
        assert_eq!(runs.take_ended().listed, [MissRun { time: 101.0, length: 7 }]);
        assert_eq!((runs.read(now).over_limit, runs.take_ended().count), (1, 0));
    }

    #[test]
    fn a_flood_of_runs_is_counted_in_full_and_listed_in_part() {
        let (mut runs, now) = runs(0);
        runs.burst(&burst(&[[Late, Ok].repeat(999), vec![Late, Late, Ok]].concat()), |index| index as f64, now);
        let EndedRuns { listed, count, longest } = runs.take_ended();
        assert_eq!((listed.len(), count, longest), (LATEST_KEPT, 1000, MissRun { time: 1998.0, length: 2 }));
    }
}
