//! The one rule by which round trips pass or fail. Pairs, loops and benchmarks are all judged here.
//!
//! They fail when the evidence shows that the objective is missed. They pass when the evidence rules out twice the
//! misses that the objective allows. Otherwise they are undecided.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::stats::poisson;
use super::stats::tally::Tally;

/// The share of round trips that must be in time, unless the config gives another.
pub const DEFAULT_OBJECTIVE: f64 = 0.999;
/// A failure takes this many separate misses, so that one late ping or one lost burst cannot fail a large fleet.
pub const SEPARATE_MISSES: u64 = 3;
/// A pair or a loop cannot pass with less than this share of its round trips judged.
pub const LEAST_COVERAGE: f64 = 0.5;
/// A pass rules out this many times the allowed misses.
pub const RULED_OUT: f64 = 2.0;
/// The chance that a path which just meets its objective fails at one look.
const FALSE_FAIL_RISK: f64 = 0.001;
/// The chance that a path with twice its allowed misses passes at one look.
const FALSE_PASS_RISK: f64 = 0.05;
/// No number of round trips can prove an objective of 100% for ever, so it passes after this many.
const ENOUGH_WITH_NO_MISS_ALLOWED: u64 = 500;
/// Covers the rounding of `1 - share`.
const ROUNDING: f64 = 1e-6;

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, TS)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Pass,
    #[default]
    Undecided,
    Fail,
}

impl Verdict {
    /// The exit status of every command that gives a verdict.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Fail => 1,
            Self::Undecided => 3,
        }
    }

    /// The word with which a report for people begins.
    pub fn capitals(self) -> String {
        self.to_string().to_uppercase()
    }
}

/// What round trips are held to. Their deadline has already decided which of them are misses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Objective {
    /// The share that must be in time. With `None`, any share passes.
    pub share: Option<f64>,
    /// The most misses in a row that are allowed.
    pub max_miss_run: Option<u64>,
    /// The share of the scheduled round trips that must have been judged for a pass.
    pub least_coverage: f64,
}

/// Why round trips have their verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Pass: the objective is met.
    Met,
    /// Undecided: too few have been judged. It takes `more` in time to pass.
    TooFew { more: u64 },
    /// Undecided: more have missed than is allowed, but that could be chance. It takes `more` in time to pass.
    MaybeChance { more: u64 },
    /// Undecided: `unseen` could not be judged, and there would be no pass if they were misses.
    Unseen { unseen: u64 },
    /// Undecided: too small a share of those that were scheduled has been judged.
    LowCoverage,
    /// Fail: more have missed than is allowed, beyond doubt.
    TooManyMisses,
    /// Fail: too many have missed in a row.
    RunTooLong { longest: u64, limit: u64 },
    /// Fail: this many payloads were not what had been sent.
    Corrupt { payloads: u64 },
}

impl Reason {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Met => Verdict::Pass,
            Self::TooFew { .. } | Self::MaybeChance { .. } | Self::Unseen { .. } | Self::LowCoverage => {
                Verdict::Undecided
            }
            Self::TooManyMisses | Self::RunTooLong { .. } | Self::Corrupt { .. } => Verdict::Fail,
        }
    }
}

impl Objective {
    /// The objective of a pair or a loop.
    pub fn new(share: Option<f64>, max_miss_run: Option<u32>) -> Self {
        Self { share, max_miss_run: max_miss_run.map(u64::from), least_coverage: LEAST_COVERAGE }
    }

    /// The fewest round trips that can pass.
    pub fn fewest_to_pass(&self) -> u64 {
        self.needed_to_rule_out(0)
    }

    /// Among how many round trips this many misses rule out twice the allowed share.
    fn needed_to_rule_out(&self, misses: u64) -> u64 {
        match self.share {
            None => 1,
            Some(share) if share < 1.0 => {
                (poisson::upper_bound(misses, FALSE_PASS_RISK) / (RULED_OUT * (1.0 - share))).ceil() as u64
            }
            Some(_) if misses == 0 => ENOUGH_WITH_NO_MISS_ALLOWED,
            Some(_) => u64::MAX,
        }
    }

    /// Among how many round trips this many misses are within the allowed share.
    fn needed_to_allow(&self, misses: u64) -> u64 {
        self.share.map_or(0, |share| (misses as f64 / (1.0 - share) * (1.0 - ROUNDING)).ceil() as u64)
    }

    /// Whether the objective is missed beyond doubt, even if every unseen round trip was in time.
    fn is_missed_by(&self, tally: &Tally) -> bool {
        let Some(share) = self.share else { return false };
        if share >= 1.0 {
            return tally.missed > 0;
        }
        // With none in time, a second separate miss already shows more than one lost burst.
        let fewest_separate = if tally.met == 0 { 2 } else { SEPARATE_MISSES };
        if tally.separate_misses < fewest_separate {
            return false;
        }
        // Misses that come together are one piece of evidence, however many they are.
        let misses_in_each = tally.missed as f64 / tally.separate_misses as f64;
        let fewest_misses = misses_in_each * poisson::lower_bound(tally.separate_misses, FALSE_FAIL_RISK);
        fewest_misses > (1.0 - share) * (tally.judged() + tally.unseen) as f64
    }
}

