//! Gives each failing pair to the culprit that explains the most. The Prometheus rules do the same, and one set of
//! scenarios tests both.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::culprit::Culprit;
use super::pair::{End, FleetPair, PortPair, Testimony};
use crate::daemon::pair::labels::PairState;

/// Against 1 for an unwell pair, so that a sum is positive when over three quarters are unwell.
pub(super) const WELL_WEIGHT: i64 = -3;
/// One pair alone is a bad pair.
pub(super) const LEAST_SCORE: i64 = 2;

/// The probes between two ports count as one, with the testimony of the worst.
struct JudgedPorts<'a> {
    worst: FleetPair<'a>,
    testimony: Testimony,
}

/// A culprit, and the pairs that were given to it.
#[derive(Clone, Debug)]
pub struct Blamed<'a> {
    pub culprit: Culprit<'a>,
    /// The worst probe between each two ports.
    pub failing: Vec<FleetPair<'a>>,
    /// How many pairs of ports it has with any evidence, failing or not.
    pub pairs: usize,
}

/// A pair of ports that is not well.
#[derive(Clone, Copy)]
pub struct Unwell<'a> {
    pub ports: PortPair<'a>,
    pub is_failing: bool,
    /// Whether nothing at all has been heard from its peer.
    pub has_vanished: bool,
}

/// For each culprit, how many pairs of ports it initiates and how many it answers. Only a node or a NIC answers any.
type PairCounts<'a> = HashMap<Culprit<'a>, [i64; 2]>;

fn count_pairs<'a>(pairs: impl Iterator<Item = PortPair<'a>>) -> PairCounts<'a> {
    let mut counts = PairCounts::new();
    for ports in pairs {
        let [(near, _), _] = ports.ends;
        for culprit in Culprit::all_of(ports) {
            counts.entry(culprit).or_default()[usize::from(culprit.node().is_some_and(|node| node != near))] += 1;
        }
    }
    counts
}

/// Every pair of ports that has any evidence. It is counted once, and then serves for any number of faults.
pub struct Census<'a> {
    counts: PairCounts<'a>,
    /// Only these can be told from their peers, unless nothing at all has been heard from them.
    with_two_peers: HashSet<&'a str>,
}

impl<'a> Census<'a> {
    /// It must be given each pair of ports once.
    pub fn of(pairs: impl Iterator<Item = PortPair<'a>> + Clone) -> Self {
        let (mut first_peer, mut with_two_peers) = (HashMap::new(), HashSet::new());
        for [(near, _), (far, _)] in pairs.clone().map(|ports| ports.ends) {
            for (node, peer) in [(near, far), (far, near)] {
                if *first_peer.entry(node).or_insert(peer) != peer {
                    with_two_peers.insert(node);
                }
            }
        }
        Self { counts: count_pairs(pairs), with_two_peers }
    }

    /// How many pairs of ports a culprit has.
    pub fn pairs_of(&self, culprit: Culprit<'a>) -> usize {
        self.counts.get(&culprit).map_or(1, |[near, far]| (near + far) as usize)
    }

    /// The culprits of the failing pairs, the one with the most first. Each has the indices of its own among `unwell`.
    /// Every other pair of the census is well.
    pub fn blame(&self, unwell: &[Unwell<'a>]) -> Vec<(Culprit<'a>, Vec<usize>)> {
        let unwell_counts = count_pairs(unwell.iter().map(|it| it.ports));
        let vanished: HashSet<_> = unwell.iter().filter(|it| it.has_vanished).map(|it| it.ports.ends[1].0).collect();
        let score = |culprit: Culprit<'a>| {
            let (all, bad) = (self.counts.get(&culprit)?, unwell_counts.get(&culprit)?);
            let [near, far] = [0, 1].map(|side| bad[side] + WELL_WEIGHT * (all[side] - bad[side]));
            let Some(node) = culprit.node() else { return Some(near + far) };
            let bonus = i64::from(culprit == Culprit::Node(node) && vanished.contains(node));
            // One direction is enough, since a firewall breaks only the pairs that are dialled towards a node.
            let best = (near + far).max(near).max(far);
            (self.with_two_peers.contains(node) || vanished.contains(node)).then_some(best + bonus)
        };
        let ranked = |culprit| Some((-score(culprit).filter(|&score| score >= LEAST_SCORE)?, culprit));
        let mut given = BTreeMap::<_, Vec<_>>::new();
        for (index, it) in unwell.iter().enumerate().filter(|(_, it)| it.is_failing) {
            let best = Culprit::all_of(it.ports).into_iter().filter_map(ranked).min();
            given.entry(best.map_or(Culprit::Pair(it.ports.ends), |(_, culprit)| culprit)).or_default().push(index);
        }
        let mut all = Vec::from_iter(given);
        all.sort_by_key(|(_, failing)| std::cmp::Reverse(failing.len()));
        all
    }
}

fn judged_ports<'a>(
    pairs: &[FleetPair<'a>],
    testimony: impl Fn(&FleetPair<'a>) -> Option<Testimony>,
) -> Vec<JudgedPorts<'a>> {
    let mut judged = BTreeMap::<[End; 2], JudgedPorts>::new();
    for (&worst, testimony) in pairs.iter().filter_map(|it| Some((it, testimony(it)?))) {
        let ports = judged.entry(worst.ends()).or_insert(JudgedPorts { worst, testimony });
        if testimony > ports.testimony {
            *ports = JudgedPorts { worst, testimony };
        }
    }
    judged.into_values().collect()
}

/// Whether nothing has been heard from the peer of `it`, either by that pair or by whoever asks.
pub(super) fn has_vanished(it: &FleetPair, answered: &HashSet<&str>) -> bool {
    let is_silent = it.pair.last_error.is_none() || it.pair.last_lost_the_daemon();
    it.pair.state == PairState::Down && is_silent && !answered.contains(it.pair.labels.peer.as_str())
}

/// The culprits of the pairs that `testimony` calls failing, the one with the most pairs first. `answered` are the nodes
/// whose own daemons are known to be alive.
pub fn blame<'a>(
    pairs: &[FleetPair<'a>],
    answered: &HashSet<&str>,
    testimony: impl Fn(&FleetPair<'a>) -> Option<Testimony>,
) -> Vec<Blamed<'a>> {
    if !pairs.iter().any(|it| testimony(it) == Some(Testimony::Failing)) {
        return Vec::new();
    }
    let mut judged = judged_ports(pairs, testimony);
    let census = Census::of(judged.iter().map(|ports| ports.worst.ports()));
    judged.retain(|ports| ports.testimony != Testimony::Well);
    let unwell = |JudgedPorts { worst, testimony }: &JudgedPorts<'a>| Unwell {
        ports: worst.ports(),
        is_failing: *testimony == Testimony::Failing,
        has_vanished: has_vanished(worst, answered),
    };
    let blamed = |(culprit, failing): (Culprit<'a>, Vec<usize>)| Blamed {
        culprit,
        failing: failing.into_iter().map(|index| judged[index].worst).collect(),
        pairs: census.pairs_of(culprit),
    };
    census.blame(&Vec::from_iter(judged.iter().map(unwell))).into_iter().map(blamed).collect()
}
