//! Judges the pairs that share a change together. One firmware on 128 nodes is one piece of evidence.

use std::collections::BTreeMap;

use serde::Serialize;
use strum::IntoEnumIterator;

use super::conclusion::Conclusion;
use super::pair::Pair;
use crate::measure::fields::Change;
use crate::measure::regression::estimate::Statistic;
use crate::measure::stats::student::mean_and_margin;
use crate::measure::verdict::RULED_OUT;

/// Fewer pairs say too little of how much pairs differ.
const MIN_PAIRS: usize = 8;
/// A group passes with one undecided pair, or with one in this many.
const PAIRS_FOR_EACH_UNDECIDED: usize = 10;

/// The pairs that share a change, or that have none.
#[derive(Clone, Debug, Serialize)]
pub struct Group {
    pub change: Option<Change>,
    pub pairs: usize,
    pub verdict: Conclusion,
    /// The statistics whose mean change over the pairs is past the threshold beyond doubt.
    pub worse: Vec<Statistic>,
}

/// The groups that a pair is in.
fn keys(pair: &Pair) -> impl Iterator<Item = Option<&Change>> {
    pair.changes.iter().map(Some).chain(pair.changes.is_empty().then_some(None))
}

impl Group {
    fn new(change: Option<&Change>, pairs: &[&Pair], risk: f64) -> Self {
        let (mut worse, mut is_bounded) = (Vec::new(), true);
        for statistic in Statistic::iter() {
            let findings = pairs.iter().filter_map(|pair| pair.statistics.get(&statistic));
            let in_thresholds = findings.map(|it| it.change.value / it.threshold).filter(|rise| rise.is_finite());
            let rises: Vec<_> = in_thresholds.collect();
            if rises.len() >= MIN_PAIRS {
                let (mean, margin) = mean_and_margin(&rises, risk);
                worse.extend((mean - margin > 1.0).then_some(statistic));
                is_bounded &= mean <= 1.0 && mean + margin < RULED_OUT;
            }
        }
        let undecided = pairs.iter().filter(|pair| pair.verdict == Conclusion::TooLittleData).count();
        let verdict = match () {
            () if !worse.is_empty() => Conclusion::Regressed,
            () if is_bounded && undecided <= (pairs.len() / PAIRS_FOR_EACH_UNDECIDED).max(1) => Conclusion::Ok,
            () => Conclusion::TooLittleData,
        };
        Self { change: change.cloned(), pairs: pairs.len(), verdict, worse }
    }
}

/// Every group that is large enough to be judged, in the order of their changes. Each bound is wrong with chance `risk`.
pub(super) fn groups(pairs: &[Pair], risk: f64) -> Vec<Group> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for pair in pairs.iter().filter(|pair| pair.has_evidence) {
        keys(pair).for_each(|key| members.entry(key).or_default().push(pair));
    }
    members
        .into_iter()
        .filter(|(_, pairs)| pairs.len() >= MIN_PAIRS)
        .map(|(key, it)| Group::new(key, &it, risk))
        .collect()
}

/// Whether a pair that is undecided by itself passes with its groups. They must all pass, and in each statistic the pair
/// must either look no worse or have ruled out twice the threshold.
pub(super) fn passes_with_its_groups(pair: &Pair, groups: &[Group]) -> bool {
    let passes = |key| {
        let found = groups.binary_search_by(|group| group.change.as_ref().cmp(&key));
        found.is_ok_and(|index| groups[index].verdict == Conclusion::Ok)
    };
    pair.verdict == Conclusion::TooLittleData
        && pair.has_evidence
        && pair.open.iter().all(|(_, finding)| finding.is_bounded() || !finding.looks_worse())
        && keys(pair).all(passes)
}
