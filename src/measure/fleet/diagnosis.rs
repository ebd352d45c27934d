//! Puts the ways of finding suspects in order, so that each fault is named once.

use std::collections::HashSet;

use super::blame::{Blamed, blame};
use super::culprit::Culprit;
use super::slower::{self, Slower};
use super::switch_links::{self, SuspectLinks};
use super::view::{FleetPair, Health, NodeView, PortView, StateView};

#[derive(Debug)]
pub struct Diagnosis<'a> {
    pub links: Vec<SuspectLinks<'a>>,
    /// The culprits of the pairs that are down or missing deadlines.
    pub failing: Vec<Blamed<'a>>,
    /// The ports that say themselves that they have failed, unless a culprit has their pairs.
    pub failed_ports: Vec<(&'a NodeView, &'a PortView)>,
    /// The culprits of the pairs that are worse than their baselines.
    pub regressed: Vec<Blamed<'a>>,
    pub slower: Vec<Slower<'a>>,
}

fn is_port_of(node: &NodeView, port: &PortView, it: &FleetPair) -> bool {
    it.ends().contains(&(&node.node, (&port.device, &port.port.to_string())))
}

/// Leaves out the pairs between the same ports as `explained`.
fn set_aside<'a>(pairs: &mut Vec<FleetPair<'a>>, explained: impl IntoIterator<Item = FleetPair<'a>>) {
    let ends: HashSet<_> = explained.into_iter().map(|it| it.ends()).collect();
    pairs.retain(|it| ends.is_empty() || !ends.contains(&it.ends()));
}

pub fn diagnose(nodes: &[NodeView]) -> Diagnosis<'_> {
    let (mut pairs, answered) = (FleetPair::all(nodes), nodes.iter().map(|it| it.node.as_str()).collect());
    let mut failing = blame(&pairs, &answered, |it| it.pair.health());
    let links = switch_links::find(&pairs, &failing);
    if !links.is_empty() {
        set_aside(&mut pairs, links.iter().flat_map(|it| it.failing.clone()));
        failing = blame(&pairs, &answered, |it| it.pair.health());
    }
    set_aside(&mut pairs, failing.iter().flat_map(|it| it.failing.clone()));

    let is_pair = |it: &Blamed| matches!(it.culprit, Culprit::Pair(_));
    let ports = nodes.iter().flat_map(|node| node.ports.iter().map(move |port| (node, port)));
    let has_culprit =
        |node, port| failing.iter().any(|it| !is_pair(it) && it.failing.iter().any(|it| is_port_of(node, port, it)));
    let failed_ports: Vec<_> =
        ports.filter(|&(node, port)| port.problem.is_some() && !has_culprit(node, port)).collect();
    failing
        .retain(|it| !is_pair(it) || !failed_ports.iter().any(|(node, port)| is_port_of(node, port, &it.failing[0])));

    let regressed = blame(&pairs, &answered, |it| match it.pair.baseline.as_ref()?.state.as_str() {
        _ if it.pair.has_regressed() => Some(Health::Failing),
        "healthy" if it.pair.state == StateView::Up => Some(Health::Well),
        _ => None,
    });
    set_aside(&mut pairs, regressed.iter().flat_map(|it| it.failing.clone()));
    Diagnosis { slower: slower::find(&pairs), links, failing, failed_ports, regressed }
}
