//! How much traffic a load carried.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::measure::stats::figures::null_as_nan;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoadResult {
    /// The rate that was asked for, in each direction.
    pub asked_gbps: f64,
    /// The mean rate in each direction, over the whole time that the load ran.
    #[serde(deserialize_with = "null_as_nan")]
    pub carried_gbps: f64,
    /// Why the load ended before the run did, if it did.
    pub error: Option<String>,
}

impl LoadResult {
    /// A warning, if the run had much less load than was asked for.
    pub fn shortfall(&self) -> Option<String> {
        match &self.error {
            Some(error) => Some(format!("the load ended early: {error}")),
            None => (self.carried_gbps < self.asked_gbps / 2.0).then(|| {
                format!("the load reached only {self}; it has one message in flight, and needs a core at each end")
            }),
        }
    }
}

impl fmt::Display for LoadResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} of {} Gb/s each way", self.carried_gbps, self.asked_gbps)
    }
}
