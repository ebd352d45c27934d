//! Finds the ports and the routes that a checked node lacks, although the known good nodes have them.

use crate::base::error::Refusal;
use crate::base::names::PortName;
use crate::daemon::node::snapshot::Snapshot;
use crate::daemon::pair::labels::PairState;
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::daemon::port::snapshot::{PortSnapshot, Readiness};

fn has(node: &Snapshot, name: &PortName) -> bool {
    node.ports.iter().any(|port| port.name == *name)
}

/// Gives `node` a failed port for each that it lacks. A port that it has under another name is not missing.
pub(super) fn add_missing_ports(node: &mut Snapshot, known_good: &[Snapshot]) {
    let names = known_good.iter().take(1).flat_map(|first| &first.ports).map(|port| &port.name);
    let usual = Vec::from_iter(names.filter(|name| known_good.iter().all(|good| has(good, name))));
    if known_good.len() < 2 || node.ports.len() >= usual.len() {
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

/// Says so if a port of `node` has no route to a known good node that the others reach on that rail. It may be in an island
/// of its own, but it may as well lack its gateway, so that is no pass.
pub(super) fn missing_route(node: &Snapshot, known_good: &[Snapshot]) -> Option<String> {
    let is_rail_in_use = |own: &PairSnapshot| {
        let mut pairs = known_good.iter().flat_map(|good| good.pairs.iter().map(move |pair| (good, pair)));
        pairs.any(|(good, PairSnapshot { labels, state, .. })| {
            *state == PairState::Up
                && labels.device == own.labels.device
                && [&good.node, &labels.peer].contains(&&own.labels.peer)
        })
    };
    let has_no_route = |pair: &&PairSnapshot| {
        pair.state == PairState::Unsupported
            && pair.last_error.as_ref().is_some_and(|it| it.refusal == Some(Refusal::NoRoute))
    };
    let labels = &node.pairs.iter().filter(has_no_route).find(|pair| is_rail_in_use(pair))?.labels;
    Some(format!(
        "{}:{} of {} has no route to {}, which other known good hosts reach; check its gateway, or name known good hosts of its own fabric",
        labels.device, labels.port, node.node, labels.peer
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::daemon::pair::labels::Labels;

    #[test]
    fn a_route_is_missing_only_if_known_good_nodes_use_that_rail_to_that_peer() {
        let node = |name: &str, peer: &str, state| {
            let labels = Labels { device: "mlx5_0".into(), port: "1".into(), peer: peer.into(), ..Labels::default() };
            let last_error = Some(Refusal::NoRoute.because("no route"));
            let pair = PairSnapshot { labels, state, last_error, ..PairSnapshot::default() };
            Snapshot { node: name.into(), pairs: vec![pair], ..Snapshot::default() }
        };
        let checked = node("new", "a", PairState::Unsupported);
        let found = missing_route(&checked, &[node("a", "b", PairState::Up)]).unwrap();
        assert!(found.starts_with("mlx5_0:1 of new has no route to a,"), "{found}");
        assert_eq!(missing_route(&checked, &[node("b", "c", PairState::Up)]), None);
    }
}
