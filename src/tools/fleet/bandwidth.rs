//! Finds the NICs and nodes that move large messages far more slowly than their like. A link can lose most of its speed
//! with clean counters, and small pings do not show that.

use std::collections::{HashMap, HashSet};

use super::blame::{Blamed, blame};
use super::pair::{FleetPair, Rail, Testimony};
use super::slower::quantile;
use crate::measure::method::Fabric;

/// A pair is slow if like pairs are this many times as fast.
const FAR_SLOWER: f64 = 3.0;
/// The speed of like pairs is this quantile, since a node that is checked against two others is in most of the pairs.
const USUAL_QUANTILE: f64 = 0.85;

#[derive(Clone, Debug)]
pub struct LowBandwidth<'a> {
    pub blamed: Blamed<'a>,
    /// The median speed of its slow pairs, and the speed of like pairs.
    pub gbps: f64,
    pub usual_gbps: f64,
}

/// Like pairs are on one rail, lie as far apart, and read the same kind of memory.
fn kind<'a>(it: &FleetPair<'a>) -> (Rail<'a>, Option<[&'a str; 2]>, Option<&'a String>) {
    (it.ends()[0].1, it.zones_crossed(), it.pair.environment.get("peer_memory"))
}

/// The emulated NIC has no link. Its READs are copies by a CPU, which are several times faster from one core than from
/// another.
fn link_speed(it: &FleetPair) -> Option<f64> {
    let is_emulated = it.pair.method.as_ref().is_some_and(|method| method.fabric == Fabric::Emulated);
    it.pair.large_read_gbps.filter(|_| !is_emulated)
}

/// Only a NIC or a node is named, since the links between zones may be narrow by design.
pub fn find<'a>(pairs: &[FleetPair<'a>]) -> Vec<LowBandwidth<'a>> {
    let mut speeds = HashMap::<_, Vec<_>>::new();
    for (it, gbps) in pairs.iter().filter_map(|it| Some((it, link_speed(it)?))) {
        speeds.entry(kind(it)).or_default().push(gbps);
    }
    let usual: HashMap<_, _> = speeds.into_iter().map(|(kind, all)| (kind, quantile(all, USUAL_QUANTILE))).collect();
    let testimony = |it: &FleetPair<'a>| {
        let is_slow = FAR_SLOWER * link_speed(it)? < usual[&kind(it)];
        Some(if is_slow { Testimony::Failing } else { Testimony::Well })
    };
    let with_speeds = |blamed: Blamed<'a>| LowBandwidth {
        gbps: quantile(blamed.failing.iter().filter_map(link_speed), 0.5),
        usual_gbps: usual[&kind(&blamed.failing[0])],
        blamed,
    };
    let blamed = blame(pairs, &HashSet::new(), testimony);
    blamed.into_iter().filter(|it| it.culprit.node().is_some()).map(with_speeds).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::daemon::node::snapshot::Snapshot;
    use crate::daemon::pair::labels::Labels;
    use crate::daemon::pair::snapshot::PairSnapshot;
    use crate::measure::method::Method;

    /// The culprits among four nodes that all read from each other, when the pairs of n0 move at a quarter of the speed.
    fn culprits(fabric: Fabric) -> Vec<String> {
        let pair = |node: usize, peer: usize| PairSnapshot {
            labels: Labels { device: "nic".into(), port: "1".into(), peer: format!("n{peer}"), ..Labels::default() },
            method: Some(Method { engine: "cpu".into(), peer_engine: "cpu".into(), fabric, gpu_queues: [false; 2] }),
            large_read_gbps: Some(if node == 0 || peer == 0 { 21.0 } else { 90.0 }),
            ..PairSnapshot::default()
        };
        let node = |node| Snapshot {
            node: format!("n{node}"),
            pairs: (0..4).filter(|&peer| peer != node).map(|peer| pair(node, peer)).collect(),
            ..Snapshot::default()
        };
        let nodes = Vec::from_iter((0..4).map(node));
        find(&FleetPair::all(&nodes)).iter().map(|it| it.blamed.culprit.to_string()).collect()
    }

    #[test]
    fn a_slow_link_is_named_and_a_slow_copy_by_the_emulated_nic_is_not() {
        assert_eq!(culprits(Fabric::Roce), ["NIC nic:1 of n0"]);
        assert!(culprits(Fabric::Emulated).is_empty());
    }
}
