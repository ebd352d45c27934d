//! One `[[loops]]` table.

use std::time::Duration;

use serde::Deserialize;

use crate::base::units;
use crate::host::gpus::Selector;

/// What is expected of a loop that reports its own cycles. `docs/reference/configuration.md` describes each key.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ControlLoop {
    pub name: String,
    #[serde(deserialize_with = "units::some_duration")]
    pub deadline: Option<Duration>,
    #[serde(deserialize_with = "units::some_share")]
    pub objective: Option<f64>,
    pub max_miss_run: Option<u32>,
    pub gpu: Option<Selector>,
    #[serde(deserialize_with = "units::some_duration")]
    pub stopped_after: Option<Duration>,
}
