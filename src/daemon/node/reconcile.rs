//! Starts and stops ports and pairs, until they are those that the config and the members call for.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tracing::{Instrument, error_span};

use super::Node;
use super::running_probes::{PortProbe, ProbeSettings, RunningPort, RunningProbes, Task};
use crate::base::blocking::blocking;
use crate::base::names::PortName;
use crate::base::runtime;
use crate::base::sync::lock;
use crate::config::{Detail, Metrics};
use crate::daemon::members::member::Member;
use crate::daemon::port::counters;
use crate::daemon::port::desired_state::PortHardware;
use crate::daemon::port::snapshot::PortSnapshot;
use crate::daemon::port::state::{LocalPort, PortState};
use crate::daemon::port::supervisor::PortSupervisor;

impl RunningPort {
    fn start(node: &Node, name: PortName) -> Self {
        let nic = node.hardware.nic(&name, node.config().rdma.gid_index);
        let span = error_span!(parent: None, "port", %name);
        let supervisor = PortSupervisor {
            port_hardware: PortHardware { hardware: node.hardware.clone(), nic: nic.clone() },
            config: node.config.subscribe(),
            pauses: node.pauses.subscribe(),
            claims: node.loops.claims.subscribe(),
            state: watch::Sender::new(PortState::Starting),
            environment: watch::Sender::default(),
            conditions: Arc::default(),
            journal: node.state_store.records.journal.clone(),
            outages: Mutex::default(),
            status: Arc::new(Mutex::new(PortSnapshot::new(name))),
            retired: Mutex::default(),
            applied_pauses: watch::Sender::default(),
        };
        let (state, environment) = (supervisor.state.subscribe(), supervisor.environment.subscribe());
        let local = LocalPort {
            nic,
            state,
            environment,
            conditions: supervisor.conditions.clone(),
            loopback: Arc::default(),
            reached: Default::default(),
            last_seen: Arc::default(),
        };
        let (counters, counters_wanted) = (Arc::default(), Arc::default());
        let (status, applied_pauses) = (supervisor.status.clone(), supervisor.applied_pauses.subscribe());
        let counting = counters::read_periodically(
            local.clone(),
            node.config.subscribe(),
            Arc::clone(&counters),
            Arc::clone(&counters_wanted),
        );
        let _tasks = [runtime::spawn(supervisor.run().instrument(span)), runtime::spawn(counting)].map(Task::new);
        Self { local, status, counters, counters_wanted, applied_pauses, _tasks }
    }
}

impl PortProbe {
    /// Runs a pair to each of `members`, and no other.
    fn set_peers(&mut self, node: &Node, port: &LocalPort, members: &[Member]) {
        let mut old = std::mem::take(&mut self.pairs);
        for member in members {
            let pair = old
                .remove(&member.name)
                .unwrap_or_else(|| self.start_pair(node, (&node.identity, &node.state_store.records), port, member));
            lock(&pair.peer).clone_from(member);
            self.pairs.insert(member.name.clone(), pair);
        }
        let needs_loopback = self.settings.probe.is_background && !members.is_empty();
        let running = self.loopback.take();
        self.loopback = needs_loopback.then(|| running.unwrap_or_else(|| self.start_loopback(node, port)));
    }
}

impl RunningProbes {
    /// Runs every probe from each of `ports` to every chosen peer, and nothing else.
    fn reconcile(&mut self, node: &Node, ports: BTreeSet<PortName>) {
        if node.stop.is_cancelled() {
            return;
        }
        let (config, membership) = (node.config(), node.membership.borrow().clone());
        let mut old = std::mem::take(self);
        for name in ports {
            let port = old.ports.remove(&name).unwrap_or_else(|| RunningPort::start(node, name.clone()));
            for probe in config.all_probes() {
                // The background probe takes the route of the first probe, so that the two see one path.
                let routed_as = config.probes.first().filter(|_| probe.is_background).unwrap_or(&probe).name.clone();
                let settings = ProbeSettings {
                    routed_as,
                    probe: probe.clone(),
                    path: config.rdma.path(0),
                    metrics: Metrics { detail: Detail::Full, ..config.metrics.clone() },
                    zone: membership.zone.clone(),
                    rail: config.rdma.rail(&name),
                };
                let key = (name.clone(), probe.name.clone());
                let kept = old.probes.remove(&key).filter(|it| it.settings == settings);
                let mut port_probe = kept.unwrap_or_else(|| PortProbe::new(name.clone(), settings));
                port_probe.set_peers(node, &port.local, &membership.chosen);
                self.probes.insert(key, port_probe);
            }
            self.ports.insert(name, port);
        }
    }
}

impl Node {
    /// Brings the pairs of the ports that are running in line with the config and the choice of peers.
    pub(super) fn run_pairs(&self) {
        let mut running = lock(&self.running);
        let ports = running.port_names();
        running.reconcile(self, ports);
    }

    /// Looks up which ports the host has now, and brings the running ports and their pairs in line with that.
    pub(super) async fn find_ports(&self) {
        let (config, hardware) = (self.config(), self.hardware.clone());
        let known = lock(&self.running).port_names();
        if let Ok(ports) = blocking(move || Ok(hardware.ports(&config.rdma, &known))).await {
            lock(&self.running).reconcile(self, ports);
        }
    }

    /// Finds ports that appear late. Reading every sysfs table is costly, so a node that has ports looks less often.
    pub(super) async fn rescan(self: Arc<Self>) {
        loop {
            let has_ports = !lock(&self.running).port_names().is_empty();
            tokio::time::sleep(Duration::from_secs(if has_ports { 30 } else { 1 })).await;
            let _guard = self.change_lock.lock().await;
            self.find_ports().await;
        }
    }
}
