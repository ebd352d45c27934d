//! All that was found of a fleet. Every output is made from this, and `--json` holds this.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde::Serialize;

use super::suspect::{Suspect, suspects};
use crate::measure::fleet::view::{FleetPair, Health, NodeView, StateView};
use crate::measure::method::Fabric;
use crate::measure::regression::document::Unreachable;

const WORST_PAIRS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Healthy,
    Suspect,
    Undecided,
}

/// What the hosts have answered.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub nodes: Vec<NodeView>,
    pub unreachable: Vec<Unreachable>,
    /// What was to be probed and was not.
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct WorstPair {
    pub node: String,
    pub device: String,
    pub port: String,
    pub peer: String,
    pub probe: String,
    pub state: &'static str,
    pub median_seconds: Option<f64>,
    pub p99_seconds: Option<f64>,
    pub deadline_seconds: f64,
    pub miss_ratio: f64,
}

/// `docs/fleet.md` describes each field.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub verdict: Verdict,
    pub time: String,
    pub nodes: usize,
    pub pairs: usize,
    pub fabrics: BTreeSet<String>,
    pub suspects: Vec<Suspect>,
    pub worst_pairs: Vec<WorstPair>,
    pub unreachable: Vec<Unreachable>,
    /// Why there is too little data. There is no pass while this lists anything.
    pub gaps: Vec<String>,
    pub notes: Vec<String>,
}

/// A word for how a pair is doing.
pub(super) fn state_of(it: &FleetPair) -> &'static str {
    match (it.pair.state, it.pair.health()) {
        (StateView::Down, _) => "down",
        (StateView::Idle, _) => "not probed",
        (_, None) => "no data",
        (_, Some(Health::Failing)) => "failing",
        _ if it.pair.miss_ratio() > it.pair.budget() => "below objective",
        _ if it.pair.has_regressed() => "regressed",
        _ => "ok",
    }
}

/// Greater is worse.
pub(super) fn severity(it: &FleetPair) -> (bool, Option<Health>, u64, u64) {
    let missed = if it.pair.miss_ratio() > it.pair.budget() { it.pair.miss_ratio() } else { 0.0 };
    let share = it.pair.share_of_deadline().unwrap_or(0.0);
    (it.pair.state == StateView::Down, it.pair.health(), (1e6 * missed) as u64, (1e6 * share) as u64)
}

fn worst_pairs(mut pairs: Vec<FleetPair>) -> Vec<WorstPair> {
    pairs.retain(|it| it.pair.health().is_some());
    pairs.sort_by_cached_key(|it| std::cmp::Reverse(severity(it)));
    let worst = |it: &FleetPair| WorstPair {
        node: it.node.node.clone(),
        device: it.pair.device.clone(),
        port: it.pair.port.clone(),
        peer: it.pair.peer.clone(),
        probe: it.pair.probe.clone(),
        state: state_of(it),
        median_seconds: it.pair.rtt_seconds.median,
        p99_seconds: it.pair.rtt_seconds.p99,
        deadline_seconds: it.pair.deadline_seconds,
        miss_ratio: it.pair.miss_ratio(),
    };
    pairs.iter().take(WORST_PAIRS).map(worst).collect()
}

/// Counts what `items` are, and names the first.
fn counted(what: &str, mut items: impl Iterator<Item = impl ToString>, fix: &str) -> Option<String> {
    let first = items.next()?.to_string();
    Some(match items.count() {
        0 => format!("{what}: {first}{fix}"),
        more => format!("{what}: {first} and {more} more{fix}"),
    })
}

fn gaps(nodes: &[NodeView], pairs: &[FleetPair]) -> Vec<String> {
    let judged = pairs.iter().filter(|it| it.pair.health().is_some());
    let covered: BTreeSet<_> = judged.flat_map(|it| it.ends().map(|end| end.0)).collect();
    let is_open = |it: &&FleetPair| it.pair.state != StateView::Idle && it.pair.health().is_none();
    let is_left_out =
        |it: &&NodeView| !covered.contains(&*it.node) && (it.paused_until.is_none() || covered.is_empty());
    let gaps = [
        counted("no ping has been judged yet", pairs.iter().filter(is_open), "; try again in a few seconds"),
        counted(
            "no pair is being probed",
            nodes.iter().filter(is_left_out).map(|it| &it.node),
            "; check [peers] and its pauses",
        ),
    ];
    gaps.into_iter().flatten().collect()
}

