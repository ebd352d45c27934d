//! Gives each cycle of a loop an outcome, and finds the cycles that never ran.

use std::time::Duration;

use super::layout::{Cycle, LONGEST_NS, NO_REPLY};
use crate::base::clock::{Moment, nanos};
use crate::measure::ping::bounds::Bounds;
use crate::measure::ping::outcome::{Burst, Outcome, Ping, Timing, Unsent};

/// By how much a loop's clock may seem to outrun the host's between two looks.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

/// The share by which the two clocks may differ in rate.
const MAX_DRIFT: f64 = 1e-4;

/// Consecutive cycles, in the form that the statistics of a probe take.
pub struct Judged {
    /// The cycles that did not run between the last batch and this one.
    pub skipped_before: u32,
    /// When the first of those was due, in seconds since the Unix epoch.
    pub skipped_time: f64,
    /// A ping for each cycle. A cycle that did not run is an overrun of the one before it.
    pub burst: Burst,
}

/// What is carried from one batch of a ring to the next.
pub struct CycleJudge {
    period_ns: Option<u64>,
    deadline_ns: u64,
    previous: Option<Cycle>,
    /// A time on the loop's clock, and the wall clock in seconds at about that time.
    anchor: (u64, f64),
    /// How much time the gaps between cycles may still add up to. More would be a step of the loop's clock.
    credit_ns: u64,
}

impl CycleJudge {
    pub fn new(period: Option<Duration>, deadline: Duration) -> Self {
        Self {
            period_ns: period.map(nanos),
            deadline_ns: nanos(deadline),
            previous: None,
            anchor: (0, 0.0),
            credit_ns: 0,
        }
    }

    /// Starts on the cycles of one look. They, and the last that was judged, all began within the last `span`.
    pub fn begin(&mut self, span: Duration) {
        self.credit_ns = nanos(span + CLOCK_SLACK);
    }

    /// Ties the loop's clock to the wall clock, by a cycle that has just been recorded.
    pub fn set_clock(&mut self, newest: &Cycle, now: Moment) {
        let end_ns = newest.start_ns.wrapping_add(if newest.round_trip_ns == NO_REPLY {
            0
        } else {
            newest.round_trip_ns.into()
        });
        // The cycle ended at some time before this look. An earlier look may have come sooner after its own cycle.
        let seen = now.wall_ns as f64 / 1e9;
        let elapsed = end_ns.wrapping_sub(self.anchor.0) as i64 as f64 / 1e9;
        let expected = self.anchor.1 + elapsed * (1.0 + MAX_DRIFT);
        let is_closer = (seen - CLOCK_SLACK.as_secs_f64()..seen).contains(&expected);
        self.anchor = (end_ns, if is_closer { expected } else { seen });
    }

    /// When a cycle began, in seconds since the Unix epoch.
    pub fn time_of(&self, cycle: &Cycle) -> f64 {
        (self.anchor.1 - self.anchor.0.wrapping_sub(cycle.start_ns) as i64 as f64 / 1e9).clamp(0.0, self.anchor.1 + 1.0)
    }

    fn ping(&self, cycle: &Cycle) -> Ping {
        match u64::from(cycle.round_trip_ns) {
            _ if cycle.round_trip_ns == NO_REPLY => Ping::unanswered(self.deadline_ns),
            ns if cycle.round_trip_ns == LONGEST_NS => {
                Ping { timing: Timing::AtLeast(Bounds::at_least(ns)), ..Ping::measured(Outcome::Late, ns) }
            }
            ns => Ping::measured(if ns > self.deadline_ns { Outcome::Late } else { Outcome::Ok }, ns),
        }
    }

    /// How many periods passed without a cycle between two that were recorded in a row, to the nearest whole one.
    fn skipped_between(&mut self, previous: &Cycle, cycle: &Cycle) -> u32 {
        let gap_ns = cycle.start_ns.saturating_sub(previous.start_ns);
        let Some(period_ns) = self.period_ns.filter(|period_ns| gap_ns >= period_ns + period_ns / 2) else { return 0 };
        let Some(left_ns) = self.credit_ns.checked_sub(gap_ns).filter(|_| previous.number + 1 == cycle.number) else {
            return 0;
        };
        self.credit_ns = left_ns;
        ((gap_ns + period_ns / 2) / period_ns).saturating_sub(1).try_into().unwrap_or(u32::MAX)
    }

    pub fn judge(&mut self, cycles: &[Cycle]) -> Judged {
        let period_seconds = self.period_ns.unwrap_or(0) as f64 / 1e9;
        let skipped_time = self.previous.map_or(0.0, |previous| self.time_of(&previous) + period_seconds);
        let (mut pings, mut skipped_before) = (Vec::<Ping>::with_capacity(cycles.len()), 0);
        for cycle in cycles {
            let skipped = self.previous.replace(*cycle).map_or(0, |previous| self.skipped_between(&previous, cycle));
            *pings.last_mut().map_or(&mut skipped_before, |ping| &mut ping.overrun) = skipped;
            pings.push(self.ping(cycle));
        }
        Judged { skipped_before, skipped_time, burst: Burst { pings, ..Burst::unsent(Unsent::Preempted, 0) } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A 10 kHz loop with a deadline of 20 us. Each cycle is its number, its start in us and its round trip in ns.
    fn judged(batches: &[&[(u64, u64, u32)]]) -> Vec<(u32, Vec<(Outcome, u32)>)> {
        let mut judge = CycleJudge::new(Some(Duration::from_micros(100)), Duration::from_micros(20));
        let of_batch = |batch: &&[(u64, u64, u32)]| {
            let cycle = |&(number, start_us, round_trip_ns): &(_, u64, _)| Cycle {
                number,
                start_ns: start_us * 1000,
                round_trip_ns,
            };
            judge.begin(Duration::from_millis(100));
            let judged = judge.judge(&Vec::from_iter(batch.iter().map(cycle)));
            (judged.skipped_before, judged.burst.pings.iter().map(|ping| (ping.outcome, ping.overrun)).collect())
        };
        batches.iter().map(of_batch).collect()
    }

    #[test]
    fn a_stall_between_quick_cycles_is_a_run_of_misses_within_a_batch_or_across_two() {
        use Outcome::{Late, Ok, Timeout};
        let found = judged(&[&[(0, 0, 20_000), (1, 140, 20_001), (2, 673, 5)], &[(3, 973, NO_REPLY)]]);
        assert_eq!(found, [(0, vec![(Ok, 0), (Late, 4), (Ok, 0)]), (2, vec![(Timeout, 0)])]);
    }

    #[test]
    fn lost_samples_and_steps_of_the_clock_are_no_misses() {
        let found = judged(&[&[(0, 500, 5), (9, 1400, 5), (10, 0, 5), (11, 3_600_000_000, 5)]]);
        assert_eq!(found, [(0, vec![(Outcome::Ok, 0); 4])]);
    }

    #[test]
    fn a_cycle_too_long_for_the_ring_to_hold_is_a_lower_bound() {
        let mut judge = CycleJudge::new(None, Duration::from_micros(20));
        let cycles = [LONGEST_NS - 1, LONGEST_NS].map(|round_trip_ns| Cycle { number: 0, start_ns: 0, round_trip_ns });
        let pings = judge.judge(&cycles).burst.pings;
        assert_eq!([pings[0].is_lower_bound(), pings[1].is_lower_bound()], [false, true]);
    }
}
