//! A loop at one moment. `docs/reference/metrics.md` describes the metric that each field feeds.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::daemon::health::status::Status;
use crate::measure::fields::Fields;
use crate::measure::regression::status::BaselineStatus;
use crate::measure::stats::counts::Slo;
use crate::measure::stats::figures::Figures;

use crate::measure::stats::slowest::SlowPing;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LoopState {
    Running,
    /// It has recorded nothing for its `stopped_after`, or nothing at all.
    Stopped,
    /// Its ring cannot be read.
    Damaged,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct LoopSnapshot {
    /// What `/api/v1/pair` takes for its curves.
    pub id: String,
    pub name: String,
    pub state: LoopState,
    #[serde(flatten)]
    pub status: Status,
    /// Why it is not running, with the fix.
    pub problem: Option<String>,
    /// Whether the config lists it. Any user can make one that is not listed, so such a loop never fails a node.
    pub configured: bool,
    /// When its last cycle was read, in seconds since the Unix epoch.
    pub last_cycle_time: Option<f64>,
    pub period_seconds: Option<f64>,
    pub deadline_seconds: f64,
    pub objective: f64,
    #[serde(flatten)]
    pub figures: Figures,
    /// Every cycle since the start. The unjudged are those whose samples were lost.
    pub cycles: Slo,
    /// How many of the missed cycles never ran.
    pub skipped: u64,
    /// How many of the unjudged cycles ended before they began.
    #[serde(default)]
    pub backwards: u64,
    /// The step of the loop's clock, once its samples have shown it.
    pub timer_step_seconds: Option<f64>,
    /// The slowest cycles of the window.
    pub slowest: Vec<SlowPing>,
    pub environment: Fields,
    /// Only a running loop has this.
    pub baseline: Option<BaselineStatus>,
}

/// A file in `loop_dir` that has no series, or that folder itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct RefusedLoop {
    pub name: String,
    pub cause: String,
}
