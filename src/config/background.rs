//! The `[background]` table.

use std::time::Duration;

use serde::Deserialize;

use super::probe::Probe;
use crate::base::units;
use crate::measure::ping::spec::{BACKGROUND, Op};
use crate::measure::verdict::DEFAULT_OBJECTIVE;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Background {
    /// In pings a second for each pair.
    pub rate: u32,
    #[serde(deserialize_with = "units::duration")]
    pub deadline: Duration,
    #[serde(deserialize_with = "units::share_or_none")]
    pub objective: Option<f64>,
}

impl Default for Background {
    fn default() -> Self {
        Self { rate: 100, deadline: Duration::from_millis(1), objective: Some(DEFAULT_OBJECTIVE) }
    }
}

impl Background {
    /// The background probe, unless it is turned off. Its timeout applies only to the WRITEs that prove its path.
    pub fn probe(&self) -> Option<Probe> {
        let usual = Probe::default();
        (self.rate > 0).then(|| Probe {
            name: BACKGROUND.into(),
            op: Op::Read,
            interval: Duration::from_secs(1),
            burst: Some(self.rate),
            deadline: self.deadline,
            timeout: usual.timeout.max(self.deadline),
            objective: self.objective,
            is_background: true,
            ..usual
        })
    }
}
