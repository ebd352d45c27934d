//! A node at one moment. The metrics, the JSON and the status page are all made from this.
#![allow(missing_docs, reason = "docs/metrics.md describes the metric or label that each field feeds")]

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Instant, SystemTime};

use serde::Serialize;

use super::Node;
use crate::engine::Registration;
use crate::engine::ladder::StepDown;
use crate::fault::{Fault, lock};
use crate::host::Distance;
use crate::nic::port::{Fabric, PortName};
use crate::pair::series::PairSnapshot;

#[derive(Clone, Debug, Serialize)]
pub struct Snapshot {
    pub node: String,
    pub version: &'static str,
    /// In RFC 3339.
    pub paused_until: Option<String>,
    pub config_last_reload_successful: bool,
    pub connections_answered: u64,
    pub connections_refused: u64,
    pub gpu_budget: f64,
    pub gpus: Vec<GpuSnapshot>,
    pub ports: Vec<PortSnapshot>,
    pub pairs: Vec<PairSnapshot>,
}

#[derive(Clone, Debug, Serialize)]
pub struct GpuSnapshot {
    pub gpu: u32,
    pub busy_seconds: f64,
    pub launches: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Readiness {
    Starting,
    Ready,
    Paused,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct PortSnapshot {
    #[serde(flatten)]
    pub name: PortName,
    pub state: Readiness,
    pub problem: Option<Fault>,
    pub environment: Option<Environment>,
    pub fallbacks: Vec<StepDown>,
}

impl PortSnapshot {
    pub(super) fn new(name: PortName) -> Self {
        Self { name, state: Readiness::Starting, problem: None, environment: None, fallbacks: Vec::new() }
    }
}

/// What a port runs on. What is unknown, or not in use, is `None`.
#[derive(Clone, Debug, Serialize)]
pub struct Environment {
    pub engine: String,
    pub memory: Registration,
    pub fabric: Fabric,
    pub nic_model: Option<String>,
    pub firmware: Option<String>,
    pub numa_node: Option<u32>,
    pub gpu: Option<u32>,
    pub gpu_model: Option<String>,
    pub distance: Option<Distance>,
    pub driver: Option<String>,
    pub cuda: Option<String>,
    pub kernel: Option<String>,
}

impl Node {
    /// Its ports as they are now.
    pub fn ports(&self) -> Vec<PortSnapshot> {
        lock(&self.roster).port_snapshots()
    }

    /// Everything as it is now. It touches no device.
    pub fn snapshot(&self) -> Snapshot {
        let (series, now) = (lock(&self.roster).series(), Instant::now());
        let mut pairs: Vec<_> = series.iter().filter_map(|series| lock(series).snapshot(now)).collect();
        // A name can move to another address, whose old series keeps it until it connects again.
        pairs.sort_by(|a, b| (&a.labels, a.state).cmp(&(&b.labels, b.state)));
        pairs.dedup_by(|a, b| a.labels == b.labels);
        crate::pair::penalty::fill_in(&mut pairs);
        let gpus = self.hardware.gpus.usage().into_iter();
        let paused_until = self.pauses().of_node(SystemTime::now());
        Snapshot {
            node: self.identity.node.clone(),
            version: env!("CARGO_PKG_VERSION"),
            paused_until: paused_until.map(|until| humantime::format_rfc3339_seconds(until).to_string()),
            config_last_reload_successful: self.reload_succeeded.load(Relaxed),
            connections_answered: self.callers.answering.load(Relaxed),
            connections_refused: self.callers.refused.load(Relaxed),
            gpu_budget: self.config().gpu.budget,
            gpus: gpus
                .map(|(gpu, used)| GpuSnapshot { gpu, busy_seconds: used.busy.as_secs_f64(), launches: used.launches })
                .collect(),
            ports: self.ports(),
            pairs,
        }
    }
}
