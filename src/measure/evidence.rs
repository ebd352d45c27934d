//! Which round trips a verdict is taken from: those of the window, and earlier ones if the window holds too few.
//!
//! A probe that runs once a minute could otherwise never show that it meets an objective of 99.9%.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::stats::tally::Tally;
use super::stats::window::slice_length;
use super::verdict::{Objective, Reason, judge};

/// A verdict reaches back until it has this many times the fewest round trips that can pass.
const REACH: u64 = 6;
/// Slices that have left the window are joined, until this many of them hold the fewest that can pass.
const SLICES_FOR_A_PASS: u64 = 8;

struct Slice {
    opened: Instant,
    tally: Tally,
}

/// The tallies of one pair, loop or benchmark, oldest first.
pub struct Evidence {
    window: Duration,
    objective: Objective,
    slices: VecDeque<Slice>,
}

impl Evidence {
    pub fn new(window: Duration, objective: Objective) -> Self {
        Self { window, objective, slices: VecDeque::new() }
    }

    /// How many of the slices have left the window.
    fn expired(&self, now: Instant) -> usize {
        self.slices.partition_point(|slice| now >= slice.opened + self.window)
    }

    pub fn add(&mut self, tally: Tally, now: Instant) {
        match self.slices.back_mut() {
            Some(last) if now < last.opened + slice_length(self.window) => last.tally = last.tally.plus(tally),
            _ => {
                self.slices.push_back(Slice { opened: now, tally });
                self.compact(now);
            }
        }
    }

    fn compact(&mut self, now: Instant) {
        let enough = self.objective.fewest_to_pass().div_ceil(SLICES_FOR_A_PASS);
        if let Some(older) = self.expired(now).checked_sub(2)
            && self.slices[older].tally.judged() < enough
            && let Some(newer) = self.slices.remove(older + 1)
        {
            self.slices[older].tally = self.slices[older].tally.plus(newer.tally);
        }
        let excess = self.expired(now).saturating_sub((REACH * SLICES_FOR_A_PASS) as usize);
        self.slices.drain(..excess);
    }

    /// The tally of the window.
    pub fn recent(&self, now: Instant) -> Tally {
        self.slices.range(self.expired(now)..).fold(Tally::default(), |sum, slice| sum.plus(slice.tally))
    }

    /// The verdict on `recent`, which is the tally of the window with its runs of misses.
    pub fn judge(&self, recent: Tally, now: Instant) -> Reason {
        let mut reason = judge(&recent, &self.objective);
        let expired = self.expired(now);
        let has_only_paused = recent.scheduled() == 0 && expired < self.slices.len();
        if has_only_paused || reason == Reason::LowCoverage {
            return reason;
        }
        let mut sum = recent;
        for Slice { tally, .. } in self.slices.range(..expired).rev() {
            let is_open = matches!(reason, Reason::TooFew { .. } | Reason::MaybeChance { .. } | Reason::Unseen { .. });
            if !is_open || sum.judged() >= REACH * self.objective.fewest_to_pass() {
                break;
            }
            // Corruption and coverage are matters of the window alone.
            sum = sum.plus(Tally { corrupt: 0, unwatched: 0, ..*tally });
            match judge(&sum, &self.objective) {
                // A fault that has left the window is over.
                Reason::TooManyMisses if recent.missed == 0 => break,
                Reason::MaybeChance { .. } | Reason::LowCoverage if recent.missed == 0 => {}
                with_earlier => reason = with_earlier,
            }
        }
        reason
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::verdict::Verdict;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn a_probe_that_runs_once_a_minute_passes_fails_and_passes_again_in_bounded_memory() {
        let mut evidence = Evidence::new(5 * MINUTE, Objective::new(Some(0.999), None));
        let mut now = Instant::now();
        let mut run = |minutes: u32, missed: u64| {
            for _ in 0..minutes {
                now += MINUTE;
                evidence.add(Tally { met: 32 - missed, missed, separate_misses: missed, ..Tally::default() }, now);
            }
            assert!(evidence.slices.len() < 60);
            evidence.judge(evidence.recent(now), now).verdict()
        };
        assert_eq!([run(40, 0), run(10, 0), run(5000, 0)], [Verdict::Undecided, Verdict::Pass, Verdict::Pass]);
        assert_eq!([run(10, 1), run(6, 0), run(50, 0)], [Verdict::Fail, Verdict::Undecided, Verdict::Pass]);
    }

    #[test]
    fn earlier_round_trips_never_stand_in_for_a_window_that_was_not_watched() {
        let (mut evidence, start) = (Evidence::new(MINUTE, Objective::new(Some(0.999), None)), Instant::now());
        evidence.add(Tally { met: 9000, ..Tally::default() }, start);
        evidence.add(Tally::default(), start + 2 * MINUTE);
        assert_eq!(
            evidence.judge(evidence.recent(start + 2 * MINUTE), start + 2 * MINUTE).verdict(),
            Verdict::Undecided
        );
        evidence.add(Tally { unwatched: 32, ..Tally::default() }, start + 2 * MINUTE);
        assert_eq!(evidence.judge(evidence.recent(start + 2 * MINUTE), start + 2 * MINUTE), Reason::LowCoverage);
    }
}
