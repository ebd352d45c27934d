//! Finds the NICs, nodes and rails that the regressed pairs share, in the way that `status` does.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::pair::Pair;
use crate::measure::regression::identity::PairId;
use crate::measure::verdict::Verdict;
use crate::tools::fleet::blame::{Census, Unwell};
use crate::tools::fleet::culprit::Culprit;
use crate::tools::fleet::pair::PortPair;

/// A regression is among the largest if the largest of all is at most this many times as far past its threshold.
const LARGEST_WITHIN: f64 = 4.0;

/// What several regressed pairs have in common. `docs/reference/json.md` describes each field.
#[derive(Clone, Debug, Serialize)]
pub struct SharedPart {
    pub kind: &'static str,
    pub name: String,
    pub node: Option<String>,
    pub device: Option<String>,
    pub port: Option<String>,
    pub pairs: usize,
    pub regressed: usize,
}

/// A saved pair does not tell its zones.
fn ports_of(id: &PairId) -> PortPair<'_> {
    let PairId { node, device, port, peer, peer_device, peer_port, .. } = id;
    PortPair { ends: [(node, (device, port)), (peer, (peer_device, peer_port))], zones: [""; 2] }
}

/// What the largest regressions share, or else what all of them do. A slight drift of many pairs can be proven too, and
/// would otherwise outvote a large fault of a few.
pub(super) fn find(pairs: &[Pair]) -> Vec<SharedPart> {
    let is_decided = |pair: &&Pair| !pair.id.is_loop() && pair.verdict.verdict() != Verdict::Undecided;
    let decided = || pairs.iter().filter(is_decided);
    let has_regressed = |pair: &Pair| pair.verdict.verdict() == Verdict::Fail;
    let largest = decided().filter(|pair| has_regressed(pair)).map(|pair| pair.severity).fold(0.0, f64::max);
    let is_slight = |pair: &Pair| has_regressed(pair) && LARGEST_WITHIN * pair.severity < largest;
    let slight = BTreeSet::from_iter(decided().filter(|pair| is_slight(pair)).map(|pair| ports_of(&pair.id)));

    // Two ports with a slight regression are no evidence either way, whatever their other probes say.
    let tells =
        |pair: &&Pair| if has_regressed(pair) { !is_slight(pair) } else { !slight.contains(&ports_of(&pair.id)) };
    let of_largest = shared_by_regressed(decided().filter(tells));
    if of_largest.is_empty() { shared_by_regressed(decided()) } else { of_largest }
}

/// The one with the most regressed pairs comes first. The probes between two ports count as one, with the worst of them.
fn shared_by_regressed<'a>(pairs: impl Iterator<Item = &'a Pair>) -> Vec<SharedPart> {
    let mut has_regressed = BTreeMap::new();
    for pair in pairs {
        *has_regressed.entry(ports_of(&pair.id)).or_default() |= pair.verdict.verdict() == Verdict::Fail;
    }
    let regressed = has_regressed.iter().filter(|(_, has_regressed): &(_, &bool)| **has_regressed);
    let regressed =
        Vec::from_iter(regressed.map(|(&ports, _)| Unwell { ports, is_failing: true, has_vanished: false }));
    if regressed.is_empty() {
        return Vec::new();
    }
    let census = Census::of(has_regressed.keys().copied());
    let shared = census.blame(&regressed).into_iter().filter(|(culprit, _)| !matches!(culprit, Culprit::Pair(_)));
    let described = shared.map(|(culprit, regressed)| SharedPart {
        kind: culprit.kind(),
        name: culprit.to_string(),
        node: culprit.node().map(Into::into),
        device: culprit.rail().map(|(device, _)| device.into()),
        port: culprit.rail().map(|(_, port)| port.into()),
        pairs: census.pairs_of(culprit),
        regressed: regressed.len(),
    });
    described.collect()
}
