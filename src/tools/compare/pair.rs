//! One probe on one pair, before and after.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use strum::IntoEnumIterator;

use super::conclusion::Conclusion;
use super::doubt::{self, Side};
use crate::measure::conditions::Conditions;
use crate::measure::fields::{Change, changes};
use crate::measure::regression::block::{Block, bursts, by_conditions};
use crate::measure::regression::comparable::{Comparable, are_alike};
use crate::measure::regression::contrast::{Contrast, Finding};
use crate::measure::regression::document::{MIN_BURSTS, Series};
use crate::measure::regression::estimate::{Sample, Statistic};
use crate::measure::regression::identity::{PairId, listed};
use crate::measure::regression::settings::Thresholds;
use crate::measure::stats::poisson;

const LONG_RUN_RISK: f64 = 0.01;
/// Conditions that ended at most this long before the last sample still describe the present.
const PRESENT_MS: u64 = 30_000;

/// The comparison of one pair. `docs/reference/json.md` describes each field.
#[derive(Clone, Debug, Serialize)]
pub struct Pair {
    #[serde(flatten)]
    pub id: PairId,
    pub verdict: Conclusion,
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub conditions: String,
    pub bursts_before: u64,
    pub bursts_after: u64,
    pub statistics: BTreeMap<Statistic, Finding>,
    pub changes: Vec<Change>,
    /// The greatest change of any statistic, as a multiple of its threshold.
    #[serde(skip)]
    pub severity: f64,
    /// Whether its samples are sound and enough, so that it can be judged together with other pairs.
    #[serde(skip)]
    pub has_evidence: bool,
    /// The findings that neither prove a rise nor rule one out.
    #[serde(skip)]
    pub open: Vec<(Statistic, Finding)>,
    #[serde(skip)]
    pub percentiles: [Vec<(f64, f64)>; 2],
}

/// The chance that one bound is wrong.
#[derive(Clone, Copy)]
pub(super) struct Risks {
    /// For a bound that proves a change. Any pair can raise a false alarm, so the pairs share the risk.
    pub(super) in_fleet: f64,
    /// For a bound that rules a rise out. A false pass needs the bound of the very pair that has risen to be wrong, so
    /// it grows no likelier with more pairs.
    pub(super) alone: f64,
}

fn last_end_ms(blocks: &[Block]) -> Option<u64> {
    blocks.iter().map(|block| block.end_ms).max()
}

/// The blocks of `after` that `before` does not hold, since a daemon returns its old samples again. The times of both
/// are by that daemon's clock.
pub(super) fn without_repeats<'a>(before: &Series, after: &'a Series) -> &'a [Block] {
    let is_a_part = after.saved_ms == before.saved_ms && after.blocks.len() < before.blocks.len();
    match last_end_ms(&before.blocks) {
        Some(end_ms) if after.saved_ms > before.saved_ms || is_a_part => {
            &after.blocks[after.blocks.iter().take_while(|block| block.start_ms <= end_ms).count()..]
        }
        _ => &after.blocks,
    }
}

/// Says so if the limit on misses in a row is broken now, and either was not before or is broken far more often.
fn new_long_runs(before: &[Block], after: &[Block]) -> Option<String> {
    // A side with no samples shows nothing of how often the limit is broken.
    if before.is_empty() || after.is_empty() {
        return None;
    }
    let count = |blocks: &[Block]| blocks.iter().fold(0_u64, |sum, block| sum.saturating_add(block.long_runs));
    let weight = |blocks: &[Block]| blocks.iter().map(Block::weight).sum::<f64>();
    let (old, new) = (count(before), count(after));
    let is_more_often = poisson::lower_bound(new, LONG_RUN_RISK) / weight(after)
        > poisson::upper_bound(old, LONG_RUN_RISK) / weight(before);
    (old == 0 && new > 0 || is_more_often)
        .then(|| format!("runs of misses over max_miss_run: {new}, against {old} before"))
}

/// The blocks of `groups` that those of `conditions` are best compared with.
fn most_like(groups: &BTreeMap<Conditions, Vec<Block>>, conditions: Conditions) -> (Conditions, &[Block]) {
    let fitness = |&(&own, blocks): &(&Conditions, &Vec<Block>)| {
        let is_usable = are_alike([own, conditions]) && bursts(blocks) >= MIN_BURSTS;
        (is_usable, is_usable && own == conditions, bursts(blocks))
    };
    groups.iter().max_by_key(fitness).map_or((conditions, &[]), |(&own, blocks)| (own, blocks))
}

