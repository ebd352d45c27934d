//! Finds the NICs and nodes that move large messages far more slowly than their like. A link can lose most of its speed
//! with clean counters, and small pings do not show that.

use std::collections::{HashMap, HashSet};

use super::blame::{Blamed, blame};
use super::pair::{FleetPair, Rail, Testimony};
use super::slower::quantile;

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

/// Only a NIC or a node is named, since the links between zones may be narrow by design.
pub fn find<'a>(pairs: &[FleetPair<'a>]) -> Vec<LowBandwidth<'a>> {
    let mut speeds = HashMap::<_, Vec<_>>::new();
    for (it, gbps) in pairs.iter().filter_map(|it| Some((it, it.pair.large_read_gbps?))) {
        speeds.entry(kind(it)).or_default().push(gbps);
    }
    let usual: HashMap<_, _> = speeds.into_iter().map(|(kind, all)| (kind, quantile(all, USUAL_QUANTILE))).collect();
    let testimony = |it: &FleetPair<'a>| {
        let is_slow = FAR_SLOWER * it.pair.large_read_gbps? < usual[&kind(it)];
        Some(if is_slow { Testimony::Failing } else { Testimony::Well })
    };
    let with_speeds = |blamed: Blamed<'a>| LowBandwidth {
        gbps: quantile(blamed.failing.iter().filter_map(|it| it.pair.large_read_gbps), 0.5),
        usual_gbps: usual[&kind(&blamed.failing[0])],
        blamed,
    };
    let blamed = blame(pairs, &HashSet::new(), testimony);
    blamed.into_iter().filter(|it| it.culprit.node().is_some()).map(with_speeds).collect()
}
