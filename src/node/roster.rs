//! The ports and pairs that are running, and how they follow the config.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, error_span};

use super::Node;
use super::keeper::{Keeper, Site, counting};
use super::pause::Pauses;
use super::snapshot::PortSnapshot;
use crate::config::{Detail, Metrics, Probe};
use crate::fault::lock;
use crate::mesh::Member;
use crate::nic::counters::Counters;
use crate::nic::port::{Path, PortName};
use crate::pair::initiator::Pair;
use crate::pair::rollup::Rollup;
use crate::pair::series::{Labels, Series};
use crate::pair::{LocalPort, Peer, PortState};
use crate::schedule::timetable::stable_hash;
use crate::world;

type Task = AbortOnDropHandle<()>;

struct Port {
    local: LocalPort,
    status: Arc<Mutex<PortSnapshot>>,
    counters: Arc<Mutex<Counters>>,
    heeded: watch::Receiver<Pauses>,
    _tasks: [Task; 2],
}

/// A probe whose settings change measures something else, and starts from zero.
#[derive(Clone, PartialEq)]
struct Settings {
    probe: Probe,
    path: Path,
    metrics: Metrics,
    zone: String,
    rail: Option<String>,
}

/// One probe on one port.
struct Rail {
    settings: Settings,
    rollup: Arc<Mutex<Rollup>>,
    /// By the member's name.
    pairs: BTreeMap<String, Running>,
}

struct Running {
    peer: Peer,
    series: Arc<Mutex<Series>>,
    _tasks: Vec<Task>,
}

/// Dropping an entry ends its task.
#[derive(Default)]
pub(super) struct Roster {
    rails: BTreeMap<(PortName, String), Rail>,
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
            environment: watch::Sender::default(),
            journal: node.archive.books.journal.clone(),
            status: Arc::new(Mutex::new(PortSnapshot::new(name))),
            retired: Mutex::default(),
            heeded: watch::Sender::default(),
        };
        let (state, environment) = (keeper.state.subscribe(), keeper.environment.subscribe());
        let (local, counters) = (LocalPort { nic, state, environment, last_seen: Arc::default() }, Arc::default());
        let (status, heeded) = (keeper.status.clone(), keeper.heeded.subscribe());
        let counting = counting::count(local.clone(), node.config.subscribe(), Arc::clone(&counters));
        let _tasks = [world::spawn(keeper.run().instrument(span)), world::spawn(counting)].map(Task::new);
        Self { local, status, counters, heeded, _tasks }
    }
}

impl Rail {
    fn new(port: PortName, settings: Settings) -> Self {
        let rollup = Arc::new(Mutex::new(Rollup::new(port, settings.probe.clone(), settings.metrics.clone())));
        Self { settings, rollup, pairs: BTreeMap::new() }
    }

    fn start_pair(&self, node: &Node, port: &LocalPort, member: &Member) -> Running {
        let (name, config, Settings { probe, zone, rail, .. }) = (port.nic.name(), node.config(), &self.settings);
        let seed = stable_hash(&[&config.node, &name.to_string(), &member.name, &probe.name]);
        let paths = probe.paths(config.rdma.path(seed));
        let labels = Labels {
            device: name.device.clone(),
            port: name.port.to_string(),
            peer: member.node.as_ref().unwrap_or(&member.name).clone(),
            probe: probe.name.clone(),
            zone: zone.clone(),
            peer_zone: member.zone.clone(),
            ..Labels::default()
        };
        let series =
            Arc::new(Mutex::new(Series::new(seed, labels, &paths, self.rollup.clone(), node.archive.books.clone())));
        let peer = Arc::new(Mutex::new(member.clone()));
        let start = |(index, &path): (u32, &Path)| {
            let pair = Pair {
                identity: node.identity.clone(),
                port: port.clone(),
                rail: rail.clone(),
                peer: peer.clone(),
                spec: probe.spec(),
                path,
                seed,
                turn: (index, paths.len() as u32),
                series: series.clone(),
            };
            let span = error_span!(parent: None, "pair", port = %name, peer = member.name, probe = probe.name, path.flow_label);
            Task::new(world::spawn(pair.run().instrument(span)))
        };
        let _tasks = (0..).zip(&paths).map(start).collect();
        Running { peer, series, _tasks }
    }

    /// Runs a pair to each of `members`, and no other.
    fn probe(&mut self, node: &Node, port: &LocalPort, members: &[Member]) {
        let mut old = std::mem::take(&mut self.pairs);
        for member in members {
            let pair = old.remove(&member.name).unwrap_or_else(|| self.start_pair(node, port, member));
            lock(&pair.peer).clone_from(member);
            self.pairs.insert(member.name.clone(), pair);
        }
    }
}

impl Roster {
    /// Runs every probe from each of `ports` to every chosen peer, and nothing else.
    pub(super) fn reconcile(&mut self, node: &Node, ports: BTreeSet<PortName>) {
        if node.stop.is_cancelled() {
            return;
        }
        let (config, view) = (node.config(), node.view.borrow().clone());
        let mut old = std::mem::take(self);
        for name in ports {
            let port = old.ports.remove(&name).unwrap_or_else(|| Port::start(node, name.clone()));
            for probe in &config.probes {
                let settings = Settings {
                    probe: probe.clone(),
                    path: config.rdma.path(0),
                    metrics: Metrics { detail: Detail::Full, ..config.metrics.clone() },
                    zone: view.zone.clone(),
                    rail: config.rdma.rail(&name),
                };
                let key = (name.clone(), probe.name.clone());
                let kept = old.rails.remove(&key).filter(|rail| rail.settings == settings);
                let mut rail = kept.unwrap_or_else(|| Rail::new(name.clone(), settings));
                rail.probe(node, &port.local, &view.chosen);
                self.rails.insert(key, rail);
            }
            self.ports.insert(name, port);
        }
    }

    pub(super) fn stop_pairs(&mut self) {
        self.rails.clear();
    }

    pub(super) fn port_names(&self) -> BTreeSet<PortName> {
        self.ports.keys().cloned().collect()
    }

    pub(super) fn local_ports(&self) -> Vec<LocalPort> {
        self.ports.values().map(|port| port.local.clone()).collect()
    }

    pub(super) fn heeded(&self) -> Vec<watch::Receiver<Pauses>> {
        self.ports.values().map(|port| port.heeded.clone()).collect()
    }

    pub(super) fn port_snapshots(&self) -> Vec<PortSnapshot> {
        let of = |port: &Port| PortSnapshot { counters: lock(&port.counters).clone(), ..lock(&port.status).clone() };
        self.ports.values().map(of).collect()
    }

    pub(super) fn series(&self) -> Vec<Arc<Mutex<Series>>> {
        self.rails.values().flat_map(|rail| rail.pairs.values()).map(|pair| pair.series.clone()).collect()
    }

    pub(super) fn rollups(&self) -> Vec<Rollup> {
        self.rails.values().filter(|rail| !rail.pairs.is_empty()).map(|rail| lock(&rail.rollup).clone()).collect()
    }
}
