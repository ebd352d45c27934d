//! Finds the NICs and nodes that are clearly slower than like pairs, with no baseline and no deadline.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::culprit::Culprit;
use super::pair::{End, FleetPair};
use crate::daemon::pair::labels::PairState;
use crate::daemon::pair::snapshot::PairSnapshot;

/// The Prometheus rule has the same thresholds. A NIC must be slower by this share at least.
const LEAST_RISE: f64 = 0.125;
/// It must also be slower by this many times the gap between the lower quartile and the median of all pairs, which is
/// four standard deviations. Slow pairs do not widen that gap as they would the upper one.
const SPREADS: f64 = 6.0;
const LEAST_RISE_SECONDS: f64 = 0.5e-6;
/// Fewer like pairs give no reference.
const LEAST_LIKE_PAIRS: usize = 5;
const LEAST_PAIRS_OF_A_NIC: usize = 3;
const LEAST_SAMPLES: u64 = 32;

#[derive(Clone, Debug)]
pub struct Slower<'a> {
    pub culprit: Culprit<'a>,
    /// Its pairs that have like pairs.
    pub pairs: Vec<FleetPair<'a>>,
    /// The median over those of their median divided by that of like pairs.
    pub ratio: f64,
}

/// Interpolates as PromQL's `quantile` does.
pub(super) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let rank = share * (values.len() - 1) as f64;
    let [below, above] = [rank.floor(), rank.ceil()].map(|it| values[it as usize]);
    below + (above - below) * rank.fract()
}

/// A pair against its like pairs.
#[derive(Clone, Copy)]
struct Compared<'a> {
    pair: FleetPair<'a>,
    ratio: f64,
    rise_seconds: f64,
}

/// `pairs` are of one probe and method. Like pairs are on one rail and under the same conditions. They are either all
/// within zones or all from one zone to one other, since zones lie at different distances.
fn compare<'a>(pairs: Vec<(FleetPair<'a>, f64)>) -> Vec<Compared<'a>> {
    let mut like = HashMap::<_, Vec<_>>::new();
    for (it, median) in pairs {
        like.entry((it.ends()[0].1, it.zones_crossed(), &it.pair.conditions)).or_default().push((it, median));
    }
    let of_group = |group: Vec<(FleetPair<'a>, f64)>| {
        let usual = quantile(group.iter().map(|it| it.1), 0.5);
        group.into_iter().map(move |(pair, median)| Compared {
            pair,
            ratio: median / usual,
            rise_seconds: median - usual,
        })
    };
    like.into_values().filter(|group| group.len() >= LEAST_LIKE_PAIRS).flat_map(of_group).collect()
}

fn is_slow(pairs: &[Compared], rise: f64) -> bool {
    let ratio = |share| quantile(pairs.iter().map(|it| it.ratio), share);
    pairs.len() >= LEAST_PAIRS_OF_A_NIC
        && ratio(0.5) > 1.0 + rise
        && ratio(0.25) > 1.0 + rise / 2.0
        && quantile(pairs.iter().map(|it| it.rise_seconds), 0.5) > LEAST_RISE_SECONDS
}

/// The slow NICs, slowest first. A node stands for them if it has several, and over three quarters of them are slow.
pub fn find<'a>(pairs: &[FleetPair<'a>]) -> Vec<Slower<'a>> {
    let mut by_method = HashMap::<_, Vec<_>>::new();

    let is_comparable = |pair: &PairSnapshot| {
        pair.state == PairState::Up && !pair.follows_load && pair.figures.rtt_seconds.samples >= LEAST_SAMPLES
    };
    for it in pairs.iter().filter(|it| is_comparable(it.pair)) {
        let median = it.pair.figures.rtt_seconds.median;
        if let Some(method) = it.pair.method.as_ref().filter(|_| median > 0.0) {
            let key = (&it.pair.labels.probe, &method.engine, &method.peer_engine, method.fabric);
            by_method.entry(key).or_default().push((*it, median));
        }
    }
    let (mut slow, mut judged) = (BTreeMap::<End, Vec<Compared>>::new(), BTreeSet::new());
    for compared in by_method.into_values().map(compare).filter(|it| !it.is_empty()) {
        let rise = LEAST_RISE.max(SPREADS * (1.0 - quantile(compared.iter().map(|it| it.ratio), 0.25)));
        let mut by_nic = HashMap::<_, Vec<_>>::new();
        compared
            .iter()
            .for_each(|it| it.pair.ends().into_iter().for_each(|end| by_nic.entry(end).or_default().push(*it)));
        judged.extend(by_nic.keys().copied());
        for (end, pairs) in by_nic.into_iter().filter(|(_, pairs)| is_slow(pairs, rise)) {
            slow.entry(end).or_default().extend(pairs);
        }
    }

    let mut culprits = BTreeMap::<_, Vec<_>>::new();
    for (&end, pairs) in &slow {
        let of_node = judged.range((end.0, ("", ""))..).take_while(|other| other.0 == end.0);
        let (all, slow) = (of_node.clone().count(), of_node.filter(|other| slow.contains_key(other)).count());
        let culprit = if slow > 1 && 4 * slow > 3 * all { Culprit::Node(end.0) } else { Culprit::Nic(end) };
        culprits.entry(culprit).or_default().extend(pairs.iter().copied());
    }
    let slower = |(culprit, pairs): (_, Vec<Compared<'a>>)| Slower {
        culprit,
        ratio: quantile(pairs.iter().map(|it| it.ratio), 0.5),
        pairs: pairs.iter().map(|it| it.pair).collect(),
    };
    let mut all: Vec<_> = culprits.into_iter().map(slower).collect();
    all.sort_by(|a, b| b.ratio.total_cmp(&a.ratio));
    all
}
