//! One `[[probes]]` table.

use std::time::Duration;

use serde::Deserialize;

use super::units;
use crate::nic::port::Path;
use crate::ping::spec::{Op, Posting, REARM_GAP, Spec};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Probe {
    pub name: String,
    pub op: Op,
    #[serde(deserialize_with = "units::size")]
    pub size: u32,
    #[serde(deserialize_with = "units::duration")]
    pub interval: Duration,
    pub burst: Option<u32>,
    #[serde(deserialize_with = "units::some_duration")]
    pub pace: Option<Duration>,
    #[serde(deserialize_with = "units::duration")]
    pub deadline: Duration,
    #[serde(deserialize_with = "units::duration")]
    pub timeout: Duration,
    #[serde(deserialize_with = "units::some_share")]
    pub objective: Option<f64>,
    pub posting: Posting,
    pub continuous: bool,
    pub service_level: Option<u8>,
    pub traffic_class: Option<u8>,
}

impl Default for Probe {
    fn default() -> Self {
        let Spec { op, size, interval, pace, deadline, timeout, posting, continuous, .. } = Spec::default();
        let (burst, objective, service_level, traffic_class) = Default::default();
        let name = "write".into();
        Self {
            name,
            op,
            size,
            interval,
            burst,
            pace,
            deadline,
            timeout,
            objective,
            posting,
            continuous,
            service_level,
            traffic_class,
        }
    }
}

impl Probe {
    /// What both ends are told.
    pub fn spec(&self) -> Spec {
        let Self { op, size, interval, pace, deadline, timeout, posting, continuous, .. } = *self;
        let spec = Spec { op, size, interval, pace, deadline, timeout, posting, continuous, ..Spec::default() };
        let burst = if continuous { spec.slots_in(interval.saturating_sub(REARM_GAP)) } else { spec.burst };
        Spec { burst: self.burst.unwrap_or(burst), ..spec }
    }

    /// The node's path, with what this probe sets for itself.
    pub fn path(&self, node: Path) -> Path {
        let service_level = self.service_level.unwrap_or(node.service_level);
        Path { service_level, traffic_class: self.traffic_class.unwrap_or(node.traffic_class), ..node }
    }
}
