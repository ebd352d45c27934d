//! Whether enough round trips met a deadline.

use std::time::Duration;

use serde::Serialize;

use super::cycles::Tally;
use crate::measure::stats::counts::Slo;

/// A share, like a quantile, is unknown until the run is so long that this many samples could lie beyond it.
const MIN_SAMPLES_BEYOND: f64 = 5.0;
/// No number of samples could prove an objective of 100% for ever, so it takes as many as one of 99% does.
const MIN_SAMPLES_FOR_ALL: u64 = 500;
/// The share of a paced run's slots that must have been watched for a pass.
pub(super) const MIN_WATCHED: f64 = 0.8;
/// Covers the rounding of `1 - share`.
const SLACK: f64 = 1e-6;

/// A deadline, and the share of round trips that must meet it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Objective {
    /// The deadline applies to the round trip.
    pub deadline: Duration,
    /// Above 0, and 1 at most.
    pub share: f64,
    /// The most misses in a row that are allowed.
    pub max_miss_run: Option<u64>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Pass,
    /// There were too few samples to tell, or too many pings that could not be judged.
    Undecided,
    Fail,
}

impl Verdict {
    /// The process's exit status for this verdict.
    pub fn status(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Fail => 1,
            Self::Undecided => 3,
        }
    }
}

pub(super) fn is_mostly_watched(tally: Tally) -> bool {
    tally.unwatched as f64 <= (1.0 - MIN_WATCHED) * tally.cycles() as f64
}

impl Objective {
    /// The fewest samples that can pass.
    pub fn min_samples(&self) -> u64 {
        if self.share == 1.0 {
            return MIN_SAMPLES_FOR_ALL;
        }
        (MIN_SAMPLES_BEYOND / (1.0 - self.share) * (1.0 - SLACK)).ceil() as u64
    }

    /// Slots that nobody watched are neither met nor missed, but a pass needs most of the run to have been watched.
    pub fn judge(&self, tally: Tally) -> Verdict {
        let of_runs = match self.max_miss_run {
            Some(limit) if tally.longest_miss_run > limit => Verdict::Fail,
            Some(limit) if tally.longest_possible_run > limit => Verdict::Undecided,
            _ => Verdict::Pass,
        };
        let of_coverage = if is_mostly_watched(tally) { Verdict::Pass } else { Verdict::Undecided };
        self.judge_share(tally.slo).max(of_runs).max(of_coverage)
    }

    /// A short run still fails if it has more misses than a long enough one would be allowed. A pass must stand
    /// even if every unjudged ping was late.
    pub fn judge_share(&self, Slo { met, missed, unjudged }: Slo) -> Verdict {
        let allowed = (met + missed + unjudged).max(self.min_samples()) as f64 * (1.0 - self.share) + SLACK;
        match () {
            () if missed as f64 > allowed => Verdict::Fail,
            () if met + missed < self.min_samples() || (missed + unjudged) as f64 > allowed => Verdict::Undecided,
            () => Verdict::Pass,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_needs_enough_samples_and_a_clear_failure_does_not() {
        let judge = |share, samples: u64, missed| {
            Objective { deadline: Duration::ZERO, share, max_miss_run: None }.judge_share(Slo {
                met: samples - missed,
                missed,
                unjudged: 0,
            })
        };
        assert_eq!(judge(0.99, 499, 0), Verdict::Undecided);
        assert_eq!(judge(0.99, 500, 5), Verdict::Pass);
        assert_eq!(judge(0.99, 10, 5), Verdict::Undecided);
        assert_eq!(judge(0.99, 10, 6), Verdict::Fail);
        assert_eq!(judge(0.9, 50, 5), Verdict::Pass);
        assert_eq!(judge(0.999, 10_000, 10), Verdict::Pass);
        assert_eq!(judge(0.999, 10_000, 11), Verdict::Fail);
    }

    #[test]
    fn a_paced_run_passes_only_on_what_was_watched() {
        let objective = Objective { deadline: Duration::ZERO, share: 1.0, max_miss_run: None };
        let judge = |met, missed, unjudged, unwatched| {
            objective.judge(Tally { slo: Slo { met, missed, unjudged }, unwatched, ..Tally::default() })
        };
        assert_eq!([judge(1000, 0, 0, 200), judge(1 << 40, 1, 0, 0)], [Verdict::Pass, Verdict::Fail]);
        assert_eq!([judge(499, 0, 0, 0), judge(1000, 0, 1, 0), judge(1000, 0, 0, 300)], [Verdict::Undecided; 3]);
    }

    #[test]
    fn a_run_of_misses_fails_by_itself_and_one_that_may_have_been_prevents_a_pass() {
        let objective = Objective { deadline: Duration::ZERO, share: 0.99, max_miss_run: Some(2) };
        let verdicts = [(2, 2), (2, 3), (3, 3)].map(|(longest_miss_run, longest_possible_run)| {
            let slo = Slo { met: 10_000, missed: 3, unjudged: 1 };
            objective.judge(Tally { slo, unwatched: 0, longest_miss_run, longest_possible_run })
        });
        assert_eq!(verdicts, [Verdict::Pass, Verdict::Undecided, Verdict::Fail]);
    }

    #[test]
    fn unjudged_pings_that_could_overturn_a_pass_leave_it_undecided() {
        let objective = Objective { deadline: Duration::ZERO, share: 0.99, max_miss_run: None };
        let verdicts = [10, 11, 624].map(|unjudged| objective.judge_share(Slo { met: 1000, missed: 0, unjudged }));
        assert_eq!(verdicts, [Verdict::Pass, Verdict::Undecided, Verdict::Undecided]);
    }
}
