//! What a benchmark found. Every output is made from this, and `--json` holds this.

use std::time::Instant;

use serde::Serialize;

use super::curves::{self, Bin};
use super::ends::{BenchMethod, Ends};
use super::plan::Plan;
use super::samples::Samples;
use crate::daemon::pair::load_result::LoadResult;
use crate::export::report::provenance::Provenance;
use crate::measure::method::Method;
use crate::measure::ping::outcome::Outcome;
use crate::measure::ping::spec::{Op, Posting, Spec};
use crate::measure::ping::trace::Findings;
use crate::measure::regression::block::Block;
use crate::measure::stats::figures::{Figures, Jitter, Quantiles};
use crate::measure::stats::miss_runs::{MissRun, MissRunSummary};
use crate::measure::stats::slowest::SlowPing;
use crate::measure::stats::tally::Tally;
use crate::measure::stats::timeline::Point;
use crate::measure::verdict::{Reason, Verdict};
use crate::rdma::route::Path;

/// A whole run, or as much of it as there was. Unknown figures are NaN, which JSON shows as null.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub provenance: Provenance,
    #[serde(flatten)]
    pub ends: Option<Ends>,
    pub op: Op,
    pub posting: Posting,
    pub path: Path,
    pub load: Option<LoadResult>,
    pub results: Vec<Row>,
    pub skipped: Vec<Skipped>,
    pub warnings: Vec<String>,
    pub deadline_seconds: Option<f64>,
    pub objective: Option<f64>,
    pub max_miss_run: Option<u64>,
    pub pace_seconds: Option<f64>,
    /// It is that of `result`, if a deadline was given.
    pub verdict: Option<Verdict>,
    pub error: Option<String>,
    /// A run with no deadline has a verdict too, since it can lose pings.
    #[serde(skip)]
    pub result: Verdict,
}

/// One size and batch on one engine: its recorder's figures, under the names that `docs/bench.md` gives them.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub method: BenchMethod,
    pub size_bytes: u32,
    pub batch: u32,
    pub iterations: u64,
    pub rtt_seconds: Quantiles,
    pub one_way_mean_seconds: Option<f64>,
    pub kernel_seconds: Option<f64>,
    pub per_request_seconds: f64,
    pub jitter_seconds: Jitter,
    pub late: u64,
    pub timeouts: u64,
    pub errors: u64,
    pub preempted: u64,
    pub findings: Findings,
    pub clock_ratio: Option<f64>,
    pub median_ratio: Option<f64>,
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
    pub full_method: Method,
    #[serde(skip)]
    pub percentiles: Vec<(f64, f64)>,
    #[serde(skip)]
    pub spec: Spec,
    #[serde(skip)]
    pub blocks: Vec<Block>,
}

/// An engine that gave no figures, through no fault of the fabric.
#[derive(Clone, Debug, Serialize)]
pub struct Skipped {
    pub engine: String,
    pub reason: SkipReason,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SkipReason {
    /// One end cannot run the engine.
    Unavailable,
    /// A NIC lacks the operation.
    Unsupported,
}

/// The longest run of misses, and after it the latest of the others that were over the limit.
fn notable_runs(MissRunSummary { longest, latest, .. }: &MissRunSummary) -> Vec<MissRun> {
    longest.iter().chain(latest.iter().filter(|&&run| Some(run) != *longest)).copied().collect()
}

impl Row {
    /// Returns `None` if no ping was timed.
    pub fn new(method: Method, spec: &Spec, samples: &Samples) -> Option<Self> {
        let Samples { recorder, kernel_time, .. } = samples;
        let (now, objective) = (Instant::now(), recorder.objective());
        let Figures { rtt_seconds, jitter_seconds, attainment, coverage, counts, tally, miss_runs, slowest, .. } =
            recorder.figures(now);
        let [from, to] = samples.period.filter(|_| rtt_seconds.samples > 0)?;
        let times = recorder.distribution(now);
        let mut row = Self {
            method: BenchMethod::from(&method),
            full_method: method,
            size_bytes: spec.size,
            batch: spec.batch,
            iterations: rtt_seconds.samples,
            rtt_seconds,
            one_way_mean_seconds: rtt_seconds.mean.filter(|_| spec.op.is_ping_pong()).map(|mean| mean / 2.0),
            kernel_seconds: (!kernel_time.is_zero()).then_some(kernel_time.as_secs_f64()),
            per_request_seconds: rtt_seconds.median / f64::from(spec.batch),
            jitter_seconds,
            late: counts.sent(Outcome::Late),
            timeouts: counts.sent(Outcome::Timeout),
            errors: counts.sent(Outcome::Error),
            preempted: counts.sent(Outcome::Preempted),
            findings: samples.findings,
            clock_ratio: samples.clock_ratio,
            median_ratio: None,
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
            spec: *spec,
            blocks: samples.blocks.clone(),
        };
        row.verdict = objective.share.map(|_| row.result());
        Some(row)
    }