fn notes(nodes: &[NodeView], pairs: &[FleetPair]) -> Vec<String> {
    let is_thin = |it: &&FleetPair| it.pair.health().is_some() && it.pair.window.unjudged as f64 > it.pair.judged();
    let is_up = |it: &&FleetPair| it.pair.state == StateView::Up;
    let notes = [
        counted("paused", nodes.iter().filter(|it| it.paused_until.is_some()).map(|it| &it.node), ""),
        counted(
            "under half of the pings were judged",
            pairs.iter().filter(is_up).filter(is_thin),
            "; its node's page says why",
        ),
    ];
    notes.into_iter().flatten().collect()
}

impl Report {
    pub fn new(Survey { nodes, unreachable, gaps: unprobed }: &Survey, now: SystemTime) -> Self {
        let (pairs, suspects) = (FleetPair::all(nodes), suspects(nodes));
        let gaps = [unprobed.clone(), gaps(nodes, &pairs)].concat();
        let verdict = match () {
            () if !suspects.is_empty() => Verdict::Suspect,
            () if !gaps.is_empty() || !unreachable.is_empty() => Verdict::Undecided,
            () => Verdict::Healthy,
        };
        let fabrics: BTreeSet<_> = pairs.iter().map(|it| &it.pair.fabric).filter(|it| !it.is_empty()).collect();
        Self {
            verdict,
            time: humantime::format_rfc3339_seconds(now).to_string(),
            nodes: nodes.len(),
            pairs: pairs.len(),
            fabrics: fabrics.into_iter().cloned().collect(),
            suspects,
            unreachable: unreachable.clone(),
            gaps,
            notes: notes(nodes, &pairs),
            worst_pairs: worst_pairs(pairs),
        }
    }

    /// Takes the verdict from the faults of `nodes` alone. Another's fault may hide theirs, so it leaves no pass either.
    pub fn judge_only(&mut self, nodes: &BTreeSet<String>) {
        let is_own = |it: &Suspect| {
            matches!(it.kind, "nic" | "node") && it.node.as_ref().is_some_and(|node| nodes.contains(node))
        };
        self.suspects.sort_by_key(|it| !is_own(it));
        if self.verdict == Verdict::Suspect && !self.suspects.iter().any(is_own) {
            self.verdict = Verdict::Undecided;
            self.gaps.push("the fault is not shown to be that of a checked node; check again once it is mended".into());
        }
    }

    /// The exit status.
    pub fn status(&self) -> u8 {
        match self.verdict {
            Verdict::Healthy => 0,
            Verdict::Suspect => 1,
            Verdict::Undecided => 3,
        }
    }

    /// The verdict as a sentence.
    pub fn headline(&self) -> String {
        let count = |number: usize, what: &str| format!("{number} {what}{}", if number == 1 { "" } else { "s" });
        let scope = format!("{} of {}", count(self.pairs, "pair"), count(self.nodes, "node"));
        match (self.verdict, self.suspects.first()) {
            (Verdict::Suspect, Some(first)) if self.suspects.len() == 1 => format!("SUSPECT: {}.", first.summary),
            (Verdict::Suspect, Some(first)) => {
                format!("SUSPECT: {}; and {} more.", first.summary, self.suspects.len() - 1)
            }
            (Verdict::Healthy, _) => format!("HEALTHY: there is no suspect among {scope}."),
            _ if !self.unreachable.is_empty() => {
                format!("UNDECIDED: {} could not be reached.", count(self.unreachable.len(), "host"))
            }
            _ => format!("UNDECIDED: there is too little data on {scope}."),
        }
    }

    /// What must be said beside its figures.
    pub fn notices(&self) -> impl Iterator<Item = &'static str> {
        [Fabric::Emulated, Fabric::SoftRoce]
            .into_iter()
            .filter(|it| self.fabrics.contains(&it.to_string()))
            .filter_map(Fabric::notice)
    }
}
