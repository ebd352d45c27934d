//! Gives each failing pair to the culprit that explains the most. The Prometheus rules do the same, and one set of
//! scenarios tests both.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::culprit::Culprit;
use super::pair::{End, FleetPair, Testimony};
use crate::daemon::pair::labels::PairState;

/// Against 1 for an unwell pair, so that a sum is positive when over three quarters are unwell.
pub(super) const WELL_WEIGHT: i64 = -3;
/// One pair alone is a bad pair.
pub(super) const LEAST_SCORE: i64 = 2;

/// The probes between two ports count as one, with the testimony of the worst.
struct Link<'a> {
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

#[derive(Default)]
struct Tally {
    /// The weights of the pairs that a node or NIC initiates, and of those that it answers.
    weights: [i64; 2],
    pairs: usize,
}

impl Tally {
    /// One direction is enough, since a firewall breaks only the pairs that are dialled towards a node.
    fn score(&self, culprit: Culprit) -> i64 {
        let [near, far] = self.weights;
        if culprit.node().is_some() { (near + far).max(near).max(far) } else { near + far }
    }
}

fn links<'a>(pairs: &[FleetPair<'a>], testimony: impl Fn(&FleetPair<'a>) -> Option<Testimony>) -> Vec<Link<'a>> {
    let mut links = BTreeMap::<[End; 2], Link>::new();
    for (&worst, testimony) in pairs.iter().filter_map(|it| Some((it, testimony(it)?))) {
        let link = links.entry(worst.ends()).or_insert(Link { worst, testimony });
        if testimony > link.testimony {
            *link = Link { worst, testimony };
        }
    }
    links.into_values().collect()
}

/// Whether nothing has been heard from the peer of `it`, either by that pair or by whoever asks.
pub(super) fn has_vanished(it: &FleetPair, answered: &HashSet<&str>) -> bool {
    let is_silent = it.pair.last_error.is_none() || it.pair.last_lost_the_daemon();
    it.pair.state == PairState::Down && is_silent && !answered.contains(it.pair.labels.peer.as_str())
}

/// The nodes that can be told from their peers, each with a bonus. A node can if it has two peers, or if nothing at all
/// has been heard from it.
fn nameable<'a>(links: &[Link<'a>], answered: &HashSet<&str>) -> HashMap<&'a str, i64> {
    let (mut first_peer, mut bonus) = (HashMap::new(), HashMap::new());
    for Link { worst, .. } in links {
        let [(near, _), (far, _)] = worst.ends();
        for (node, peer) in [(near, far), (far, near)] {
            if *first_peer.entry(node).or_insert(peer) != peer {
                bonus.entry(node).or_insert(0);
            }
        }
        if has_vanished(worst, answered) {
            bonus.insert(far, 1);
        }
    }
    bonus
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
    let links = links(pairs, testimony);
    let failing = || links.iter().filter(|link| link.testimony == Testimony::Failing).map(|link| link.worst);
    let mut tallies: HashMap<_, _> =
        failing().flat_map(|it| Culprit::all_of(&it)).map(|it| (it, Tally::default())).collect();
    for Link { worst, testimony } in &links {
        for culprit in Culprit::all_of(worst) {
            let Some(tally) = tallies.get_mut(&culprit) else { continue };
            let is_far = culprit.node().is_some_and(|node| node != worst.node.node);
            tally.weights[usize::from(is_far)] += if *testimony == Testimony::Well { WELL_WEIGHT } else { 1 };
            tally.pairs += 1;
        }
    }

    let bonus = nameable(&links, answered);
    let score = |culprit: Culprit<'a>| {
        let bonus = match culprit {
            Culprit::Node(node) => *bonus.get(node)?,
            Culprit::Nic((node, _)) => bonus.contains_key(node).then_some(0)?,
            _ => 0,
        };
        Some((-tallies[&culprit].score(culprit) - bonus, culprit)).filter(|(negated, _)| -negated >= LEAST_SCORE)
    };
    let mut given = BTreeMap::<_, Vec<_>>::new();
    for it in failing() {
        let best = Culprit::all_of(&it).into_iter().filter_map(score).min();
        given.entry(best.map_or(Culprit::Pair(it.ends()), |(_, culprit)| culprit)).or_default().push(it);
    }
    let blamed =
        |(culprit, failing)| Blamed { culprit, failing, pairs: tallies.get(&culprit).map_or(1, |it| it.pairs) };
    let mut all: Vec<_> = given.into_iter().map(blamed).collect();
    all.sort_by_key(|it| std::cmp::Reverse(it.failing.len()));
    all
}
