//! Finds the links between switches that the bad paths share and the good ones do not.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::IpAddr;

use super::blame::{Blamed, LEAST_SCORE, WELL_WEIGHT};
use super::culprit::Culprit;
use super::pair::{End, FleetPair, Testimony};
use crate::daemon::pair::labels::PairState;
use crate::measure::route::PathRoute;

/// No more than this many are looked for. So many at once are a wider fault.
const MAX_SUSPECTS: usize = 16;

/// One direction of a link, by the addresses with which the switches at its ends answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct SwitchLink {
    /// A switch may answer with the address at which each packet came in. The link is then known by `to` alone, and
    /// this is `None` if its paths came in at several.
    pub from: Option<IpAddr>,
    pub to: IpAddr,
}

/// Links that cannot be told apart, and what they explain.
#[derive(Clone, Debug)]
pub struct SuspectLinks<'a> {
    pub links: Vec<SwitchLink>,
    /// Whether their addresses are those of switches, and not of ports.
    pub may_be_several_cables: bool,
    /// How many of the paths over them are bad, and how many there are.
    pub paths: [usize; 2],
    pub failing: Vec<FleetPair<'a>>,
}

struct TracedPath<'a> {
    pair: FleetPair<'a>,
    is_bad: bool,
    links: Vec<SwitchLink>,
}

fn weight(is_bad: bool) -> i64 {
    if is_bad { 1 } else { WELL_WEIGHT }
}

/// Whether one path of a pair is bad, if that is known. A stray miss beside a path that is far worse does not count.
fn is_bad(of_fleet: FleetPair, flow_label: u32) -> Option<bool> {
    let is_unwell = of_fleet.testimony()? != Testimony::Well;
    let pair = of_fleet.pair;
    let Some(path) = pair.paths.iter().find(|path| path.flow_label == flow_label).filter(|_| is_unwell) else {
        return Some(is_unwell);
    };
    let worst = pair.paths.iter().map(|path| path.miss_ratio).fold(0.0, f64::max);
    match path.state {
        PairState::Down => Some(true),
        PairState::Up if !path.miss_ratio.is_nan() => Some(path.miss_ratio > worst / 4.0),
        _ => None,
    }
}

/// The paths whose every hop is known in both directions. A hop that is not known could be the culprit.
/// Probes that share a route count as one path, with the worst of them.
fn traced<'a>(pairs: &[FleetPair<'a>]) -> Vec<TracedPath<'a>> {
    let is_unwell = |it: &&FleetPair| it.testimony().is_some_and(|testimony| testimony != Testimony::Well);
    let unwell: HashSet<_> = pairs.iter().filter(is_unwell).map(FleetPair::ends).collect();
    let mut paths = BTreeMap::new();
    for (&pair, route) in pairs.iter().flat_map(|it| it.pair.routes.iter().map(move |route| (it, route))) {
        let Some((directions, is_bad)) = route.known().zip(is_bad(pair, route.flow_label)) else { continue };
        // Meeting the far longer deadline of the background probe does not clear a route on which another probe is late.
        if !is_bad && pair.pair.is_background() && unwell.contains(&pair.ends()) {
            continue;
        }
        let steps = directions.into_iter().flat_map(|hops| hops.windows(2));
        let links = steps.flat_map(|two| [Some(two[0]), None].map(|from| SwitchLink { from, to: two[1] }));
        let path = TracedPath { pair, is_bad, links: BTreeSet::from_iter(links).into_iter().collect() };
        let key = (pair.ends(), route.flow_label);
        if paths
            .get(&key)
            .is_none_or(|other: &TracedPath| (is_bad, pair.testimony()) > (other.is_bad, other.pair.testimony()))
        {
            paths.insert(key, path);
        }
    }
    paths.into_values().collect()
}

