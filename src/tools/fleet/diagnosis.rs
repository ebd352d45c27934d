//! Puts the ways of finding suspects in order, so that each fault is named once.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::bandwidth::{self, LowBandwidth};
use super::blame::{Blamed, blame, has_vanished};
use super::culprit::Culprit;
use super::pair::{FleetPair, Testimony};
use super::slower::{self, Slower};
use super::switch_links::{self, SuspectLinks};
use crate::daemon::health::state::Health;
use crate::daemon::node::snapshot::Snapshot;
use crate::daemon::pair::labels::PairState;
use crate::daemon::port::snapshot::PortSnapshot;
use crate::daemon::port::snapshot::Readiness;
use crate::measure::regression::status::BaselineState;

/// This many missing daemons are one fault, such as a stalled rollout. The Prometheus rules have the same number.
const MANY_MISSING: usize = 3;

#[derive(Debug)]
pub struct Diagnosis<'a> {
    /// The pairs towards daemons that are missing together.
    pub missing: Vec<FleetPair<'a>>,
    /// The nodes whose daemons are back after their peers lost them.
    pub away: Vec<Blamed<'a>>,
    pub links: Vec<SuspectLinks<'a>>,
    /// The culprits of the pairs that are down or missing deadlines.
    pub failing: Vec<Blamed<'a>>,
    /// The ports that say themselves that they have failed, unless a culprit has their pairs.
    pub failed_ports: Vec<(&'a Snapshot, &'a PortSnapshot)>,
    /// The culprits of the pairs that are worse than their baselines.
    pub regressed: Vec<Blamed<'a>>,
    pub low_bandwidth: Vec<LowBandwidth<'a>>,
    pub slower: Vec<Slower<'a>>,
}

fn is_port_of(node: &Snapshot, port: &PortSnapshot, it: &FleetPair) -> bool {
    it.ends().contains(&(&node.node, (&port.name.device, &port.name.port.to_string())))
}

/// Leaves out the pairs between the same ports as `explained`.
fn set_aside<'a>(pairs: &mut Vec<FleetPair<'a>>, explained: impl IntoIterator<Item = FleetPair<'a>>) {
    let ends: HashSet<_> = explained.into_iter().map(|it| it.ends()).collect();
    pairs.retain(|it| ends.is_empty() || !ends.contains(&it.ends()));
}

/// The culprits of the pairs that missed for want of a daemon. No NIC or switch has a part in that, so each is a node.
fn daemons_that_were_away<'a>(pairs: &[FleetPair<'a>], answered: &HashSet<&str>) -> Vec<Blamed<'a>> {
    let testimony = |it: &FleetPair| match it.testimony()? {
        Testimony::Failing if it.pair.peer_was_away => Some(Testimony::Failing),
        _ => Some(Testimony::Well),
    };
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    for Blamed { culprit, failing, .. } in blame(pairs, answered, testimony) {
        for it in failing {
            by_node.entry(culprit.node().unwrap_or(&it.pair.labels.peer)).or_default().push(it);
        }
    }
    let blamed = |(node, failing): (_, Vec<_>)| Blamed { culprit: Culprit::Node(node), pairs: failing.len(), failing };
    by_node.into_iter().map(blamed).collect()
}

/// `pairs` are all those of `nodes`.
pub fn diagnose<'a>(nodes: &'a [Snapshot], mut pairs: Vec<FleetPair<'a>>) -> Diagnosis<'a> {
    let answered = nodes.iter().map(|it| it.node.as_str()).collect();
    let mut missing: Vec<_> = pairs.iter().copied().filter(|it| has_vanished(it, &answered)).collect();
    // One node that reaches nobody is more likely to be cut off itself.
    if nodes.len() < 2 || BTreeSet::from_iter(missing.iter().map(|it| &it.pair.labels.peer)).len() < MANY_MISSING {
        missing.clear();
    }
    set_aside(&mut pairs, missing.clone());
    let away = daemons_that_were_away(&pairs, &answered);
    set_aside(&mut pairs, away.iter().flat_map(|it| it.failing.clone()));
    let mut failing = blame(&pairs, &answered, |it| it.testimony());
    let links = switch_links::find(&pairs, &failing);
    if !links.is_empty() {
        set_aside(&mut pairs, links.iter().flat_map(|it| it.failing.clone()));
        failing = blame(&pairs, &answered, |it| it.testimony());
    }
    set_aside(&mut pairs, failing.iter().flat_map(|it| it.failing.clone()));

    let is_pair = |it: &Blamed| matches!(it.culprit, Culprit::Pair(_));
    let ports = nodes.iter().flat_map(|node| node.ports.iter().map(move |port| (node, port)));
    let has_culprit =
        |node, port| failing.iter().any(|it| !is_pair(it) && it.failing.iter().any(|it| is_port_of(node, port, it)));
    let failed_ports: Vec<_> =
        ports.filter(|&(node, port)| port.state == Readiness::Failed && !has_culprit(node, port)).collect();
    failing
        .retain(|it| !is_pair(it) || !failed_ports.iter().any(|(node, port)| is_port_of(node, port, &it.failing[0])));

    let regressed = blame(&pairs, &answered, |it| match it.pair.baseline.as_ref()?.state {
        _ if it.health() == Health::Regressed => Some(Testimony::Failing),
        BaselineState::Healthy if it.pair.state == PairState::Up => Some(Testimony::Well),
        _ => None,
    });
    set_aside(&mut pairs, regressed.iter().flat_map(|it| it.failing.clone()));
    let low_bandwidth = bandwidth::find(&pairs);
    set_aside(&mut pairs, low_bandwidth.iter().flat_map(|it| it.blamed.failing.clone()));
    Diagnosis {
        missing,
        low_bandwidth,
        slower: slower::find(nodes, &pairs),
        away,
        links,
        failing,
        failed_ports,
        regressed,
    }
}
