//! Finds the NICs and nodes that are clearly slower than their like, with no baseline and no deadline.
//!
//! Loopbacks need no topology, so they come first. The medians of pairs count only where zones say that their distances
//! are alike. The Prometheus rule has the same method and thresholds.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::culprit::Culprit;
use super::pair::{End, FleetPair};
use crate::daemon::node::snapshot::Snapshot;
use crate::daemon::pair::labels::PairState;
use crate::daemon::pair::snapshot::PairSnapshot;

/// A NIC must be slower by this share at least.
const LEAST_RISE: f64 = 0.125;
/// It must also be slower by this many times the gap between the lower quartile and the median of all, which is four
/// standard deviations. Slow ones do not widen that gap as they would the upper one.
const SPREADS: f64 = 6.0;
const LEAST_RISE_SECONDS: f64 = 0.5e-6;
/// Fewer like ports or like pairs give no reference.
const LEAST_LIKE_PORTS: usize = 3;
const LEAST_LIKE_PAIRS: usize = 5;
const LEAST_PAIRS_OF_A_NIC: usize = 3;
const LEAST_SAMPLES: u64 = 32;

/// What shows that a NIC is slower.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Loopback,
    Pairs,
}

/// A median of a slow NIC, beside that of its like. The NIC's own medians have no part in the latter.
#[derive(Clone, Copy, Debug)]
pub struct Slowness {
    pub basis: Basis,
    pub seconds: f64,
    pub usual_seconds: f64,
}

#[derive(Clone, Debug)]
pub struct Slower<'a> {
    pub culprit: Culprit<'a>,
    pub pairs: Vec<FleetPair<'a>>,
    /// The middle one of all that show it.
    pub slowness: Slowness,
}

impl Slowness {
    pub fn ratio(self) -> f64 {
        self.seconds / self.usual_seconds
    }
}

/// Interpolates as PromQL's `quantile` does.
pub(super) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let rank = share * (values.len() - 1) as f64;
    let [below, above] = [rank.floor(), rank.ceil()].map(|it| values[it as usize]);
    below + (above - below) * rank.fract()
}

/// The rise that counts, among medians that have these ratios to those of their like.
fn least_rise(ratios: impl IntoIterator<Item = f64>) -> f64 {
    LEAST_RISE.max(SPREADS * (1.0 - quantile(ratios, 0.25)))
}

/// The median of a loopback, which has one end twice, or of a pair.
type Median<'a> = ([End<'a>; 2], f64);

/// The NICs that could be compared, and what shows each of them to be slow, if anything does.
#[derive(Default)]
struct Findings<'a> {
    compared: BTreeSet<End<'a>>,
    slow: BTreeMap<End<'a>, Vec<Slowness>>,
}

impl<'a> Findings<'a> {
    /// Compares the medians within each of `groups`, which are all measured in one way.
    fn add(&mut self, basis: Basis, groups: impl IntoIterator<Item = Vec<Median<'a>>>) {
        let (least_like, least_own) = match basis {
            Basis::Loopback => (LEAST_LIKE_PORTS, 1),
            Basis::Pairs => (LEAST_LIKE_PAIRS, LEAST_PAIRS_OF_A_NIC),
        };
        let groups = Vec::from_iter(groups.into_iter().filter(|group| group.len() >= least_like));
        let (mut ratios, mut by_nic) = (Vec::new(), BTreeMap::<End, Vec<_>>::new());
        for group in &groups {
            let usual = quantile(group.iter().map(|&(_, median)| median), 0.5);
            for &(ends, median) in group {
                ratios.push(median / usual);
                for end in BTreeSet::from(ends) {
                    by_nic.entry(end).or_default().push((median, usual, group));
                }
            }
        }
        if ratios.is_empty() {
            return;
        }
        let rise = least_rise(ratios);
        for (end, own) in by_nic {
            self.compared.insert(end);
            let ratio = |share| quantile(own.iter().map(|(median, usual, _)| median / usual), share);
            let is_slow = own.len() >= least_own
                && ratio(0.5) > 1.0 + rise
                && ratio(0.25) > 1.0 + rise / 2.0
                && quantile(own.iter().map(|(median, usual, _)| median - usual), 0.5) > LEAST_RISE_SECONDS;
            for (seconds, usual, group) in own.into_iter().filter(|_| is_slow) {
                let others = Vec::from_iter(group.iter().filter(|(ends, _)| !ends.contains(&end)).map(|other| other.1));
                let usual_seconds = if others.is_empty() { usual } else { quantile(others, 0.5) };
                self.slow.entry(end).or_default().push(Slowness { basis, seconds, usual_seconds });
            }
        }
    }

    /// Like ports are on one rail, with the same hardware and clocks.
    fn add_loopbacks(&mut self, nodes: &'a [Snapshot]) {
        let mut by_conditions = HashMap::<_, HashMap<_, Vec<_>>>::new();
        for node in nodes {
            for (port, idle) in node.ports.iter().filter_map(|port| Some((port, port.idle_loopback.as_ref()?))) {
                let Some(pair) = node.pairs.iter().find(|pair| pair.is_from(&port.name)) else { continue };
                let [end, _] = FleetPair { node, pair }.ends();
                let like = by_conditions.entry(&idle.conditions).or_default().entry(&port.name).or_default();
                like.push(([end; 2], idle.median_seconds));
            }
        }
        for by_rail in by_conditions.into_values() {
            self.add(Basis::Loopback, by_rail.into_values());
        }
    }

