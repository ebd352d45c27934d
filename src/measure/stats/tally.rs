//! The counts that a verdict rests on.

use super::counts::Counts;
use crate::measure::ping::outcome::{Burst, Outcome, Unsent};

/// The misses among this many consecutive round trips count as one separate miss. It is the default probe's burst.
const TOGETHER: u64 = 32;

/// What became of some round trips.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub met: u64,
    pub missed: u64,
    /// How many groups of consecutive round trips had a miss.
    pub separate_misses: u64,
    /// Round trips that were under way when the instrument stopped looking. Any of them may have been a miss.
    pub unseen: u64,
    /// Round trips that the instrument did not start. Those of a pause are in no count at all.
    pub unwatched: u64,
    /// Payloads that were not what had been sent.
    pub corrupt: u64,
    /// The most misses in a row.
    pub longest_run: u64,
    /// What that would be if every unseen round trip was a miss.
    pub longest_possible_run: u64,
}

impl Tally {
    /// Counts every slot of a burst, and leaves the runs to the caller.
    pub fn of_burst(burst: &Burst) -> Self {
        let counts = Counts::of(burst);
        let slo = counts.slo();
        let mut tally = Self { met: slo.met, missed: slo.missed, corrupt: burst.findings.corrupt, ..Self::default() };
        let mut last_group_missed = false;
        for group in burst.pings.chunks(TOGETHER as usize) {
            let misses: u64 = group.iter().map(|ping| ping.misses()).sum();
            tally.separate_misses += misses.div_ceil(TOGETHER);
            last_group_missed = misses > 0;
        }
        // The rest of a burst is lost at one stroke, and by the same cause as its last ping if that missed.
        let (reason, rest) = burst.rest;
        if reason.is_miss() && rest > 0 && !last_group_missed {
            tally.separate_misses += 1;
        }
        let interrupted = burst.pings.iter().filter(|ping| ping.outcome == Outcome::Preempted);
        tally.unseen = interrupted.map(|ping| 1 + u64::from(ping.overrun)).sum();
        tally.unwatched = slo.unjudged - tally.unseen - counts.unsent(Unsent::Paused);
        tally
    }

    /// Counts round trips that were not started.
    pub fn of_unsent(reason: Unsent, count: u64) -> Self {
        if reason.is_miss() {
            Self { missed: count, separate_misses: count.div_ceil(TOGETHER), ..Self::default() }
        } else if reason == Unsent::Paused {
            Self::default()
        } else {
            Self { unwatched: count, ..Self::default() }
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            met: self.met + other.met,
            missed: self.missed + other.missed,
            separate_misses: self.separate_misses + other.separate_misses,
            unseen: self.unseen + other.unseen,
            unwatched: self.unwatched + other.unwatched,
            corrupt: self.corrupt + other.corrupt,
            longest_run: self.longest_run.max(other.longest_run),
            longest_possible_run: self.longest_possible_run.max(other.longest_possible_run),
        }
    }

    pub fn judged(&self) -> u64 {
        self.met + self.missed
    }

    pub fn scheduled(&self) -> u64 {
        self.judged() + self.unseen + self.unwatched
    }
}
