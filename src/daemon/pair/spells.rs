//! The conditions that a pair has been under during its window.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use serde::Serialize;
use ts_rs::TS;

use crate::base::clock::Moment;
use crate::measure::conditions::Conditions;

const MAX_SPELLS: usize = 300;

/// A stretch of time under one set of conditions, which lasts until the next begins.
#[derive(Clone, Debug, Serialize, TS)]
pub struct Spell {
    /// Its start, in seconds since the Unix epoch.
    pub time: f64,
    /// In words. It is empty if none were known.
    pub conditions: String,
}

/// Each change of the conditions, oldest first.
#[derive(Default)]
pub(super) struct Spells(VecDeque<(Moment, Conditions)>);

impl Spells {
    pub(super) fn latest(&self) -> Conditions {
        self.0.back().map(|&(_, conditions)| conditions).unwrap_or_default()
    }

    pub(super) fn set(&mut self, conditions: Conditions, window: Duration, now: Moment) {
        if conditions != self.latest() {
            self.0.push_back((now, conditions));
        }
        while self.0.len() > MAX_SPELLS || self.0.get(1).is_some_and(|(next, _)| next.instant + window < now.instant) {
            self.0.pop_front();
        }
    }

    /// The conditions that have held for the longest within `window`.
    pub(super) fn commonest(&self, window: Duration, now: Instant) -> Conditions {
        let age = |start: &Moment| now.saturating_duration_since(start.instant).min(window);
        let mut lengths = BTreeMap::<_, Duration>::new();
        let mut age_of_next = Duration::ZERO;
        for (start, conditions) in self.0.iter().rev() {
            *lengths.entry(*conditions).or_default() += age(start).saturating_sub(age_of_next);
            age_of_next = age(start);
        }
        lengths.into_iter().max_by_key(|&(_, length)| length).map(|(conditions, _)| conditions).unwrap_or_default()
    }

    pub(super) fn all(&self) -> Vec<Spell> {
        let spell = |(start, conditions): &(Moment, Conditions)| Spell {
            time: start.unix_seconds(),
            conditions: conditions.to_string(),
        };
        self.0.iter().map(spell).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::conditions::PortConditions;

    #[test]
    fn the_commonest_conditions_are_those_of_most_of_the_window() {
        let at = |mhz| {
            Conditions::default()
                .after(PortConditions { gpu_clock_mhz: Some(mhz), ..Default::default() }, Default::default())
        };
        let (mut spells, window, start) = (Spells::default(), Duration::from_secs(300), Moment::now());
        let after = |seconds: i64| start.shifted(seconds * 1_000_000_000);
        for (seconds, mhz) in [(0, 345), (1000, 1980), (1060, 345), (1070, 1980)] {
            spells.set(at(mhz), window, after(seconds));
        }
        assert_eq!([1150, 1170].map(|seconds| spells.commonest(window, after(seconds).instant)), [at(345), at(1980)]);
        spells.set(at(1980), window, after(2000));
        assert_eq!(spells.all().len(), 1);
    }
}
