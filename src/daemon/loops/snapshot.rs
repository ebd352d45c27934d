//! A loop at one moment. `docs/metrics.md` describes the metric that each field feeds.

use serde::Serialize;

use crate::daemon::verdict::status::Status;
use crate::measure::fields::Fields;
use crate::measure::regression::status::BaselineStatus;
use crate::measure::stats::counts::Slo;
use crate::measure::stats::latency::{Jitter, Quantiles};
use crate::measure::stats::miss_runs::MissRunSummary;
use crate::measure::stats::slowest::Slowest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LoopState {
    Running,
    /// It has recorded nothing for its `stopped_after`, or nothing at all.
    Stopped,
    /// Its ring cannot be read.
    Damaged,
}

#[derive(Clone, Debug, Serialize)]
pub struct LoopSnapshot {
    /// What `/api/v1/pair` takes for its curves.
    pub id: String,
    pub name: String,
    pub state: LoopState,
    /// Filled in with the node's verdict.
    #[serde(flatten)]
    pub status: Status,
    /// Whether the latest cycles meet the objective.
    #[serde(skip)]
    pub has_recovered: bool,
    /// Why it is not running, with the fix.
    pub problem: Option<String>,
    /// Whether the config lists it.
    pub configured: bool,
    /// When its last cycle was read, in seconds since the Unix epoch.
    pub last_cycle_time: Option<f64>,
    pub period_seconds: Option<f64>,
    pub deadline_seconds: f64,
    pub objective: f64,
    pub rtt_seconds: Quantiles,
    pub jitter_seconds: Jitter,
    /// Each bound in seconds, with the cycles since the start that were not above it.
    #[serde(skip)]
    pub buckets: Vec<(f64, u64)>,
    /// Every cycle since the start. The unjudged are those whose samples were lost.
    pub cycles: Slo,
    /// How many of the missed cycles never ran.
    pub skipped: u64,
    pub window: Slo,
    pub attainment: f64,
    pub coverage: f64,
    pub miss_runs: MissRunSummary,
    /// The slowest cycles of the window.
    pub slowest: Slowest,
    pub environment: Fields,
    /// Only a running loop has this.
    pub baseline: Option<BaselineStatus>,
}

/// A file in `loop_dir` that has no series, or that folder itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RefusedLoop {
    pub name: String,
    pub cause: String,
}
