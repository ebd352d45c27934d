//! Accounts for every scheduled ping of one pair.

use std::time::{Duration, Instant};

use strum::{EnumCount, IntoEnumIterator};

use super::sliding::Sliding;
use crate::ping::outcome::{Burst, Outcome, Unsent};

/// Pings by what became of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    sent: [u64; Outcome::COUNT],
    unsent: [u64; Unsent::COUNT],
}

impl Counts {
    /// Pings with this outcome.
    pub fn sent(&self, outcome: Outcome) -> u64 {
        self.sent[outcome as usize]
    }

    /// Pings not sent for this reason.
    pub fn unsent(&self, reason: Unsent) -> u64 {
        self.unsent[reason as usize]
    }

    /// All of them.
    pub fn scheduled(&self) -> u64 {
        self.sent.iter().chain(&self.unsent).sum()
    }

    /// Those that missed the SLO, sent or not.
    pub fn misses(&self) -> u64 {
        let sent = [Outcome::Late, Outcome::Timeout, Outcome::Error].map(|outcome| self.sent(outcome));
        Unsent::iter().filter(|reason| reason.is_miss()).map(|reason| self.unsent(reason)).chain(sent).sum()
    }

    fn judged(&self) -> f64 {
        (self.sent(Outcome::Ok) + self.misses()) as f64
    }

    /// The share of judged pings that were in time, or NaN.
    pub fn attainment(&self) -> f64 {
        self.sent(Outcome::Ok) as f64 / self.judged()
    }

    /// The share of scheduled pings that were judged, or NaN.
    pub fn coverage(&self) -> f64 {
        self.judged() / self.scheduled() as f64
    }
}

/// Counts, and runs of misses. Only a ping that was in time ends a run: a gap in coverage
/// neither ends nor lengthens one.
pub struct Tally {
    counts: Counts,
    run: u64,
    longest: Sliding<u64>,
}

impl Tally {
    /// Empty. `window` is how long a run is remembered.
    pub fn new(window: Duration) -> Self {
        Self { counts: Counts::default(), run: 0, longest: Sliding::new(window) }
    }

    /// Since the start.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// The longest run of misses in the window.
    pub fn longest_miss_run(&self, now: Instant) -> u64 {
        self.longest.live(now).copied().max().unwrap_or(0)
    }

    fn missed(&mut self, pings: u64, now: Instant) {
        self.run += pings;
        let longest = self.longest.current(now);
        *longest = self.run.max(*longest);
    }

    /// Counts pings that were not sent.
    pub fn unsent(&mut self, reason: Unsent, pings: u64, now: Instant) {
        self.counts.unsent[reason as usize] += pings;
        if reason.is_miss() && pings > 0 {
            self.missed(pings, now);
        }
    }

    /// Counts every slot of a burst.
    pub fn burst(&mut self, burst: &Burst, now: Instant) {
        for ping in &burst.pings {
            self.counts.sent[ping.outcome as usize] += 1;
            match ping.outcome {
                Outcome::Ok => self.run = 0,
                Outcome::Preempted => {}
                _ => self.missed(1, now),
            }
            self.unsent(ping.overrun_reason(), ping.overrun.into(), now);
        }
        self.unsent(Unsent::Preempted, burst.overslept.into(), now);
        self.unsent(burst.rest.0, burst.rest.1.into(), now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ping::outcome::Ping;

    const WINDOW: Duration = Duration::from_secs(300);

    fn burst(outcomes: &[Outcome], rest: (Unsent, u32)) -> Burst {
        let pings = outcomes.iter().map(|&outcome| Ping { outcome, rtt_ns: 1, overrun: 0 }).collect();
        Burst { pings, ..Burst::unsent(rest.0, rest.1) }
    }

    #[test]
    fn a_ten_percent_outage_is_ten_percent_missed_and_the_budget_only_lowers_coverage() {
        let (mut tally, now) = (Tally::new(WINDOW), Instant::now());
        (0..90).for_each(|_| tally.burst(&burst(&[Outcome::Ok; 32], (Unsent::Preempted, 0)), now));
        tally.burst(&burst(&[Outcome::Timeout], (Unsent::Timeout, 31)), now);
        tally.unsent(Unsent::Down, 9 * 32, now);
        assert_eq!((tally.counts().attainment(), tally.counts().coverage()), (0.9, 1.0));
        tally.unsent(Unsent::Budget, 100 * 32, now);
        assert_eq!((tally.counts().attainment(), tally.counts().coverage()), (0.9, 0.5));
    }

    #[test]
    fn a_run_of_misses_spans_bursts_and_gaps_and_is_forgotten() {
        use Outcome::{Late, Ok, Preempted};
        let (mut tally, now) = (Tally::new(WINDOW), Instant::now());
        tally.burst(&burst(&[Late, Ok, Late, Preempted, Late], (Unsent::Rearm, 50)), now);
        tally.burst(&burst(&[Late, Ok, Late, Late], (Unsent::Rearm, 50)), now);
        assert_eq!((tally.longest_miss_run(now), tally.longest_miss_run(now + WINDOW)), (3, 0));
    }
}
