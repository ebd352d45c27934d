//! How a pair stands against its baseline.

use serde::Serialize;

use crate::journal::Change;

/// The verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// There is none yet.
    Learning,
    /// No regression has been found.
    Healthy,
    /// It is worse than its baseline.
    Regressed,
    /// It is not measured as its baseline was.
    NotComparable,
}

/// The latest window over the baseline. What is unknown is NaN.
#[derive(Clone, Copy, Debug, Serialize)]
#[allow(missing_docs, reason = "the statistics of the same names")]
pub struct Ratios {
    pub median: f64,
    pub p99: f64,
    pub first_median: f64,
    pub jitter: f64,
}

/// All that is exported of it.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// The verdict.
    pub state: State,
    /// What has changed since the baseline.
    pub suspects: Vec<Change>,
    /// By how much it differs.
    pub ratios: Ratios,
    /// Why it is in this state, unless that is plain.
    pub reason: Option<String>,
}
