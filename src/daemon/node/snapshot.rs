//! A node at one moment. The metrics, the JSON and the status page are all made from this.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::config::Detail;
use crate::daemon::health::state::Tone;
use crate::daemon::loops::snapshot::{LoopSnapshot, RefusedLoop};
use crate::daemon::members::sources::PeerSource;
use crate::daemon::pair::labels::Labels;
use crate::daemon::pair::rollup::Rollup;
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::daemon::pair::spells::Spell;
use crate::daemon::port::snapshot::PortSnapshot;
use crate::measure::incident::record::Incident;
use crate::measure::journal::event::Event;
use crate::measure::recorder::Curves;
use crate::measure::stats::slowest::SlowPing;
use crate::measure::verdict::Verdict;

#[derive(Clone, Debug, Serialize, Deserialize, TS, Default)]
pub struct Snapshot {
    pub node: String,
    pub zone: String,
    /// What the list of peers calls this node.
    pub member: String,
    pub control_port: u16,
    /// It differs for each process.
    pub instance: String,
    pub version: String,
    /// In seconds since the Unix epoch.
    pub time: f64,
    pub window_seconds: f64,
    pub verdict: Summary,
    /// Where to look first, if there is any pair or loop.
    pub leads: Option<Leads>,
    /// In RFC 3339.
    pub paused_until: Option<String>,
    pub paused_gpus: usize,
    pub config_last_reload_successful: bool,
    pub state_last_write_successful: bool,
    pub stuck_workers: u32,
    pub members: usize,
    pub peer_sources: Vec<PeerSource>,
    pub connections_answered: u64,
    pub connections_refused: BTreeMap<String, u64>,
    pub cpu_seconds: f64,
    pub polling_seconds: f64,
    pub resident_bytes: Option<u64>,
    pub gpu_budget: f64,
    pub gpus: Vec<GpuSnapshot>,
    pub ports: Vec<PortSnapshot>,
    pub pairs: Vec<PairSnapshot>,
    pub loops: Vec<LoopSnapshot>,
    pub refused_loops: Vec<RefusedLoop>,
    pub slowest: Vec<SlowPairPing>,
    pub events: Vec<Event>,
    /// The latest few, newest first.
    #[serde(default)]
    pub incidents: Vec<DescribedIncident>,
    #[serde(skip)]
    pub detail: Detail,
    #[serde(skip)]
    pub rollups: Vec<Rollup>,
}

/// An incident, with the words that the status page shows for it.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct DescribedIncident {
    #[serde(flatten)]
    pub incident: Incident,
    #[serde(skip_deserializing)]
    pub words: IncidentWords,
}

#[derive(Clone, Debug, Default, Serialize, TS)]
pub struct IncidentWords {
    pub kind: String,
    pub subject: String,
    /// Its length, its misses and its likely cause.
    pub summary: String,
    pub evidence: String,
}

impl From<Incident> for DescribedIncident {
    fn from(incident: Incident) -> Self {
        let words = IncidentWords {
            kind: incident.finding.kind.noun().into(),
            subject: incident.about.to_string(),
            summary: format!("{} {}", incident.finding.summary(), incident.cause_sentence()),
            evidence: incident.evidence_sentences().join(" "),
        };
        Self { incident, words }
    }
}

/// One of the node's slowest pings, with the pair that it belongs to.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct SlowPairPing {
    /// The id of the pair.
    pub pair: String,
    #[serde(flatten)]
    pub labels: Labels,
    #[serde(flatten)]
    pub ping: SlowPing,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct GpuSnapshot {
    pub gpu: u32,
    pub busy_seconds: f64,
    pub launches: u64,
}

/// How the node is doing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, TS)]
pub struct Summary {
    #[serde(default)]
    pub result: Verdict,
    pub tone: Tone,
    /// The reason for the result, in a few words.
    pub title: String,
    /// The evidence, in a sentence or two.
    pub text: String,
    /// What to do next. Any result but a pass has this.
    pub advice: Option<String>,
}

/// What the status page shows under the verdict.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Leads {
    /// The id of the pair or the loop that is in the worst trouble, or else of the one that is nearest its deadline.
    pub worst: String,
    /// What those in the same trouble have in common, if they are several.
    pub place: Option<String>,
    /// How many are in trouble.
    pub in_trouble: usize,
    pub change: Option<LatestChange>,
}

/// What differs from a baseline, or else the last change that the journal has.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct LatestChange {
    pub what: String,
    /// Whose baseline it differs from, or where it was seen.
    pub place: String,
    /// When it was seen, in seconds since the Unix epoch. A difference from a baseline has no time.
    pub time: Option<f64>,
    /// How many other changes came with it.
    pub others: usize,
}

/// What `/api/v1/pair` gives of one pair or loop.
#[derive(Clone, Debug, Serialize, TS)]
pub struct Details {
    #[serde(flatten)]
    pub curves: Curves,
    /// The changes that bear on it, newest first.
    pub changes: Vec<Event>,
    /// The conditions that a pair has been under, oldest first.
    pub spells: Vec<Spell>,
}

impl Snapshot {
    /// The worst verdict of its ports, its pairs and its listed loops. It is `None` if none of them has one.
    pub fn worst_verdict(&self) -> Option<Verdict> {
        let ports = self.ports.iter().filter_map(|port| port.state.verdict());
        let pairs = self.pairs.iter().filter_map(|pair| pair.status.health.verdict());
        let loops = self.listed_loops().filter_map(|listed| listed.status.health.verdict());
        ports.chain(pairs).chain(loops).max()
    }

    /// Newest first.
    pub fn latest_incidents(&self) -> impl Iterator<Item = &Incident> {
        self.incidents.iter().map(|described| &described.incident)
    }

    pub fn listed_loops(&self) -> impl Iterator<Item = &LoopSnapshot> {
        self.loops.iter().filter(|control_loop| control_loop.configured)
    }
}