/// The best score, and the links that have it over the very same paths.
fn best(paths: &[TracedPath]) -> Option<(i64, Vec<SwitchLink>)> {
    let bad_links = paths.iter().filter(|path| path.is_bad).flat_map(|path| &path.links);
    let mut over: BTreeMap<_, (i64, Vec<usize>)> = bad_links.map(|&link| (link, Default::default())).collect();
    for (index, path) in paths.iter().enumerate() {
        for link in &path.links {
            let Some((score, indices)) = over.get_mut(link) else { continue };
            *score += weight(path.is_bad);
            indices.extend(path.is_bad.then_some(index));
        }
    }
    let top = over.values().max().filter(|(score, _)| *score >= LEAST_SCORE)?;
    let tied: Vec<_> = over.iter().filter(|(_, tally)| *tally == top).map(|(&link, _)| link).collect();
    let is_named_better =
        |link: &SwitchLink| link.from.is_none() && tied.iter().any(|it| it.to == link.to && it != link);
    Some((top.0, tied.iter().filter(|link| !is_named_better(link)).copied().collect()))
}

/// Whether some switch answers with one address whichever way a packet came in, as SONiC does with that of its loopback.
/// Only then can the way out and the way back share an address.
fn hides_cables(pairs: &[FleetPair]) -> bool {
    let mut routes = pairs.iter().flat_map(|it| &it.pair.routes).filter_map(PathRoute::known);
    routes.any(|[out, back]| out.iter().skip(1).any(|hop| back.contains(hop)))
}

/// Where parallel cables look like one link, good paths do not clear a link, since they may take another of its cables.
/// So this gives every link that all of `bad` cross. It gives none if one of those has `other` bad paths as well, because
/// the links that only `bad` cross may then be bystanders.
fn crossed_by_all<'p, 'a: 'p>(
    bad: &[TracedPath],
    mut other: impl Iterator<Item = &'p TracedPath<'a>>,
) -> Option<Vec<SwitchLink>> {
    let mut links = bad[0].links.clone();
    links.retain(|link| link.from.is_some() && bad.iter().all(|path| path.links.contains(link)));
    let explains_more = other.any(|path| path.is_bad && links.iter().any(|link| path.links.contains(link)));
    (!explains_more && !links.is_empty()).then_some(links)
}

/// The links that explain failing pairs better than the culprits in `blamed` do, when both are scored path by path.
pub fn find<'a>(pairs: &[FleetPair<'a>], blamed: &[Blamed<'a>]) -> Vec<SuspectLinks<'a>> {
    if blamed.is_empty() {
        return Vec::new();
    }
    let culprits: HashMap<[End; 2], Culprit> =
        blamed.iter().flat_map(|it| it.failing.iter().map(|pair| (pair.ends(), it.culprit))).collect();
    let (mut paths, mut found) = (traced(pairs), Vec::new());
    let mut rivals: HashMap<_, i64> = blamed.iter().map(|it| (it.culprit, 0)).collect();
    for path in &paths {
        for culprit in Culprit::all_of(path.pair.ports()) {
            rivals.entry(culprit).and_modify(|score| *score += weight(path.is_bad));
        }
    }

    let may_be_several_cables = hides_cables(pairs);
    let mut unexplained = Vec::new();
    for _ in 0..MAX_SUSPECTS {
        let Some((score, mut links)) = best(&paths) else { break };
        let crosses = |path: &TracedPath| path.links.contains(&links[0]);
        let crossing = paths.iter().filter(|path| crosses(path)).count();
        let bad: Vec<_> = paths.extract_if(.., |path| path.is_bad && crosses(path)).collect();
        if may_be_several_cables {
            let Some(candidates) = crossed_by_all(&bad, paths.iter().chain(&unexplained)) else {
                unexplained.extend(bad);
                continue;
            };
            links.retain(|link| candidates.contains(link));
            links.extend(Vec::from_iter(candidates.into_iter().filter(|link| !links.contains(link))));
        }
        let is_failing = |it: &FleetPair| it.testimony() == Some(Testimony::Failing);
        let failing: BTreeMap<_, _> =
            bad.iter().map(|path| path.pair).filter(is_failing).map(|it| (it.ends(), it)).collect();
        // In a tie with a NIC, no path of that NIC avoids the link. The NIC is the likelier of the two.
        let beats = |culprit: &Culprit| score >= rivals[culprit] + i64::from(culprit.node().is_some());
        if !failing.is_empty() && failing.keys().filter_map(|ends| culprits.get(ends)).all(beats) {
            found.push(SuspectLinks {
                links,
                may_be_several_cables,
                paths: [bad.len(), crossing],
                failing: failing.into_values().collect(),
            });
        }
    }
    found
}
