//! All that was found of a fleet. Every output is made from this, and `--json` holds this.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::{Serialize, Serializer};

use super::advice::Symptom;
use super::latency::{self, ProbeLatency};
use super::suspect::{Suspect, suspects};
use super::under_load::{self, LoadedPath};
use crate::base::text::{grouped, plural};
use crate::daemon::health::state::Health;
use crate::daemon::health::status::Status;
use crate::daemon::node::snapshot::Snapshot;
use crate::daemon::port::snapshot::Readiness;
use crate::measure::method::Fabric;
use crate::measure::regression::document::{Document, Unreachable};
use crate::measure::stats::figures::Quantiles;
use crate::measure::verdict::Verdict;
use crate::tools::fleet::pair::FleetPair;
use crate::tools::fleet::survey::Survey;

const WORST_PAIRS: usize = 10;

#[derive(Clone, Debug, Serialize)]
pub struct WorstPair {
    pub node: String,
    pub device: String,
    pub port: String,
    pub peer: String,
    pub probe: String,
    pub state: Health,
    pub slower_than_peers: bool,
    pub median_seconds: f64,
    pub p99_seconds: f64,
    pub deadline_seconds: f64,
    pub miss_ratio: f64,
    #[serde(skip)]
    pub rtt: Quantiles,
}

/// `docs/reference/json.md` describes each field.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    #[serde(serialize_with = "serialize_verdict")]
    pub verdict: Verdict,
    pub time: String,
    pub nodes: usize,
    pub pairs: usize,
    /// How many of the pairs are paused.
    pub paused: usize,
    /// The loops that the nodes' configs list.
    pub loops: usize,
    pub fabrics: BTreeSet<Fabric>,
    pub suspects: Vec<Suspect>,
    pub latency: Vec<ProbeLatency>,
    pub worst_pairs: Vec<WorstPair>,
    pub unreachable: Vec<Unreachable>,
    /// What is undecided, and why. There is no pass while this lists anything.
    pub gaps: Vec<String>,
    pub notes: Vec<String>,
    /// Only a test under load has these two.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub loaded_paths: Vec<LoadedPath>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<Document>,
}

pub(super) fn serialize_verdict<S: Serializer>(verdict: &Verdict, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(match verdict {
        Verdict::Pass => "healthy",
        Verdict::Undecided => "undecided",
        Verdict::Fail => "suspect",
    })
}

/// A pair as the whole fleet sees it.
#[derive(Clone, Copy)]
pub(super) struct RankedPair<'a> {
    pub(super) pair: FleetPair<'a>,
    /// Whether one of its ends is slower than its peers, which its own daemon cannot know.
    pub(super) is_slower: bool,
}

impl<'a> RankedPair<'a> {
    pub(super) fn all(pairs: Vec<FleetPair<'a>>, suspects: &[Suspect]) -> Vec<Self> {
        let slower = Vec::from_iter(suspects.iter().filter(|suspect| suspect.symptom == Symptom::Slower));
        let ranked = |pair: FleetPair<'a>| {
            let has_slower_end = slower.iter().any(|it| pair.ends().into_iter().any(|end| it.is_slower_at(end)));
            Self { pair, is_slower: has_slower_end && pair.health().verdict().is_some() }
        };
        pairs.into_iter().map(ranked).collect()
    }

    /// Greater is worse.
    pub(super) fn severity(&self) -> impl Ord + use<> {
        let (health, pair) = (self.pair.health(), self.pair.pair);
        let verdict = if self.is_slower { Some(Verdict::Fail) } else { health.verdict() };
        let missed = if health == Health::Ok { 0.0 } else { pair.figures.window.miss_ratio() };
        let share = pair.share_of_deadline().unwrap_or(0.0);
        // A NaN becomes 0.
        (verdict, Reverse(health), (1e6 * missed) as u64, (1e6 * share) as u64)
    }
}

/// The status of a pair in words. A fault that its own daemon has found goes before its being slower than its peers.
pub(super) fn label(health: Health, is_slower: bool) -> String {
    if is_slower && health.verdict() != Some(Verdict::Fail) { "Fail: slower NIC".into() } else { health.label() }
}

fn worst_pairs(mut pairs: Vec<RankedPair>) -> Vec<WorstPair> {
    pairs.retain(|it| it.pair.health().verdict().is_some());
    pairs.sort_by_cached_key(|it| Reverse(it.severity()));
    let worst = |&RankedPair { pair: FleetPair { node, pair }, is_slower }: &RankedPair| WorstPair {
        node: node.node.clone(),
        device: pair.labels.device.clone(),
        port: pair.labels.port.clone(),
        peer: pair.labels.peer.clone(),
        probe: pair.labels.probe.clone(),
        state: pair.status.health,
        slower_than_peers: is_slower,
        median_seconds: pair.figures.rtt_seconds.median,
        p99_seconds: pair.figures.rtt_seconds.p99,
        deadline_seconds: pair.deadline_seconds,
        miss_ratio: pair.figures.window.miss_ratio(),
        rtt: pair.figures.rtt_seconds,
    };
    pairs.iter().take(WORST_PAIRS).map(worst).collect()
}

