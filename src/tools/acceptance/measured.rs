//! The figures of one run, under the names that `docs/reference/bench.md` gives them.

use std::time::Instant;

use serde::Serialize;

use super::curves::{self, Bin};
use crate::measure::ping::outcome::Outcome;
use crate::measure::recorder::Recorder;
use crate::measure::stats::figures::{Figures, Jitter, Quantiles};
use crate::measure::stats::miss_runs::{MissRun, MissRunSummary};
use crate::measure::stats::slowest::SlowPing;
use crate::measure::stats::tally::Tally;
use crate::measure::stats::timeline::Point;
use crate::measure::verdict::{Reason, Verdict};

/// Unknown figures are NaN, which JSON shows as null.
#[derive(Clone, Debug, Serialize)]
pub struct Measured {
    pub iterations: u64,
    pub rtt_seconds: Quantiles,
    pub jitter_seconds: Jitter,
    pub late: u64,
    pub timeouts: u64,
    pub errors: u64,
    pub preempted: u64,
    pub attainment: Option<f64>,
    pub verdict: Option<Verdict>,
    pub histogram: Vec<Bin>,
    pub met: u64,
    pub missed: u64,
    pub unwatched: u64,
    pub coverage: f64,
    pub longest_miss_run: u64,
    pub miss_runs: Vec<MissRun>,
    pub miss_runs_over_limit: Option<u64>,
    pub slowest: Vec<SlowPing>,
    pub from: f64,
    pub to: f64,
    pub over_time: Vec<Point>,
    #[serde(skip)]
    pub tally: Tally,
    #[serde(skip)]
    pub reason: Reason,
    #[serde(skip)]
    pub percentiles: Vec<(f64, f64)>,
}

/// A run of a report, with the name that tells it from the report's other runs.
pub type Case<'a> = (String, &'a Measured);

/// What the times of a run's round trips are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Axis {
    UnixSeconds,
    /// The lines of a file stand for the times.
    Lines,
}

/// The longest run of misses, and after it the latest of the others that were over the limit.
fn notable_runs(MissRunSummary { longest, latest, .. }: &MissRunSummary) -> Vec<MissRun> {
    longest.iter().chain(latest.iter().filter(|&&run| Some(run) != *longest)).copied().collect()
}

impl Measured {
    /// `period` has the times of the first round trip and of the end. Returns `None` if none was timed.
    pub fn of(recorder: &Recorder, period: Option<[f64; 2]>) -> Option<Self> {
        let (now, objective) = (Instant::now(), recorder.objective());
        let Figures { rtt_seconds, jitter_seconds, attainment, coverage, counts, tally, miss_runs, slowest, .. } =
            recorder.figures(now);
        let [from, to] = period.filter(|_| rtt_seconds.samples > 0)?;
        let times = recorder.distribution(now);
        let mut measured = Self {
            iterations: rtt_seconds.samples,
            rtt_seconds,
            jitter_seconds,
            late: counts.sent(Outcome::Late),
            timeouts: counts.sent(Outcome::Timeout),
            errors: counts.sent(Outcome::Error),
            preempted: counts.sent(Outcome::Preempted),
            attainment: objective.share.map(|_| attainment),
            verdict: None,
            met: tally.met,
            missed: tally.missed,
            unwatched: tally.unwatched,
            coverage,
            longest_miss_run: tally.longest_run,
            miss_runs: miss_runs.as_ref().map(notable_runs).unwrap_or_default(),
            miss_runs_over_limit: objective.max_miss_run.map(|_| recorder.runs.over_limit()),
            slowest,
            from,
            to,
            over_time: recorder.timeline(now),
            tally,
            reason: recorder.judge(now),
            histogram: curves::histogram(&times),
            percentiles: curves::percentiles(&times),
        };
        measured.verdict = objective.share.map(|_| measured.result());
        Some(measured)
    }

    /// A ping that failed fails the run whatever its times are. So does one that timed out, if there is no deadline.
    pub fn result(&self) -> Verdict {
        let has_deadline = self.attainment.is_some();
        if self.errors > 0 || self.timeouts > 0 && !has_deadline { Verdict::Fail } else { self.reason.verdict() }
    }
}
