//! Compares two documents, pair by pair.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde::Serialize;
use strum::IntoEnumIterator;

use super::conclusion::Conclusion;
use super::group::{self, Group};
use super::pair::{Pair, Risks, without_repeats};
use super::suspects::{self, SharedPart};
use crate::export::report::provenance::Provenance;
use crate::measure::fields::{Change, by_end};
use crate::measure::regression::block::Block;
use crate::measure::regression::document::{Document, Unreachable};
use crate::measure::regression::estimate::Statistic;
use crate::measure::regression::identity::{PairId, listed};
use crate::measure::regression::settings::Thresholds;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rules {
    /// How much each statistic must rise to count as a regression.
    pub thresholds: Thresholds,
    /// The chance that every interval of the whole comparison holds.
    pub confidence: f64,
    /// Whether the comparison can pass although pairs are missing or hosts are unreachable.
    pub allow_missing: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self { thresholds: Thresholds::default(), confidence: 0.99, allow_missing: false }
    }
}

/// A change, and the nodes at which it was made. A pair that has it at both ends counts once.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    #[serde(flatten)]
    pub change: Change,
    pub pairs: usize,
    pub regressed: usize,
    pub nodes: BTreeSet<String>,
}

/// One side of a comparison. Its times are in seconds since the Unix epoch.
#[derive(Clone, Debug, Serialize)]
pub struct Input {
    /// The file or the hosts, as they were given.
    pub source: String,
    pub pairs: usize,
    /// When its first sample began and its last ended, unless it has none.
    pub from: Option<f64>,
    pub to: Option<f64>,
}

impl Input {
    fn of<'a>(document: &Document, judged: impl Iterator<Item = &'a Block> + Clone) -> Self {
        let seconds = |ms: u64| ms as f64 / 1e3;
        let from = judged.clone().map(|block| block.start_ms).min().map(seconds);
        let to = judged.map(|block| block.end_ms).max().map(seconds);
        Self { source: String::new(), pairs: document.pairs.len(), from, to }
    }
}

/// All that was found. Every report is made from this, and the JSON is this. `docs/reference/json.md` describes it.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub verdict: Conclusion,
    #[serde(flatten)]
    pub provenance: Provenance,
    pub before: Input,
    pub after: Input,
    /// Whether a report shows each healthy pair, and not only their number.
    #[serde(skip)]
    pub shows_healthy_pairs: bool,
    #[serde(flatten)]
    pub rules: Rules,
    pub fabrics: BTreeSet<String>,
    pub pairs: Vec<Pair>,
    pub suspects: Vec<SharedPart>,
    pub changes: Vec<Difference>,
    pub groups: Vec<Group>,
    /// Why a side cannot be trusted as a whole. There is no pass while this lists anything.
    pub flaws: Vec<String>,
    pub missing: Vec<PairId>,
    pub new: Vec<PairId>,
    pub unreachable: Vec<Unreachable>,
    pub warnings: Vec<String>,
}

fn fabrics(document: &Document) -> BTreeSet<String> {
    document.pairs.iter().filter_map(|series| series.method.get("fabric").cloned()).collect()
}

fn ids(document: &Document) -> BTreeSet<&PairId> {
    document.pairs.iter().map(|series| &series.id).collect()
}

/// Groups the changes of all pairs. Those seen with the most regressions come first.
fn differences(pairs: &[Pair]) -> Vec<Difference> {
    let mut found = BTreeMap::new();
    for pair in pairs {
        for (change, [is_at_node, is_at_peer]) in by_end(&pair.changes) {
            let none = Difference { change: change.clone(), pairs: 0, regressed: 0, nodes: BTreeSet::new() };
            let difference = found.entry(change).or_insert(none);
            if is_at_node {
                difference.nodes.insert(pair.id.node.clone());
            }
            if is_at_peer {
                difference.nodes.insert(pair.id.peer.clone());
            }
            difference.pairs += 1;
            difference.regressed += usize::from(pair.verdict == Conclusion::Regressed);
        }
    }
    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_key(|difference| std::cmp::Reverse(difference.regressed));
    found
}

