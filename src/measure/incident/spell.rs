//! Finds the stretch of time in which scattered misses are more than the objective allows.
//!
//! It keeps a running sum of the misses beyond the allowance. A spell starts where that sum rises from zero, and ends where
//! it peaks. So a stray miss long before or after a fault is no part of it.

use super::finding::{Ending, Finding, IncidentKind};
use crate::measure::stats::tally::Tally;
use crate::measure::verdict::{Objective, Reason, judge};

/// A spell is over once the sum has fallen this far below its peak, and [`LONGEST_LULL_SECONDS`] have passed.
const FALL_FROM_PEAK: f64 = 3.0;
const LONGEST_LULL_SECONDS: f64 = 10.0;

#[derive(Default)]
pub(super) struct SpellFinder {
    /// The misses since the sum rose from zero, and those up to its peak.
    misses: Option<Finding>,
    up_to_peak: Option<Finding>,
    tally: Tally,
    excess: f64,
    peak: f64,
    is_incident: bool,
}

impl SpellFinder {
    /// Adds some round trips. `tally` counts only those in time and the scattered `misses`.
    pub(super) fn add(&mut self, misses: Option<Finding>, tally: Tally, share: f64) {
        if let Some(misses) = misses {
            Finding { kind: IncidentKind::UnderObjective, ending: Ending::Ongoing, ..misses }.add_to(&mut self.misses);
        }
        self.tally = self.tally.plus(tally);
        self.excess += tally.missed as f64 - (1.0 - share) * tally.judged() as f64;
        if self.excess > self.peak {
            self.peak = self.excess;
            self.up_to_peak = self.misses.clone().map(|misses| Finding { occurrences: 1, ..misses });
        }
        if self.excess <= 0.0 && !self.is_incident {
            *self = Self::default();
        }
    }

    /// Whether its own round trips fail the objective, and it is no incident yet.
    pub(super) fn awaits_confirmation(&self, objective: &Objective) -> bool {
        !self.is_incident && self.tally.missed > 0 && judge(&self.tally, objective) == Reason::TooManyMisses
    }

    pub(super) fn confirm(&mut self) {
        self.is_incident = true;
    }

    pub(super) fn incident(&self) -> Option<&Finding> {
        self.up_to_peak.as_ref().filter(|_| self.is_incident)
    }

    /// When the misses began to be more than is allowed, even if that could still be chance.
    pub(super) fn start(&self) -> Option<f64> {
        self.up_to_peak.as_ref().map(|misses| misses.start)
    }

    /// Starts afresh if the spell is over at the time `now`, and returns it if it was an incident.
    pub(super) fn take_ended(&mut self, window_seconds: f64, now: f64) -> Option<Finding> {
        let lull = now - self.up_to_peak.as_ref()?.end;
        let has_fallen = self.is_incident && self.peak - self.excess >= FALL_FROM_PEAK && lull > LONGEST_LULL_SECONDS;
        if !has_fallen && lull <= window_seconds {
            return None;
        }
        let ended = self.incident().map(|spell| Finding { ending: Ending::Ended, ..spell.clone() });
        *self = Self::default();
        ended
    }
}
