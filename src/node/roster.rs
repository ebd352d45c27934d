//! The ports and pairs that are running, and how they follow the config.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, error_span};

use super::Node;
use super::keeper::{Keeper, Site};
use super::pause::Pauses;
use super::snapshot::PortSnapshot;
use crate::config::{Metrics, PeerAddress, Probe};
use crate::fault::lock;
use crate::nic::Nic;
use crate::nic::port::{Path, PortName};
use crate::pair::initiator::Pair;
use crate::pair::series::{Labels, Series};
use crate::pair::{PortState, PortWatch};
use crate::schedule::timetable::stable_hash;

struct Port {
    nic: Arc<dyn Nic>,
    state: PortWatch,
    status: Arc<Mutex<PortSnapshot>>,
    heeded: watch::Receiver<Pauses>,
    _task: AbortOnDropHandle<()>,
}

struct Running {
    /// A pair whose settings change measures something else, and starts from zero.
    settings: (Probe, Vec<Path>, Metrics),
    series: Arc<Mutex<Series>>,
    _tasks: Vec<AbortOnDropHandle<()>>,
}

/// Dropping an entry ends its task.
#[derive(Default)]
pub(super) struct Roster {
    pairs: BTreeMap<(PortName, PeerAddress, String), Running>,
    ports: BTreeMap<PortName, Port>,
}

impl Port {
    fn start(node: &Node, name: PortName) -> Self {
        let nic = node.hardware.nic(&name, node.config().rdma.gid_index);
        let span = error_span!(parent: None, "port", %name);
        let keeper = Keeper {
            site: Site { hardware: node.hardware.clone(), nic: nic.clone() },
            config: node.config.subscribe(),
            pauses: node.pauses.subscribe(),
            state: watch::Sender::new(PortState::Starting),
            status: Arc::new(Mutex::new(PortSnapshot::new(name))),
            retired: Mutex::default(),
            heeded: watch::Sender::default(),
        };
        let (state, status, heeded) = (keeper.state.subscribe(), keeper.status.clone(), keeper.heeded.subscribe());
        Self { nic, state, status, heeded, _task: AbortOnDropHandle::new(tokio::spawn(keeper.run().instrument(span))) }
    }

    fn start_pair(&self, node: &Node, peer: &PeerAddress, settings: (Probe, Vec<Path>, Metrics), seed: u64) -> Running {
        let (name, (probe, paths, metrics)) = (self.nic.name(), settings.clone());

        let labels = Labels {
            device: name.device.clone(),
            port: name.port.to_string(),
            peer: peer.to_string(),
            probe: probe.name.clone(),
            ..Labels::default()
        };
        let (spec, series) = (probe.spec(), Arc::new(Mutex::new(Series::new(labels, probe, &paths, metrics))));
        let peer = Arc::new(peer.clone());
        let start = |(index, &path): (u32, &Path)| {
            let (identity, port, turn) = (node.identity.clone(), self.state.clone(), (index, paths.len() as u32));
            let pair = Pair { identity, port, peer: peer.clone(), spec, path, seed, turn, series: series.clone() };
            let span = error_span!(parent: None, "pair", port = %name, %peer, probe = settings.0.name, path.flow_label);
            AbortOnDropHandle::new(tokio::spawn(pair.run().instrument(span)))
        };
        let _tasks = (0..).zip(&paths).map(start).collect();
        Running { settings, series, _tasks }
    }
}

impl Roster {
    /// Runs every probe from each of `ports` to every peer, and nothing else.
    pub(super) fn reconcile(&mut self, node: &Node, ports: BTreeSet<PortName>) {
        if node.stop.is_cancelled() {
            return;
        }
        let config = node.config();
        let mut old = std::mem::take(self);
        for name in ports {
            let port = old.ports.remove(&name).unwrap_or_else(|| Port::start(node, name.clone()));
            for peer in config.peers.listed.iter().collect::<BTreeSet<_>>() {
                for probe in &config.probes {
                    let seed = stable_hash(&[&config.node, &name.to_string(), &peer.to_string(), &probe.name]);
                    let settings = (probe.clone(), probe.paths(config.rdma.path(seed)), config.metrics.clone());
                    let key = (name.clone(), peer.clone(), probe.name.clone());
                    let kept = old.pairs.remove(&key).filter(|pair| pair.settings == settings);
                    self.pairs.insert(key, kept.unwrap_or_else(|| port.start_pair(node, peer, settings, seed)));
                }
            }
            self.ports.insert(name, port);
        }
    }

    pub(super) fn stop_pairs(&mut self) {
        self.pairs.clear();
    }

    pub(super) fn port_names(&self) -> BTreeSet<PortName> {
        self.ports.keys().cloned().collect()
    }

    pub(super) fn nics(&self) -> Vec<(Arc<dyn Nic>, PortWatch)> {
        self.ports.values().map(|port| (port.nic.clone(), port.state.clone())).collect()
    }

    pub(super) fn heeded(&self) -> Vec<watch::Receiver<Pauses>> {
        self.ports.values().map(|port| port.heeded.clone()).collect()
    }

    pub(super) fn port_snapshots(&self) -> Vec<PortSnapshot> {
        self.ports.values().map(|port| lock(&port.status).clone()).collect()
    }

    pub(super) fn series(&self) -> Vec<Arc<Mutex<Series>>> {
        self.pairs.values().map(|pair| pair.series.clone()).collect()
    }
}