fn flaws(side: &str, document: &Document) -> Vec<String> {
    let broken = document.error.iter().map(|error| format!("{side} is of a run that broke off: {error}; run it again"));
    let twice = (ids(document).len() < document.pairs.len()).then(|| {
        format!("{side} has some pairs twice; list each host once, give each its own node name, and save again")
    });
    broken.chain(twice).collect()
}

fn warnings(before: &Document, after: &Document) -> Vec<String> {
    let mut warnings = Vec::new();
    let [old, new] = [before, after].map(|document| Vec::from_iter(fabrics(document)));
    if old != new && !old.is_empty() && !new.is_empty() {
        let (old, new) = (listed(&old), listed(&new));
        warnings.push(format!("the fabric is {old} before and {new} after; different fabrics are not comparable"));
    }
    if after.saved_ms < before.saved_ms {
        warnings.push("AFTER was saved earlier than BEFORE; are they the wrong way round?".into());
    }
    let absent = before.unreachable.iter();
    warnings.extend(absent.map(|Unreachable { host, cause }| format!("BEFORE has nothing of {host}: {cause}")));
    warnings
}

/// Judges every pair that is in both documents.
pub fn compare(before: &Document, after: &Document, rules: Rules) -> Comparison {
    let old: BTreeMap<_, _> = before.pairs.iter().map(|series| (&series.id, series)).collect();
    let matched: Vec<_> = after.pairs.iter().filter_map(|series| Some((*old.get(&series.id)?, series))).collect();
    // Bonferroni's bound, which holds however the pairs depend on each other.
    let alone = (1.0 - rules.confidence) / (2 * Statistic::iter().len()) as f64;
    let risks = Risks { alone, in_fleet: alone / matched.len() as f64 };
    let mut pairs: Vec<_> =
        matched.par_iter().map(|(old, new)| Pair::new(old, new, &rules.thresholds, risks)).collect();
    pairs.sort_by(|a, b| b.verdict.cmp(&a.verdict).then(b.severity.total_cmp(&a.severity)));

    let (old, new) = (ids(before), ids(after));
    let [missing, new] = [&old - &new, &new - &old].map(|ids| ids.into_iter().cloned().collect::<Vec<_>>());
    let absent_before: BTreeSet<_> = before.unreachable.iter().map(|it| &it.host).collect();
    let has_gaps = !missing.is_empty() || after.unreachable.iter().any(|it| !absent_before.contains(&it.host));
    let (groups, flaws) =
        (group::groups(&pairs, risks.in_fleet), [flaws("BEFORE", before), flaws("AFTER", after)].concat());
    let is_incomplete = pairs.is_empty() || !flaws.is_empty() || has_gaps && !rules.allow_missing;
    let of_pairs = pairs.iter().filter(|pair| !group::passes_with_its_groups(pair, &groups)).map(|pair| pair.verdict);
    let of_groups = groups.iter().map(|group| group.verdict).filter(|&verdict| verdict == Conclusion::Regressed);
    Comparison {
        verdict: of_pairs
            .chain(of_groups)
            .fold(if is_incomplete { Conclusion::TooLittleData } else { Conclusion::Ok }, Ord::max),
        provenance: Provenance::default(),
        before: Input::of(before, matched.iter().flat_map(|(old, _)| &old.blocks)),
        after: Input::of(after, matched.iter().flat_map(|(old, new)| without_repeats(old, new))),
        shows_healthy_pairs: false,
        groups,
        flaws,
        rules,
        fabrics: &fabrics(before) | &fabrics(after),
        suspects: suspects::find(&pairs),
        changes: differences(&pairs),
        pairs,
        missing,
        new,
        unreachable: after.unreachable.clone(),
        warnings: warnings(before, after),
    }
}