/// Holds `tally` to `objective`. [`Reason::verdict`] gives the verdict.
pub fn judge(tally: &Tally, objective: &Objective) -> Reason {
    let run_limit = objective.max_miss_run.unwrap_or(u64::MAX);
    if tally.corrupt > 0 {
        return Reason::Corrupt { payloads: tally.corrupt };
    }
    if objective.is_missed_by(tally) {
        return Reason::TooManyMisses;
    }
    if tally.longest_run > run_limit {
        return Reason::RunTooLong { longest: tally.longest_run, limit: run_limit };
    }
    if (tally.judged() as f64) < objective.least_coverage * tally.scheduled() as f64 {
        return Reason::LowCoverage;
    }

    let to_allow = objective.needed_to_allow(tally.missed);
    let needed = to_allow.max(objective.needed_to_rule_out(tally.missed));
    let more = needed.saturating_sub(tally.judged());
    if to_allow > tally.judged() {
        return Reason::MaybeChance { more };
    }
    if more > 0 {
        return Reason::TooFew { more };
    }

    let needed_at_worst = objective.needed_to_rule_out(tally.missed + tally.unseen);
    if needed_at_worst > tally.judged() + tally.unseen || tally.longest_possible_run > run_limit {
        return Reason::Unseen { unseen: tally.unseen };
    }
    Reason::Met
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: Objective = Objective { share: Some(0.999), max_miss_run: None, least_coverage: LEAST_COVERAGE };

    /// `judged` round trips, of which `missed` missed one at a time.
    fn scattered(judged: u64, missed: u64) -> Tally {
        Tally { met: judged - missed, missed, separate_misses: missed, ..Tally::default() }
    }

    #[test]
    fn a_pass_takes_enough_round_trips_and_says_how_many_are_lacking() {
        let needed = USUAL.fewest_to_pass();
        assert!((1480..=1500).contains(&needed), "{needed}");
        assert_eq!(judge(&Tally::default(), &USUAL), Reason::TooFew { more: needed });
        assert_eq!(judge(&scattered(needed - 1, 0), &USUAL), Reason::TooFew { more: 1 });
        assert_eq!(judge(&scattered(needed, 0), &USUAL), Reason::Met);
    }

    #[test]
    fn a_window_of_the_default_probe_passes_up_to_nine_misses_and_fails_from_twenty_two() {
        let verdicts = [9, 10, 21, 22].map(|missed| judge(&scattered(9600, missed), &USUAL).verdict());
        assert_eq!(verdicts, [Verdict::Pass, Verdict::Undecided, Verdict::Undecided, Verdict::Fail]);
    }

    #[test]
    fn as_many_more_as_it_asks_for_give_a_pass() {
        for (judged, missed) in [(1, 1), (9600, 15), (2000, 1), (100, 2)] {
            let (Reason::TooFew { more } | Reason::MaybeChance { more }) = judge(&scattered(judged, missed), &USUAL)
            else {
                panic!("{missed} of {judged} is decided");
            };
            assert_eq!(judge(&scattered(judged + more, missed), &USUAL), Reason::Met);
            assert_ne!(judge(&scattered(judged + more - 1, missed), &USUAL), Reason::Met);
        }
    }

    #[test]
    fn one_late_ping_or_one_lost_burst_is_no_failure_and_three_late_bursts_are() {
        let bursts = |met, count| Tally { met, missed: 32 * count, separate_misses: count, ..Tally::default() };
        assert_eq!(judge(&scattered(1, 1), &USUAL).verdict(), Verdict::Undecided);
        assert_eq!(judge(&bursts(9568, 1), &USUAL).verdict(), Verdict::Undecided);
        assert_eq!([0, 32].map(|met| judge(&bursts(met, 2), &USUAL).verdict()), [Verdict::Fail, Verdict::Undecided]);
        assert_eq!(judge(&bursts(0, 1), &USUAL).verdict(), Verdict::Undecided);
        assert_eq!(judge(&bursts(32, 3), &USUAL), Reason::TooManyMisses);
    }

    #[test]
    fn what_was_not_judged_prevents_a_verdict_that_it_could_overturn() {
        let clean = scattered(9600, 0);
        assert_eq!(judge(&Tally { unseen: 5, ..clean }, &USUAL), Reason::Met);
        assert_eq!(judge(&Tally { unseen: 20, ..clean }, &USUAL), Reason::Unseen { unseen: 20 });
        assert_eq!(judge(&Tally { unwatched: 9599, ..scattered(1, 0) }, &USUAL), Reason::LowCoverage);
        assert_eq!(judge(&scattered(100, 5), &USUAL), Reason::TooManyMisses);
        assert_eq!(judge(&Tally { unseen: 9000, ..scattered(100, 5) }, &USUAL), Reason::LowCoverage);
    }

    #[test]
    fn a_run_of_misses_fails_by_itself_and_one_that_may_have_been_prevents_a_pass() {
        let objective = Objective { max_miss_run: Some(2), ..USUAL };
        let verdicts = [(2, 2), (2, 3), (3, 3)].map(|(longest_run, longest_possible_run)| {
            let tally = Tally { unseen: 1, longest_run, longest_possible_run, ..scattered(1 << 30, 3) };
            judge(&tally, &objective).verdict()
        });
        assert_eq!(verdicts, [Verdict::Pass, Verdict::Undecided, Verdict::Fail]);
    }

    #[test]
    fn an_objective_of_all_allows_no_miss_and_having_none_allows_any_but_no_corruption() {
        let all = Objective { share: Some(1.0), ..USUAL };
        let tallies =
            [scattered(499, 0), scattered(500, 0), Tally { unseen: 1, ..scattered(999, 0) }, scattered(1 << 40, 1)];
        let expected = [Verdict::Undecided, Verdict::Pass, Verdict::Undecided, Verdict::Fail];
        assert_eq!(tallies.map(|tally| judge(&tally, &all).verdict()), expected);

        let none = Objective { share: None, ..USUAL };
        assert_eq!(judge(&scattered(99, 99), &none), Reason::Met);
        assert_eq!(judge(&Tally::default(), &none), Reason::TooFew { more: 1 });
        assert_eq!(judge(&Tally { corrupt: 1, ..scattered(99, 1) }, &none), Reason::Corrupt { payloads: 1 });
    }
}
