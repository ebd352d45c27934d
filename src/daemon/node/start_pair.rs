//! Starts the tasks of one pair, and that of a loopback.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tracing::{Instrument, error_span};

use super::Node;
use super::running_probes::{PortProbe, ProbeSettings, RunningPair, Task};
use crate::base::names::PortName;
use crate::base::runtime;
use crate::base::sync::lock;
use crate::daemon::members::member::Member;
use crate::daemon::pair::identity::Identity;
use crate::daemon::pair::initiator::Pair;
use crate::daemon::pair::labels::Labels;
use crate::daemon::pair::rollup::Rollup;
use crate::daemon::pair::series::Series;
use crate::daemon::port::loopback::{LoopbackSeries, PortLoopback};
use crate::daemon::port::state::LocalPort;
use crate::daemon::state::store::NodeRecords;
use crate::measure::schedule::timetable::stable_hash;
use crate::rdma::route::Path;

impl Node {
    /// A hash of the names of a pair and its probe, which is the same after a restart.
    pub(super) fn seed_of(&self, port: &PortName, member: &Member, probe: &str) -> u64 {
        stable_hash(&[&self.identity.node, &port.to_string(), &member.name, probe])
    }
}

impl PortProbe {
    pub(super) fn new(port: PortName, settings: ProbeSettings) -> Self {
        let rollup = Arc::new(Mutex::new(Rollup::new(port, settings.probe.clone(), settings.metrics.clone())));
        Self { settings, rollup, pairs: BTreeMap::new(), loopback: None }
    }

    pub(super) fn start_loopback(&self, node: &Node, port: &LocalPort) -> (Arc<Mutex<LoopbackSeries>>, Task) {
        let ProbeSettings { probe, path, metrics, .. } = &self.settings;
        let series = Arc::new(Mutex::new(LoopbackSeries::new(probe, metrics.window)));
        let threads = node.background_threads.clone();
        let loopback =
            PortLoopback { spec: probe.spec(), path: *path, threads, series: series.clone(), port: port.clone() };
        let span = error_span!(parent: None, "loopback", port = %port.nic.name());
        (series, Task::new(runtime::spawn(loopback.run().instrument(span))))
    }

    /// Starts a pair that takes its labels from `identity`, and adds to `records`.
    pub(super) fn start_pair(
        &self,
        node: &Node,
        (identity, records): (&Arc<Identity>, &NodeRecords),
        port: &LocalPort,
        member: &Member,
    ) -> RunningPair {
        let (name, config, ProbeSettings { probe, zone, rail, .. }) = (port.nic.name(), node.config(), &self.settings);
        let seed = node.seed_of(&name, member, &probe.name);
        let paths = probe.paths(config.rdma.path(node.seed_of(&name, member, &self.settings.routed_as)));
        let known_name = lock(&records.journal).peer_name(&member.name);
        let labels = Labels {
            device: name.device.clone(),
            port: name.port.to_string(),
            peer: member.node.clone().or(known_name).unwrap_or(member.name.clone()),
            probe: probe.name.clone(),
            zone: zone.clone(),
            peer_zone: member.zone.clone(),
            ..Labels::default()
        };
        let series = Arc::new(Mutex::new(Series::new(seed, labels, &paths, self.rollup.clone(), records.clone())));
        let peer = Arc::new(Mutex::new(member.clone()));
        let start = |(index, &path): (u32, &Path)| {
            let pair = Pair {
                identity: identity.clone(),
                host: node.hardware.host.clone(),
                tracer: node.tracer.clone(),
                background_threads: node.background_threads.clone(),
                journal: node.state_store.records.journal.clone(),
                port: port.clone(),
                rail: rail.clone(),
                peer: peer.clone(),
                spec: probe.spec(),
                path,
                seed,
                path_index: index,
                path_count: paths.len() as u32,
                series: series.clone(),
            };
            let span = error_span!(parent: None, "pair", port = %name, peer = member.name, probe = probe.name, path.flow_label);
            Task::new(runtime::spawn(pair.run().instrument(span)))
        };
        let _tasks = (0..).zip(&paths).map(start).collect();
        RunningPair { peer, series, _tasks }
    }
}
