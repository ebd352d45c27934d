//! One `[[probes]]` table.

use std::time::Duration;

use serde::Deserialize;

use crate::base::units;
use crate::measure::ping::spec::{Op, Posting, REARM_GAP, Spec};
use crate::measure::verdict::{DEFAULT_OBJECTIVE, Objective};
use crate::rdma::route::Path;

/// The most paths of one probe.
pub const MAX_PATHS: u32 = 256;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Probe {
    pub name: String,
    #[serde(deserialize_with = "units::variant")]
    pub op: Op,
    #[serde(deserialize_with = "units::size")]
    pub size: u32,
    pub batch: u32,
    #[serde(deserialize_with = "units::duration")]
    pub interval: Duration,
    pub burst: Option<u32>,
    #[serde(deserialize_with = "units::some_duration")]
    pub pace: Option<Duration>,
    #[serde(deserialize_with = "units::duration")]
    pub deadline: Duration,
    #[serde(deserialize_with = "units::duration")]
    pub timeout: Duration,
    #[serde(deserialize_with = "units::share_or_none")]
    pub objective: Option<f64>,
    pub max_miss_run: Option<u32>,
    #[serde(deserialize_with = "units::variant")]
    pub posting: Posting,
    pub continuous: bool,
    pub service_level: Option<u8>,
    pub traffic_class: Option<u8>,
    pub flow_labels: Option<FlowLabels>,
    pub out_of_order: bool,
    /// Whether an operator has asked for it. It is then sent as often as the GPU budget allows, so its coverage is no fault.
    #[serde(skip)]
    pub is_on_demand: bool,
    /// Whether a CPU thread sends its pings at random moments, as it does those of the background probe.
    #[serde(skip)]
    pub is_background: bool,
}

/// How many flow labels a probe spreads over, or which.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "a number of flow labels, or a list of them")]
pub enum FlowLabels {
    Count(u32),
    List(Vec<u32>),
}

impl Default for Probe {
    fn default() -> Self {
        let Spec { op, size, batch, interval, pace, deadline, timeout, posting, continuous, .. } = Spec::default();
        Self {
            name: "write".into(),
            op,
            size,
            batch,
            interval,
            burst: None,
            pace,
            deadline,
            timeout,
            objective: Some(DEFAULT_OBJECTIVE),
            max_miss_run: None,
            posting,
            continuous,
            service_level: None,
            traffic_class: None,
            flow_labels: None,
            out_of_order: false,
            is_on_demand: false,
            is_background: false,
        }
    }
}

impl Probe {
    /// The deadline in seconds, as the float nearest to what was written.
    pub fn deadline_seconds(&self) -> f64 {
        self.deadline.div_duration_f64(Duration::from_secs(1))
    }

    pub fn objective(&self) -> Objective {
        let objective = Objective::new(self.objective, self.max_miss_run);
        if self.is_on_demand { Objective { least_coverage: 0.0, ..objective } } else { objective }
    }

    /// The part of the probe that both ends must know.
    pub fn spec(&self) -> Spec {
        let Self { op, size, batch, interval, pace, deadline, timeout, posting, continuous, .. } = *self;
        let spec = Spec { op, size, batch, interval, pace, deadline, timeout, posting, continuous, ..Spec::default() };
        let burst = if continuous { spec.slots_in(interval.saturating_sub(REARM_GAP)) } else { spec.burst };
        Spec { burst: self.burst.unwrap_or(burst), background: self.is_background, ..spec }
    }

    /// The node's path with what this probe sets for itself, once for each flow label.
    pub fn paths(&self, node: Path) -> Vec<Path> {
        let service_level = self.service_level.unwrap_or(node.service_level);
        let traffic_class = self.traffic_class.unwrap_or(node.traffic_class);
        let labels = match &self.flow_labels {
            None => vec![node.flow_label],
            // Consecutive labels, within the range in which each gives a UDP source port of its own.
            Some(FlowLabels::Count(count)) => {
                (0..*count.min(&(MAX_PATHS + 1))).map(|step| 1 + (node.flow_label + step) % 0x3fff).collect()
            }
            Some(FlowLabels::List(labels)) => labels.clone(),
        };
        let path =
            |flow_label| Path { service_level, traffic_class, flow_label, out_of_order: self.out_of_order, ..node };
        labels.into_iter().map(path).collect()
    }
}
