//! The states that a pair or a loop can be found in, and the rules for one that is being measured.

use serde::Serialize;

use crate::measure::regression::status::{BaselineState, BaselineStatus};
use crate::measure::stats::counts::Slo;
use crate::measure::stats::miss_runs::MissRunSummary;

/// Below this share of judged pings, attainment says too little to be called good.
const LOW_COVERAGE: f64 = 0.5;
/// What a probe with no objective is held to, for a warning only. It is the objective of the default probe.
pub(super) const USUAL_OBJECTIVE: f64 = 0.999;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Bad,
    Warn,
    #[default]
    Idle,
    Good,
}

/// Worst first. It is displayed as the status page labels it, and `docs/operating.md` describes each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Down,
    Damaged,
    Stopped,
    #[strum(to_string = "Missing SLO")]
    Missing,
    #[strum(to_string = "Misses in a row")]
    Runs,
    Regressed,
    #[strum(to_string = "Baseline in doubt")]
    Unproven,
    #[strum(to_string = "Some missed")]
    Misses,
    #[strum(to_string = "Peer stopped")]
    Away,
    Recovering,
    #[strum(to_string = "Low coverage")]
    Uncovered,
    Unsupported,
    #[default]
    Starting,
    Paused,
    #[strum(to_string = "On time")]
    Ok,
}

impl Health {
    pub fn tone(self) -> Tone {
        match self {
            _ if self <= Self::Runs => Tone::Bad,
            _ if self <= Self::Uncovered => Tone::Warn,
            Self::Ok => Tone::Good,
            _ => Tone::Idle,
        }
    }
}

fn is_short(Slo { met, missed, .. }: Slo, objective: f64) -> bool {
    (met as f64 / (met + missed) as f64) < objective
}

/// Whether the latest pings meet the objective. `steps` are stretches of time, newest first. It takes enough pings to
/// expect three misses at the objective, so that a lull in a rare tail does not pass for its end. It also takes more
/// than the newest stretch, which may have only just begun.
pub fn has_recovered(steps: impl Iterator<Item = Slo>, objective: Option<f64>) -> bool {
    let objective = objective.unwrap_or(USUAL_OBJECTIVE);
    let sums = steps.scan(Slo::default(), |sum, step| {
        *sum = sum.plus(step);
        Some(*sum)
    });
    let mut enough = sums.skip(1).filter(|sum| (sum.met + sum.missed) as f64 * (1.0 - objective) >= 3.0 - 1e-6);
    enough.next().is_some_and(|sum| !is_short(sum, objective))
}

/// What a pair that is up and a loop that is running are both judged by.
#[derive(Clone, Copy, Default)]
pub(super) struct Standing<'a> {
    pub(super) window: Slo,
    pub(super) objective: Option<f64>,
    pub(super) has_recovered: bool,
    pub(super) miss_runs: Option<&'a MissRunSummary>,
    pub(super) baseline: Option<&'a BaselineStatus>,
}

impl Standing<'_> {
    /// Every state that applies, worst first. There is always one.
    pub(super) fn healths(&self) -> Vec<Health> {
        let Slo { met, missed, unjudged } = self.window;
        let is_short = is_short(self.window, self.objective.unwrap_or(USUAL_OBJECTIVE));
        let (is_still_short, baseline) = (is_short && !self.has_recovered, self.baseline.map(|it| it.state));
        let is_over_limit = |runs: &MissRunSummary| runs.limit.is_some_and(|limit| runs.longest_length() > limit);
        let all = [
            (Health::Missing, is_still_short && self.objective.is_some()),
            (Health::Runs, self.miss_runs.is_some_and(is_over_limit)),
            (Health::Regressed, baseline == Some(BaselineState::Regressed)),
            (Health::Unproven, matches!(baseline, Some(BaselineState::Undecided | BaselineState::Unknown))),
            (Health::Misses, is_still_short && self.objective.is_none()),
            (Health::Recovering, is_short && self.has_recovered),
            (Health::Uncovered, ((met + missed) as f64) < LOW_COVERAGE * (met + missed + unjudged) as f64),
            (Health::Starting, met + missed + unjudged == 0),
        ];
        let found: Vec<_> = all.into_iter().filter_map(|(health, applies)| applies.then_some(health)).collect();
        if found.is_empty() { vec![Health::Ok] } else { found }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::stats::miss_runs::MissRun;

    #[test]
    fn a_series_is_held_to_its_objective_and_is_never_good_on_too_few_pings() {
        let health = |(met, missed, unjudged), objective, has_recovered| {
            Standing { window: Slo { met, missed, unjudged }, objective, has_recovered, ..Standing::default() }
                .healths()[0]
        };
        for (window, objective, expected) in [
            ((999, 1, 0), Some(0.999), Health::Ok),
            ((998, 2, 0), Some(0.999), Health::Missing),
            ((999, 1, 0), None, Health::Ok),
            ((998, 2, 0), None, Health::Misses),
            ((10, 0, 990), None, Health::Uncovered),
            ((0, 0, 1000), None, Health::Uncovered),
            ((0, 0, 0), None, Health::Starting),
        ] {
            assert_eq!(health(window, objective, false), expected, "{window:?}");
        }
        assert_eq!(health((998, 2, 0), Some(0.999), true), Health::Recovering);
    }

    #[test]
    fn a_run_over_the_limit_is_bad_however_good_the_attainment() {
        let healths = [3, 4].map(|length| {
            let longest = Some(MissRun { time: 0.0, length });
            let runs = MissRunSummary {
                limit: Some(3),
                over_limit: 0,
                longest,
                longest_since_start: longest,
                latest: Vec::new(),
            };
            let window = Slo { met: 1 << 30, missed: length, unjudged: 0 };
            Standing { window, miss_runs: Some(&runs), ..Standing::default() }.healths()[0]
        });
        assert_eq!(healths.map(Health::tone), [Tone::Good, Tone::Bad]);
    }

    #[test]
    fn a_fault_has_ended_only_after_enough_good_pings() {
        let after = |misses: &[u64], objective| {
            let steps = misses.iter().rev().map(|&missed| Slo { met: 1000 - missed, missed, unjudged: 0 });
            has_recovered(steps, Some(objective))
        };
        assert!(after(&[50, 0, 0, 1], 0.999));
        assert!(!after(&[50, 0, 0], 0.999) && !after(&[0, 0, 0, 50], 0.999) && !after(&[0; 9], 1.0));
        assert!(!after(&[500, 0], 0.9), "the newest stretch alone proves nothing");
    }
}
