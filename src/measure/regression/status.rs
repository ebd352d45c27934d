//! How a pair stands against its baseline.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::measure::fields::Change;
use crate::measure::stats::figures::null_as_nan;

/// The verdict on a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BaselineState {
    /// There is no verdict yet.
    Learning,
    /// No regression has been found.
    Healthy,
    /// It is worse than its baseline.
    Regressed,
    /// It is not measured as its baseline was.
    NotComparable,
    /// The last window did not prove a regression, but cannot be called healthy either.
    Undecided,
    /// Its stored baseline was lost, so what it is like now may be a regression.
    Unknown,
}

impl BaselineState {
    /// Whether an alert tells of it.
    pub fn needs_attention(self) -> bool {
        matches!(self, Self::Regressed | Self::Undecided | Self::Unknown)
    }
}

/// Each statistic of the latest window, divided by that of the baseline. What is unknown is NaN.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, TS)]
pub struct Ratios {
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub median: f64,
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub p99: f64,
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub first_median: f64,
    #[serde(deserialize_with = "null_as_nan")]
    #[ts(as = "Option<f64>")]
    pub jitter: f64,
}

/// All that is exported of a pair's baseline.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct BaselineStatus {
    pub state: BaselineState,
    /// What has changed since the baseline.
    pub suspects: Vec<Change>,
    pub ratios: Ratios,
    /// Why it is in this state, unless that is plain.
    pub reason: Option<String>,
}