impl Pair {
    /// Compares two series of one pair, under each of the conditions that `after` has. A regression under any of them
    /// counts. Only those that hold now can give a pass, since the others may be from before the change.
    pub(super) fn new(before: &Series, after: &Series, thresholds: &Thresholds, risks: Risks) -> Self {
        let (old, new) = (by_conditions(&before.blocks), by_conditions(without_repeats(before, after)));
        let newest_ms = last_end_ms(&after.blocks).unwrap_or(0);
        let compare = |(&conditions, new): (&Conditions, &Vec<Block>)| {
            let (old_conditions, old) = most_like(&old, conditions);
            let pair = Self::of_blocks([before, after], [old, new], [old_conditions, conditions], thresholds, risks);
            let is_present = last_end_ms(new).is_some_and(|end_ms| end_ms.saturating_add(PRESENT_MS) >= newest_ms);
            (pair, is_present)
        };
        let rank = |(pair, is_present): &(Self, bool)| {
            let looks_worse = pair.has_evidence && pair.open.iter().any(|(_, finding)| finding.looks_worse());
            (pair.verdict != Conclusion::Regressed, !is_present, !looks_worse, pair.verdict, Reverse(pair.bursts_after))
        };
        match new.iter().map(compare).min_by_key(rank) {
            Some((pair, _)) => pair,
            None => Self::of_blocks([before, after], [&before.blocks, &[]], Default::default(), thresholds, risks),
        }
    }

    /// Compares some blocks of two series. Each array holds what was so before, and what was so after.
    fn of_blocks(
        [before, after]: [&Series; 2],
        [old, new]: [&[Block]; 2],
        conditions: [Conditions; 2],
        thresholds: &Thresholds,
        risks: Risks,
    ) -> Self {
        let mut pair = Self {
            id: after.id.clone(),
            verdict: Conclusion::NotComparable,
            reason: None,
            conditions: conditions[1].to_string(),
            bursts_before: bursts(old),
            bursts_after: bursts(new),
            statistics: BTreeMap::new(),
            changes: changes(&before.method, &after.method),
            severity: 0.0,
            has_evidence: false,
            open: Vec::new(),
            percentiles: Default::default(),
        };
        pair.reason = (!pair.changes.is_empty())
            .then(|| listed(&pair.changes))
            .or_else(|| doubt::lighter_load("before", before, after));
        pair.changes.extend(changes(&before.environment, &after.environment));
        if pair.reason.is_some() {
            return pair;
        }

        let samples = [old, new].map(Sample::new);
        let comparable = Comparable::new(&after.method, [&before.environment, &after.environment], conditions);
        let contrast =
            Contrast { before: &samples[0], after: &samples[1], thresholds: &comparable.thresholds(thresholds) };

        let judged = Statistic::iter().filter(|&statistic| comparable.has(statistic));
        pair.statistics = judged.map(|statistic| (statistic, contrast.finding(statistic, risks.in_fleet))).collect();
        pair.severity = pair.statistics.keys().map(|&it| contrast.excess(it)).fold(f64::NEG_INFINITY, f64::max);
        pair.percentiles = samples.each_ref().map(Sample::percentiles);

        // A pair that has been down for long has no bursts, and has regressed all the same.
        let is_enough =
            |it: Statistic| pair.bursts_before >= MIN_BURSTS && (pair.bursts_after >= MIN_BURSTS || it.is_share());
        for (&statistic, finding) in &mut pair.statistics {
            finding.regressed &= is_enough(statistic);
            finding.improved &= is_enough(statistic);
        }
        // A pass may rest on narrower intervals. They are worked out only where the wide ones leave a doubt.
        let is_open = |(statistic, finding): &(Statistic, Finding)| doubt::is_open(*statistic, finding);
        let narrowed = |(statistic, finding): (Statistic, Finding)| {
            (statistic, if finding.looks_worse() { finding } else { contrast.finding(statistic, risks.alone) })
        };
        let findings = pair.statistics.iter().map(|(&statistic, &finding)| (statistic, finding));
        pair.open = findings.filter(is_open).map(narrowed).filter(is_open).collect();
        let statistics_where = |has: fn(&Finding) -> bool| {
            let names: Vec<_> = pair.statistics.iter().filter(|it| has(it.1)).map(|it| it.0).collect();
            (!names.is_empty()).then(|| listed(&names))
        };
        let sides = [("before", before, old), ("after", after, new)].map(|(name, series, blocks)| Side {
            name,
            series,
            blocks,
        });
        let shortage = doubt::shortage(sides)
            .or_else(|| contrast.lost_coverage())
            .or_else(|| doubt::lighter_load("after", after, before));
        pair.has_evidence = shortage.is_none() && comparable.is_alike;
        let verdicts = [
            (Conclusion::Regressed, statistics_where(|finding| finding.regressed).or_else(|| new_long_runs(old, new))),
            (Conclusion::NotComparable, (!comparable.is_alike).then(|| doubt::unlike(conditions))),
            (Conclusion::TooLittleData, shortage.or_else(|| doubt::uncertainty(sides, &pair.open))),
            (Conclusion::Improved, statistics_where(|finding| finding.improved)),
        ];
        (pair.verdict, pair.reason) = verdicts.into_iter().find(|it| it.1.is_some()).unwrap_or((Conclusion::Ok, None));
        pair
    }
}