/// Counts what `items` are, and names the first.
pub(super) fn counted(what: &str, mut items: impl Iterator<Item = impl ToString>, fix: &str) -> Option<String> {
    let first = items.next()?.to_string();
    Some(match items.count() {
        0 => format!("{what}: {first}{fix}"),
        more => format!("{what}: {first} and {more} more{fix}"),
    })
}

/// A line for each state that `is_wanted`, with what the daemon says of the first pair or listed loop in it.
fn by_state(nodes: &[Snapshot], pairs: &[FleetPair], is_wanted: fn(Health) -> bool) -> Vec<String> {
    let mut found = BTreeMap::<Health, (String, &Status, u64)>::new();
    for pair in pairs.iter().filter(|pair| is_wanted(pair.health())) {
        found.entry(pair.health()).or_insert_with(|| (pair.to_string(), &pair.pair.status, 0)).2 += 1;
    }
    for node in nodes {
        for listed in node.listed_loops().filter(|listed| is_wanted(listed.status.health)) {
            let name = || format!("loop {} on {}", listed.name, node.node);
            found.entry(listed.status.health).or_insert_with(|| (name(), &listed.status, 0)).2 += 1;
        }
    }
    let line = |(name, status, count): (String, &Status, u64)| {
        let others = if count > 1 { format!(" (like {} more)", grouped(count - 1)) } else { String::new() };
        match status.concerns.first() {
            Some(concern) => format!("{name}{others} {}. {}", concern.what, concern.advice),
            None => format!("{name}{others}: {}", status.health),
        }
    };
    found.into_values().map(line).collect()
}

/// Says which nodes have nothing that is judged. A paused node prevents a pass only if no other node is judged.
fn unjudged_nodes(nodes: &[Snapshot], pairs: &[FleetPair]) -> Option<String> {
    let judged = pairs.iter().filter(|pair| pair.health().verdict().is_some());
    let mut covered = BTreeSet::from_iter(judged.flat_map(|pair| pair.ends().map(|(node, _)| node)));
    // A node that has no peers can still be judged by its loops.
    let has_only_loops = |node: &&Snapshot| node.members <= 1 && node.listed_loops().next().is_some();
    covered.extend(nodes.iter().filter(has_only_loops).map(|node| node.node.as_str()));
    let (paused, running): (Vec<_>, Vec<_>) = nodes.iter().partition(|node| node.paused_until.is_some());
    if covered.is_empty() && running.is_empty() && !paused.is_empty() {
        return Some("every node is paused; `rdmapulse resume` ends the pause".into());
    }
    let left_out = running.iter().map(|it| it.node.as_str()).filter(|name| !covered.contains(name));
    counted("no pair is being probed", left_out, "; check its [peers], and whether those are paused")
}

fn gaps(survey: &Survey, pairs: &[FleetPair], loaded_paths: &[LoadedPath]) -> Vec<String> {
    let nodes = &survey.nodes;
    let mut gaps = survey.gaps.clone();
    gaps.extend(by_state(nodes, pairs, |health| health.verdict() == Some(Verdict::Undecided)));
    let is_starting = |node: &&Snapshot| node.ports.iter().any(|port| port.state == Readiness::Starting);
    gaps.extend(counted(
        "a port is still starting",
        nodes.iter().filter(is_starting).map(|it| &it.node),
        "; try again in a few seconds",
    ));
    // If hosts have refused to probe, that explains why there are no pairs.
    if !pairs.is_empty() || survey.unreachable.is_empty() {
        gaps.extend(unjudged_nodes(nodes, pairs));
    }
    let shortfalls =
        loaded_paths.iter().filter_map(|path| Some(format!("{} ({})", path.name(), path.load.shortfall()?)));
    gaps.extend(counted("too little load", shortfalls, "; ask for less with --load"));
    gaps
}

fn notes(nodes: &[Snapshot], pairs: &[FleetPair]) -> Vec<String> {
    let mut notes =
        by_state(nodes, pairs, |health| matches!(health, Health::Unproven | Health::Misses | Health::Unsupported));
    notes.extend(counted("paused", nodes.iter().filter(|it| it.paused_until.is_some()).map(|it| &it.node), ""));
    notes
}