    /// A ping that failed fails the row whatever its times are. So does one that timed out, if there is no deadline.
    fn result(&self) -> Verdict {
        let has_deadline = self.attainment.is_some();
        if self.errors > 0 || self.timeouts > 0 && !has_deadline { Verdict::Fail } else { self.reason.verdict() }
    }
}

impl Report {
    pub fn new(plan: &Plan) -> Self {
        Self {
            provenance: Provenance::now(),
            ends: None,
            op: plan.op,
            posting: plan.posting,
            path: plan.path,
            load: None,
            results: Vec::new(),
            skipped: Vec::new(),
            warnings: Vec::new(),
            deadline_seconds: plan.deadline.map(|deadline| deadline.as_secs_f64()),
            objective: plan.objective.share,
            max_miss_run: plan.objective.max_miss_run,
            pace_seconds: plan.pace.map(|pace| pace.as_secs_f64()),
            verdict: None,
            error: None,
            result: Verdict::Pass,
        }
    }

    /// Fills in what depends on all the rows.
    pub fn conclude(&mut self) {
        if self.varies(|row| &row.method.engine) {
            let base: Vec<_> = self.results.iter().filter(|row| Some(&*row.method.engine) == self.baseline()).collect();
            let base: Vec<_> = base.iter().map(|row| ((row.size_bytes, row.batch), row.rtt_seconds.median)).collect();
            for row in &mut self.results {
                let same = base.iter().find(|(case, _)| *case == (row.size_bytes, row.batch));
                row.median_ratio = same.map(|(_, median)| row.rtt_seconds.median / median);
            }
        }
        self.result = self.results.iter().map(Row::result).fold(self.result, Ord::max);
        let has_deadline = self.deadline_seconds.is_some();
        if has_deadline && self.results.is_empty() {
            self.result = self.result.max(Verdict::Undecided);
        }
        self.verdict = has_deadline.then_some(self.result);
    }

    /// The engine that ratios are against: the last that ran.
    pub fn baseline(&self) -> Option<&str> {
        self.results.last().map(|row| &*row.method.engine)
    }

    /// The sum of a count over the rows.
    pub fn total(&self, count: impl Fn(&Row) -> u64) -> u64 {
        self.results.iter().map(count).sum()
    }

    /// Whether the rows differ in `key`.
    pub fn varies<'a, K: PartialEq>(&'a self, key: impl Fn(&'a Row) -> K) -> bool {
        self.results.windows(2).any(|pair| key(&pair[0]) != key(&pair[1]))
    }

    /// A name for `row`: its size, and its engine and batch if the rows differ in those.
    pub fn name_of(&self, row: &Row) -> String {
        let engine = self.varies(|row| &row.method.engine).then(|| format!("{}, ", row.method.engine));
        let batch = self.varies(|row| row.batch).then(|| format!(", batch {}", row.batch));
        format!("{}{} B{}", engine.unwrap_or_default(), row.size_bytes, batch.unwrap_or_default())
    }
}
