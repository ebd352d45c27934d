//! What a benchmark found. Every output is made from this, and `--json` holds this.

use serde::Serialize;

use super::curves::{self, Bin};
use super::cycles::{Cycles, Tally};
use super::ends::{Ends, serialize_method};
use super::load::LoadResult;
use super::over_time::Point;
use super::plan::Plan;
use super::provenance::Provenance;
use super::samples::Samples;
use super::verdict::{Objective, Verdict};
use crate::measure::method::Method;
use crate::measure::ping::outcome::Outcome;
use crate::measure::ping::spec::{Op, Posting, Spec};
use crate::measure::ping::trace::Findings;
use crate::measure::regression::block::Block;
use crate::measure::stats::counts::Slo;
use crate::measure::stats::distribution::WHOLE;
use crate::measure::stats::latency::Jitter;
use crate::measure::stats::miss_runs::MissRun;
use crate::measure::stats::slowest::SlowCycle;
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
    pub verdict: Option<Verdict>,
    pub error: Option<String>,
}

/// One size and batch on one engine.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    #[serde(flatten, serialize_with = "serialize_method")]
    pub method: Method,
    pub size_bytes: u32,
    pub batch: u32,
    pub iterations: u64,
    pub rtt_seconds: Rtt,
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
    pub slowest: Vec<SlowCycle>,
    pub from: f64,
    pub to: f64,
    pub over_time: Vec<Point>,
    #[serde(skip)]
    pub tally: Tally,
    #[serde(skip)]
    pub percentiles: Vec<(f64, f64)>,
    #[serde(skip)]
    pub spec: Spec,
    #[serde(skip)]
    pub blocks: Vec<Block>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rtt {
    pub min: f64,
    pub mean: f64,
    pub median: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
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

impl Row {
    pub fn new(method: Method, spec: &Spec, samples: &Samples, cycles: &Cycles, objective: Option<Objective>) -> Self {
        let Samples { rtt, kernel_time, .. } = samples;
        let [late, timeouts, errors, preempted] =
            [Outcome::Late, Outcome::Timeout, Outcome::Error, Outcome::Preempted].map(|it| samples.count(it));
        let [min, median, max] = [0, 500, WHOLE].map(|thousandths| rtt.settled_rank(thousandths));
        let (tally, Slo { met, missed, .. }) = (cycles.tally, cycles.tally.slo);
        let is_unsound = errors + samples.findings.corrupt > 0;
        let [p90, p99, p999] = [900, 990, 999].map(|thousandths| rtt.quantile(thousandths));
        Self {
            method,
            size_bytes: spec.size,
            batch: spec.batch,
            iterations: rtt.count(),
            rtt_seconds: Rtt { min, mean: rtt.mean(), median, p90, p99, p999, max },
            one_way_mean_seconds: spec.op.is_ping_pong().then(|| rtt.mean() / 2.0),
            kernel_seconds: (!kernel_time.is_zero()).then_some(kernel_time.as_secs_f64()),
            per_request_seconds: median / f64::from(spec.batch),
            jitter_seconds: Jitter { stddev: rtt.stddev(), ipdv: samples.ipdv(), spread: p99 - median },
            late,
            timeouts,
            errors,
            preempted,
            findings: samples.findings,
            clock_ratio: samples.clock_ratio,
            median_ratio: None,
            attainment: objective.map(|_| met as f64 / (met + missed) as f64),
            verdict: objective.map(|objective| if is_unsound { Verdict::Fail } else { objective.judge(tally) }),
            met,
            missed,
            unwatched: tally.unwatched,
            coverage: tally.coverage(),
            longest_miss_run: tally.longest_miss_run,
            miss_runs: cycles.notable_runs(),
            miss_runs_over_limit: objective.and_then(|it| it.max_miss_run).map(|_| cycles.runs_over_limit()),
            slowest: cycles.slowest(),
            from: cycles.period.0,
            to: cycles.period.1,
            over_time: cycles.over_time(),
            tally,
            histogram: curves::histogram(rtt),
            percentiles: curves::percentiles(rtt),
            spec: *spec,
            blocks: samples.blocks.clone(),
        }
    }

    /// Whether a figure is no round trip, but only the timeout at which a ping was given up.
    pub fn is_lower_bound(&self, seconds: f64) -> bool {
        // A histogram's bin is up to 2% wide.
        self.timeouts + self.errors > 0 && seconds >= 0.98 * self.spec.timeout.as_secs_f64()
    }

    /// Whether the row failed regardless of its times. With a deadline, a timeout counts only as a miss.
    fn is_broken(&self) -> bool {
        self.errors + self.findings.corrupt > 0 || self.verdict.is_none() && self.timeouts > 0
    }
}

impl Report {
    pub fn new(plan: &Plan) -> Self {
        let (ends, load, results, skipped, warnings, verdict, error) = Default::default();
        let Plan { op, posting, path, objective, .. } = *plan;
        let deadline_seconds = objective.map(|objective| objective.deadline.as_secs_f64());
        let max_miss_run = objective.and_then(|objective| objective.max_miss_run);
        let objective = objective.map(|objective| objective.share);
        Self {
            provenance: Provenance::now(),
            max_miss_run,
            pace_seconds: plan.pace.map(|pace| pace.as_secs_f64()),
            ends,
            op,
            posting,
            path,
            load,
            results,
            skipped,
            warnings,
            deadline_seconds,
            objective,
            verdict,
            error,
        }
    }

    /// Fills in what depends on all the rows.
    pub fn conclude(&mut self, objective: Option<Objective>) {
        if self.varies(|row| &row.method.engine) {
            let base: Vec<_> = self.results.iter().filter(|row| Some(&*row.method.engine) == self.baseline()).collect();
            let base: Vec<_> = base.iter().map(|row| ((row.size_bytes, row.batch), row.rtt_seconds.median)).collect();
            for row in &mut self.results {
                let same = base.iter().find(|(case, _)| *case == (row.size_bytes, row.batch));
                row.median_ratio = same.map(|(_, median)| row.rtt_seconds.median / median);
            }
        }
        // A run that broke off has not shown that it would pass.
        let at_best = if self.error.is_some() || self.results.is_empty() { Verdict::Undecided } else { Verdict::Pass };
        self.verdict = objective.map(|_| self.results.iter().filter_map(|row| row.verdict).fold(at_best, Ord::max));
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

    /// The exit status.
    pub fn status(&self) -> u8 {
        let failed = self.error.is_some() || self.results.iter().any(Row::is_broken);
        if failed { 1 } else { self.verdict.map_or(0, Verdict::status) }
    }
}
