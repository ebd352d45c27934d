//! The ports and pairs that are running. Dropping one ends its tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::base::names::PortName;
use crate::base::sync::lock;
use crate::config::Metrics;
use crate::config::probe::Probe;
use crate::daemon::pair::identity::Peer;
use crate::daemon::pair::rollup::Rollup;
use crate::daemon::pair::series::Series;
use crate::daemon::port::loopback::LoopbackSeries;
use crate::daemon::port::snapshot::PortSnapshot;
use crate::daemon::port::state::LocalPort;
use crate::daemon::state::pauses::Pauses;
use crate::host::counters::Counters;
use crate::measure::ping::spec::BACKGROUND;
use crate::rdma::route::Path;

pub(super) type Task = AbortOnDropHandle<()>;

pub(super) struct RunningPort {
    pub(super) local: LocalPort,
    pub(super) status: Arc<Mutex<PortSnapshot>>,
    pub(super) counters: Arc<Mutex<Counters>>,
    pub(super) counters_wanted: Arc<Notify>,
    pub(super) applied_pauses: watch::Receiver<Pauses>,
    pub(super) _tasks: [Task; 2],
}

/// A probe whose settings change measures something else, and starts from zero.
#[derive(Clone, PartialEq)]
pub(super) struct ProbeSettings {
    pub(super) probe: Probe,
    /// The name of the probe whose flow label it takes.
    pub(super) routed_as: String,
    pub(super) path: Path,
    pub(super) metrics: Metrics,
    pub(super) zone: String,
    pub(super) rail: Option<String>,
}

/// One probe on one port.
pub(super) struct PortProbe {
    pub(super) settings: ProbeSettings,
    pub(super) rollup: Arc<Mutex<Rollup>>,
    /// By the member's name.
    pub(super) pairs: BTreeMap<String, RunningPair>,
    /// The background probe has one for as long as it has pairs.
    pub(super) loopback: Option<(Arc<Mutex<LoopbackSeries>>, Task)>,
}

pub(super) struct RunningPair {
    pub(super) peer: Peer,
    pub(super) series: Arc<Mutex<Series>>,
    pub(super) _tasks: Vec<Task>,
}

/// Dropping an entry ends its task.
#[derive(Default)]
pub(super) struct RunningProbes {
    pub(super) probes: BTreeMap<(PortName, String), PortProbe>,
    pub(super) ports: BTreeMap<PortName, RunningPort>,
}

impl RunningProbes {
    pub(super) fn stop_pairs(&mut self) {
        self.probes.clear();
    }

    pub(super) fn port_names(&self) -> BTreeSet<PortName> {
        self.ports.keys().cloned().collect()
    }

    pub(super) fn local_ports(&self) -> Vec<LocalPort> {
        self.ports.values().map(|port| port.local.clone()).collect()
    }

    pub(super) fn applied_pauses(&self) -> Vec<watch::Receiver<Pauses>> {
        self.ports.values().map(|port| port.applied_pauses.clone()).collect()
    }

    pub(super) fn port_snapshots(&self) -> Vec<PortSnapshot> {
        let snapshot = |port: &RunningPort| PortSnapshot {
            counters: lock(&port.counters).clone(),
            conditions: *lock(&port.local.conditions),
            ..lock(&port.status).clone()
        };
        self.ports.values().map(snapshot).collect()
    }

    pub(super) fn loopback_of(&self, port: &PortName) -> Option<Arc<Mutex<LoopbackSeries>>> {
        let (series, _) = self.probes.get(&(port.clone(), BACKGROUND.into()))?.loopback.as_ref()?;
        Some(series.clone())
    }

    pub(super) fn series(&self) -> Vec<Arc<Mutex<Series>>> {
        self.probes.values().flat_map(|probe| probe.pairs.values()).map(|pair| pair.series.clone()).collect()
    }

    pub(super) fn rollups(&self) -> Vec<Rollup> {
        self.probes.values().filter(|probe| !probe.pairs.is_empty()).map(|probe| lock(&probe.rollup).clone()).collect()
    }
}