    /// Like pairs are of one probe, method and rail, and under the same conditions. They lie either all within zones, or
    /// all from one zone to one other.
    fn add_pairs(&mut self, pairs: &[FleetPair<'a>]) {
        let is_comparable = |pair: &PairSnapshot| {
            let (labels, rtt) = (&pair.labels, &pair.figures.rtt_seconds);
            let has_zones = !labels.zone.is_empty() && !labels.peer_zone.is_empty();
            has_zones && !pair.follows_load && rtt.samples >= LEAST_SAMPLES && rtt.median > 0.0
        };
        let mut by_method = HashMap::<_, HashMap<_, Vec<_>>>::new();
        for it in pairs.iter().filter(|it| is_comparable(it.pair)) {
            let (ends, pair) = (it.ends(), it.pair);
            let Some(method) = pair.method.as_ref() else { continue };
            if ends.iter().all(|end| !self.slow.contains_key(end)) {
                let groups = by_method.entry((&pair.labels.probe, &method.engine, &method.peer_engine, method.fabric));
                let like = groups.or_default().entry((ends[0].1, it.zones_crossed(), &pair.conditions));
                like.or_default().push((ends, pair.figures.rtt_seconds.median));
            }
        }
        for groups in by_method.into_values() {
            self.add(Basis::Pairs, groups.into_values());
        }
    }

    /// A node stands for its NICs if it has several, and over three quarters of them are slow.
    fn culprit_of(&self, end: End<'a>) -> Culprit<'a> {
        let of_node = self.compared.range((end.0, ("", ""))..).take_while(|other| other.0 == end.0);
        let (all, slow) = (of_node.clone().count(), of_node.filter(|other| self.slow.contains_key(other)).count());
        if slow > 1 && 4 * slow > 3 * all { Culprit::Node(end.0) } else { Culprit::Nic(end) }
    }
}

/// The slow NICs and nodes, slowest first. `pairs` are those that no other suspect explains.
pub fn find<'a>(nodes: &'a [Snapshot], pairs: &[FleetPair<'a>]) -> Vec<Slower<'a>> {
    let pairs = Vec::from_iter(pairs.iter().copied().filter(|it| it.pair.state == PairState::Up));
    let mut findings = Findings::default();
    findings.add_loopbacks(nodes);
    findings.slow.retain(|end, _| pairs.iter().any(|it| it.ends()[0] == *end));
    findings.add_pairs(&pairs);

    let mut culprits = BTreeMap::<_, (Vec<FleetPair>, Vec<Slowness>)>::new();
    for (&end, found) in &findings.slow {
        let (own_pairs, slownesses) = culprits.entry(findings.culprit_of(end)).or_default();
        own_pairs.extend(pairs.iter().filter(|it| it.ends().contains(&end)));
        slownesses.extend(found);
    }
    let mut all = Vec::new();
    for (culprit, (pairs, mut slownesses)) in culprits {
        slownesses.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
        all.push(Slower { culprit, pairs, slowness: slownesses[slownesses.len() / 2] });
    }
    all.sort_by(|a, b| b.slowness.ratio().total_cmp(&a.slowness.ratio()));
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::names::PortName;
    use crate::daemon::pair::labels::Labels;
    use crate::daemon::port::idle_loopback::IdleLoopback;
    use crate::daemon::port::snapshot::PortSnapshot;

    /// Nodes with loopbacks of these microseconds, each of which probes the next.
    fn fleet(microseconds: &[f64]) -> Vec<Snapshot> {
        let node = |(number, microseconds): (usize, &f64)| {
            let idle = IdleLoopback { median_seconds: microseconds / 1e6, conditions: "roce".into() };
            let port = PortSnapshot::new(PortName { device: "mlx5_0".into(), port: 1 });
            let peer = format!("n{}", number + 1);
            let labels = Labels { device: "mlx5_0".into(), port: "1".into(), peer, ..Labels::default() };
            Snapshot {
                node: format!("n{number}"),
                ports: vec![PortSnapshot { idle_loopback: Some(idle), ..port }],
                pairs: vec![PairSnapshot { labels, state: PairState::Up, ..PairSnapshot::default() }],
                ..Snapshot::default()
            }
        };
        microseconds.iter().enumerate().map(node).collect()
    }

    /// Each slow node, with its rise in percent.
    fn slow(microseconds: &[f64]) -> Vec<String> {
        let nodes = fleet(microseconds);
        let pairs = Vec::from_iter(nodes.iter().map(|node| FleetPair { node, pair: &node.pairs[0] }));
        let text = |it: Slower| format!("{} {:.0}", it.culprit.node().unwrap(), 100.0 * (it.slowness.ratio() - 1.0));
        find(&nodes, &pairs).into_iter().map(text).collect()
    }

    #[test]
    fn a_nic_is_held_against_the_others_alone() {
        assert_eq!(slow(&[20.0, 40.0, 20.4]), ["n1 98"]);
        assert_eq!(slow(&[2.0, 8.0, 2.0, 2.0, 8.0, 2.0]), ["n1 300", "n4 300"]);
        assert!(slow(&[2.0, 8.0]).is_empty());
        assert!(slow(&[2.0, 2.4, 2.0, 2.0]).is_empty());
    }
}
