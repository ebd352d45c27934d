//! Finds the ports that a checked node lacks, although every known good node has them.

use crate::base::error::Refusal;
use crate::base::names::PortName;
use crate::daemon::node::snapshot::Snapshot;
use crate::daemon::port::snapshot::{PortSnapshot, Readiness};

fn has(node: &Snapshot, name: &PortName) -> bool {
    node.ports.iter().any(|port| port.name == *name)
}

/// Gives `node` a failed port for each that it lacks. A port that it has under another name is not missing.
pub(super) fn add_missing_ports(node: &mut Snapshot, known_good: &[Snapshot]) {
    let names = known_good.iter().take(1).flat_map(|first| &first.ports).map(|port| &port.name);
    let usual = Vec::from_iter(names.filter(|name| known_good.iter().all(|good| has(good, name))));
    if node.ports.len() >= usual.len() {
        return;
    }
    for name in usual {
        let mut peer_ports = node.pairs.iter().map(|pair| (&pair.labels.peer_device, &pair.labels.peer_port));
        if !has(node, name) && !peer_ports.any(|port| port == (&name.device, &name.port.to_string())) {
            let problem = Refusal::MissingPort.because("this host has no such port, and every known good host has it");
            let port = PortSnapshot::new(name.clone());
            node.ports.push(PortSnapshot { state: Readiness::Failed, problem: Some(problem), ..port });
        }
    }
}