impl Report {
    pub fn new(survey: &Survey, now: SystemTime) -> Self {
        let Survey { nodes, unreachable, .. } = survey;
        let pairs = FleetPair::all(nodes);
        let loaded_paths = under_load::paths(&pairs);
        let gaps = gaps(survey, &pairs, &loaded_paths);
        let suspects = suspects(nodes, pairs.clone());

        // Each daemon judges its own ports, pairs and loops. Only the fleet can show that a NIC is slower than its like.
        let mut verdict = nodes.iter().filter_map(Snapshot::worst_verdict).max().unwrap_or(Verdict::Undecided);
        if suspects.iter().any(|suspect| suspect.symptom == Symptom::Slower) {
            verdict = Verdict::Fail;
        }
        if !gaps.is_empty() || !unreachable.is_empty() {
            verdict = verdict.max(Verdict::Undecided);
        }
        let notes = [survey.notes.clone(), notes(nodes, &pairs)].concat();
        let mut samples = Document::new(survey.samples.clone(), now);
        samples.unreachable.clone_from(unreachable);
        Self {
            verdict,
            time: humantime::format_rfc3339_seconds(now).to_string(),
            nodes: nodes.len(),
            pairs: pairs.len(),
            paused: pairs.iter().filter(|pair| pair.health() == Health::Paused).count(),
            loops: nodes.iter().flat_map(Snapshot::listed_loops).count(),
            fabrics: pairs.iter().filter_map(|pair| Some(pair.pair.method.as_ref()?.fabric)).collect(),
            latency: latency::by_probe(&pairs),
            unreachable: unreachable.clone(),
            gaps,
            notes,
            loaded_paths,
            samples: (!samples.pairs.is_empty()).then_some(samples),
            worst_pairs: worst_pairs(RankedPair::all(pairs, &suspects)),
            suspects,
        }
    }

    /// Takes the verdict from the faults of the `checked` nodes alone. Another's fault may hide theirs, so it leaves no
    /// pass either. Nor does lateness that a job on the node may have caused, whether its daemon sees that job or
    /// `has_job` tells of it.
    pub fn judge_only(&mut self, checked: &BTreeSet<String>, survey: &Survey, has_job: bool) {
        let node_of = |it: &Suspect| {
            let name = it.node.as_ref().filter(|name| matches!(it.kind, "nic" | "node") && checked.contains(*name))?;
            survey.nodes.iter().find(|node| node.node == *name)
        };
        let is_busy = |node: &Snapshot| has_job || node.ports.iter().any(|port| port.conditions.is_busy());
        let is_own = |it: &Suspect| node_of(it).is_some_and(|node| it.symptom == Symptom::Down || !is_busy(node));
        self.suspects.sort_by_key(|it| (!is_own(it), node_of(it).is_none()));
        if self.verdict != Verdict::Fail || self.suspects.iter().any(is_own) {
            return;
        }
        self.verdict = Verdict::Undecided;
        let gap = match self.suspects.first() {
            Some(first) if node_of(first).is_some() => {
                format!("{}, but its own job may be the cause; check again when it is idle", first.summary)
            }
            Some(first) => format!(
                "{}, which is not shown to be a fault of a checked node; check again once it is mended",
                first.summary
            ),
            None => "the fault is not shown to be that of a checked node; check again once it is mended".into(),
        };
        self.gaps.insert(0, gap);
    }

    /// What was judged, such as `18 pairs and 1 loop of 6 nodes`.
    pub fn scope(&self) -> String {
        let loops = if self.loops > 0 { format!(" and {}", plural(self.loops as u64, "loop")) } else { String::new() };
        format!("{}{loops} of {}", plural(self.pairs as u64, "pair"), plural(self.nodes as u64, "node"))
    }

    /// The reason for the verdict, as a sentence or two.
    pub fn reason(&self) -> String {
        let reason = match (self.verdict, &self.suspects[..], self.gaps.first()) {
            (Verdict::Pass, ..) => format!("every objective is met on {}", self.scope()),
            (Verdict::Fail, [only], _) => only.summary.clone(),
            (Verdict::Fail, [first, rest @ ..], _) => format!("{}; and {} more", first.summary, rest.len()),
            (_, [_, ..], Some(gap)) => gap.trim_end_matches('.').into(),
            _ if !self.unreachable.is_empty() => {
                let Unreachable { host, cause } = &self.unreachable[0];
                format!("{} gave no result ({host}: {cause})", plural(self.unreachable.len() as u64, "host"))
            }
            (_, _, Some(gap)) => gap.trim_end_matches('.').into(),
            _ => format!("see the pages of the {}", plural(self.nodes as u64, "node")),
        };
        match self.paused {
            0 => format!("{reason}."),
            paused => format!("{reason}. Paused, and not judged: {}.", plural(paused as u64, "pair")),
        }
    }
}
