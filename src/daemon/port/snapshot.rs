//! A port at one moment. `docs/reference/metrics.md` describes the metric that each field feeds.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::environment::Environment;
use super::idle_loopback::IdleLoopback;
use super::loopback::LoopbackSnapshot;
use crate::base::error::Fault;
use crate::base::names::PortName;
use crate::engine::fallback::Fallback;
use crate::host::counters::Counters;
use crate::measure::conditions::PortConditions;
use crate::measure::journal::LastChange;
use crate::measure::verdict::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumIter, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Readiness {
    Starting,
    Ready,
    Paused,
    Failed,
}

impl Readiness {
    /// A port that is ready has no verdict of its own, since only its pairs can show that it works.
    pub fn verdict(self) -> Option<Verdict> {
        match self {
            Self::Failed => Some(Verdict::Fail),
            Self::Starting => Some(Verdict::Undecided),
            Self::Ready | Self::Paused => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct PortSnapshot {
    #[serde(flatten)]
    pub name: PortName,
    pub state: Readiness,
    pub problem: Option<Fault>,
    pub environment: Option<Environment>,
    pub fallbacks: Vec<Fallback>,
    pub environment_changes: u64,
    pub last_change: Option<LastChange>,
    pub counters: Counters,
    #[serde(default)]
    pub conditions: PortConditions,
    /// It is absent if the port runs no background probe.
    pub loopback: Option<LoopbackSnapshot>,
    /// It is also absent while the port has a job or a load, and for a moment afterwards.
    pub idle_loopback: Option<IdleLoopback>,
}

impl PortSnapshot {
    pub(crate) fn new(name: PortName) -> Self {
        Self {
            name,
            state: Readiness::Starting,
            problem: None,
            environment: None,
            fallbacks: Vec::new(),
            environment_changes: 0,
            last_change: None,
            counters: Counters::default(),
            conditions: PortConditions::default(),
            loopback: None,
            idle_loopback: None,
        }
    }
}
