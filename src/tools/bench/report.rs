//! What a benchmark found. Every output is made from this, and `--json` holds this.

use std::ops::Deref;

use serde::Serialize;

use super::ends::{BenchMethod, Ends};
use super::plan::Plan;
use super::samples::Samples;
use crate::daemon::pair::load_result::LoadResult;
use crate::export::report::provenance::Provenance;
use crate::measure::method::Method;
use crate::measure::ping::spec::{Op, Posting, Spec};
use crate::measure::ping::trace::Findings;
use crate::measure::regression::block::Block;
use crate::measure::verdict::Verdict;
use crate::rdma::route::Path;
use crate::tools::acceptance::demand::Demand;
use crate::tools::acceptance::measured::{Case, Measured};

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
    #[serde(flatten)]
    pub demand: Demand,
    /// It is that of `result`, if a deadline was given.
    pub verdict: Option<Verdict>,
    pub error: Option<String>,
    /// A run with no deadline has a verdict too, since it can lose pings.
    #[serde(skip)]
    pub result: Verdict,
}

/// One size and batch on one engine.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub method: BenchMethod,
    pub size_bytes: u32,
    pub batch: u32,
    #[serde(flatten)]
    pub measured: Measured,
    pub one_way_mean_seconds: Option<f64>,
    pub kernel_seconds: Option<f64>,
    pub per_request_seconds: f64,
    pub findings: Findings,
    pub clock_ratio: Option<f64>,
    pub median_ratio: Option<f64>,
    #[serde(skip)]
    pub full_method: Method,
    #[serde(skip)]
    pub spec: Spec,
    #[serde(skip)]
    pub blocks: Vec<Block>,
}

impl Deref for Row {
    type Target = Measured;

    fn deref(&self) -> &Measured {
        &self.measured
    }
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
    /// Returns `None` if no ping was timed.
    pub fn new(method: Method, spec: &Spec, samples: &Samples) -> Option<Self> {
        let measured = Measured::of(&samples.recorder, samples.period)?;
        let (rtt, kernel_time) = (measured.rtt_seconds, samples.kernel_time);
        Some(Self {
            method: BenchMethod::from(&method),
            full_method: method,
            size_bytes: spec.size,
            batch: spec.batch,
            measured,
            one_way_mean_seconds: rtt.mean.filter(|_| spec.op.is_ping_pong()).map(|mean| mean / 2.0),
            kernel_seconds: (!kernel_time.is_zero()).then_some(kernel_time.as_secs_f64()),
            per_request_seconds: rtt.median / f64::from(spec.batch),
            findings: samples.findings,
            clock_ratio: samples.clock_ratio,
            median_ratio: None,
            spec: *spec,
            blocks: samples.blocks.clone(),
        })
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
            demand: Demand::new(plan.deadline, plan.objective, plan.pace),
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
        self.result = self.results.iter().map(|row| row.result()).fold(self.result, Ord::max);
        let has_deadline = self.demand.deadline_seconds.is_some();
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

    pub fn cases(&self) -> Vec<Case<'_>> {
        self.results.iter().map(|row| (self.name_of(row), &row.measured)).collect()
    }

    /// A name for `row`: its size, and its engine and batch if the rows differ in those.
    pub fn name_of(&self, row: &Row) -> String {
        let engine = self.varies(|row| &row.method.engine).then(|| format!("{}, ", row.method.engine));
        let batch = self.varies(|row| row.batch).then(|| format!(", batch {}", row.batch));
        format!("{}{} B{}", engine.unwrap_or_default(), row.size_bytes, batch.unwrap_or_default())
    }
}
