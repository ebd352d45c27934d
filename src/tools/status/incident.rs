//! An incident as it is reported for a fleet: what all its nodes saw of it, its likely cause and its suspects.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::advice::{self, Symptom};
use super::suspect::Suspect;
use crate::base::text::{capitalised, plural};
use crate::daemon::pair::labels::Labels;
use crate::export::http::incidents::cycles_route;
use crate::export::report::document::{Block, Cell, Section};
use crate::export::report::provenance::{date, precise_date};
use crate::measure::about::About;
use crate::measure::incident::cause::Cause;
use crate::measure::incident::finding::{Finding, IncidentKind, WorstRoundTrip};
use crate::tools::fleet::blame::{Census, Unwell};
use crate::tools::fleet::culprit::Culprit;
use crate::tools::fleet::overlap::{FleetIncident, group};
use crate::tools::fleet::pair::{End, PortPair, Rail};

/// A report for people names this many suspects of an incident, and this many files of cycles.
const MAX_NAMED: usize = 3;

/// What one node saw of an incident, on one pair, port or loop.
#[derive(Clone, Debug, Serialize)]
pub struct Sighting {
    pub node: String,
    pub subject: String,
    pub id: String,
    pub kind: IncidentKind,
    pub start: f64,
    pub seconds: f64,
    pub cause: Cause,
    /// The URL of the cycles around it, if it is of a loop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycles: Option<String>,
}

/// `docs/reference/json.md` describes each field.
#[derive(Clone, Debug, Serialize)]
pub struct ReportedIncident {
    #[serde(flatten)]
    pub finding: Finding,
    pub seconds: f64,
    pub cause: Cause,
    #[serde(skip)]
    cause_sentence: String,
    /// The first line says whose it is.
    pub evidence: Vec<String>,
    pub suspects: Vec<Suspect>,
    pub sightings: Vec<Sighting>,
}

/// The pairs of ports of a fleet, by the initiator's end and the name of the peer.
struct Topology<'a> {
    pairs: HashMap<(End<'a>, &'a str), PortPair<'a>>,
    census: Census<'a>,
}

fn rail_of(port: &str) -> Rail<'_> {
    port.rsplit_once(':').unwrap_or((port, ""))
}

fn key_of<'a>(FleetIncident { node, incident }: &FleetIncident<'a>) -> Option<(End<'a>, &'a str)> {
    match &incident.about {
        About::Port { port, peer: Some(peer), .. } => Some(((node, rail_of(port)), peer)),
        _ => None,
    }
}

impl<'a> Topology<'a> {
    /// A pair that is no longer probed is taken to have been on one rail, and in no zone.
    fn of(probed: impl Iterator<Item = (&'a str, &'a Labels)>, incidents: &[FleetIncident<'a>]) -> Self {
        let probed = probed.map(|(node, labels)| PortPair::of(node, labels));
        let mut pairs: HashMap<_, _> = probed.map(|ports| ((ports.ends[0], ports.ends[1].0), ports)).collect();
        for key @ (near, peer) in incidents.iter().filter_map(key_of) {
            pairs.entry(key).or_insert(PortPair { ends: [near, (peer, near.1)], zones: [""; 2] });
        }
        Self { census: Census::of(pairs.values().copied()), pairs }
    }

    /// The suspects among its pairs, and then its ports and its loops.
    fn suspects(&self, members: &[FleetIncident<'a>], symptom: Symptom) -> Vec<Suspect> {
        let failed_port = |it: &FleetIncident<'a>| match &it.incident.about {
            About::Port { port, peer: None, .. } => Some((it.node, rail_of(port))),
            _ => None,
        };
        let failed_ports: BTreeSet<_> = members.iter().filter_map(failed_port).collect();
        let mut unwell = BTreeMap::new();
        for (it, ports) in members.iter().filter_map(|it| Some((it, self.pairs[&key_of(it)?]))) {
            if ports.ends.iter().all(|end| !failed_ports.contains(end)) {
                let pair = unwell.entry(ports).or_insert(Unwell { ports, is_failing: true, has_vanished: false });
                pair.has_vanished |= it.incident.cause == Cause::PeerDaemon;
            }
        }
        let unwell = Vec::from_iter(unwell.into_values());
        let mut all =
            Vec::from_iter(failed_ports.into_iter().map(|end| Suspect::at(Culprit::Nic(end), Symptom::Down, &[])));
        for (culprit, failing) in self.census.blame(&unwell) {
            let is_silent = failing.iter().all(|&index| unwell[index].has_vanished);
            let is_slow_host = |node| members.iter().any(|it| it.node == node && it.incident.cause == Cause::Host);
            let next = match culprit.node() {
                Some(node) if is_silent => advice::for_a_daemon_that_was_away(node),
                Some(node) if is_slow_host(node) => advice::for_a_slow_host(node),
                _ => advice::next_step(culprit, symptom, is_silent),
            };
            let evidence =
                vec![format!("pairs that had it: {} of its {}", failing.len(), self.census.pairs_of(culprit))];
            all.push(Suspect { evidence, next, ..Suspect::at(culprit, symptom, &[]) });
        }
        let mut loops = BTreeMap::new();
        for FleetIncident { node, incident } in members {
            if let About::Loop(name) = &incident.about {
                let gravest = loops.entry((*node, name)).or_insert(incident.finding.kind);
                *gravest = incident.finding.kind.max(*gravest);
            }
        }
        all.extend(loops.into_iter().map(|((node, name), kind)| Suspect::at_loop(node, name, symptom_of(kind))));
        all
    }
}

fn symptom_of(kind: IncidentKind) -> Symptom {
    match kind {
        IncidentKind::Outage => Symptom::Down,
        IncidentKind::Regression => Symptom::Regressed,
        _ => Symptom::Late,
    }
}

/// The member whose cause and evidence stand for all. A link that went down explains the others. Otherwise it has the cause
/// that the most pairs and ports agree on, since a loop suffers from their faults and they do not from the loop's.
fn most_telling<'a, 'b>(members: &'b [FleetIncident<'a>]) -> &'b FleetIncident<'a> {
    let mut counts = BTreeMap::<Cause, usize>::new();
    members.iter().for_each(|it| *counts.entry(it.incident.cause).or_default() += 1);
    let rank = |FleetIncident { incident, .. }: &&FleetIncident| {
        let (cause, finding) = (incident.cause, &incident.finding);
        let is_told = cause != Cause::Unknown;
        Reverse((
            cause == Cause::LinkFlap,
            is_told,
            !incident.is_of_loop(),
            counts[&cause],
            finding.kind,
            finding.missed,
        ))
    };
    members.iter().min_by_key(rank).expect("a group has a member")
}

impl ReportedIncident {
    fn new<'a>(members: &[FleetIncident<'a>], topology: &Topology<'a>, urls: &BTreeMap<String, String>) -> Self {
        let FleetIncident { node, incident: main } = most_telling(members);
        let mut finding = Finding { missed: 0, ..main.finding.clone() };
        for own in members.iter().map(|it| &it.incident.finding) {
            finding.kind = finding.kind.max(own.kind);
            finding.start = finding.start.min(own.start);
            finding.end = finding.end.max(own.end);
            finding.ending = finding.ending.max(own.ending);
            finding.missed += own.missed;
            finding.worst = WorstRoundTrip::of_both(finding.worst, own.worst);
        }
        let sighting = |FleetIncident { node, incident }: &FleetIncident| Sighting {
            node: node.to_string(),
            subject: incident.about.to_string(),
            id: incident.id.clone(),
            kind: incident.finding.kind,
            start: incident.finding.start,
            seconds: incident.finding.seconds(),
            cause: incident.cause,
            cycles: urls
                .get(*node)
                .filter(|_| incident.is_of_loop())
                .map(|url| url.clone() + &cycles_route(&incident.id)),
        };
        let mut suspects = topology.suspects(members, symptom_of(finding.kind));
        suspects.iter_mut().for_each(|suspect| suspect.since = Some(date(finding.start)));
        // A day of a large fleet has tens of thousands of incidents, most of them with one suspect.
        suspects.shrink_to_fit();
        Self {
            seconds: finding.seconds(),
            cause: main.cause,
            cause_sentence: main.cause_sentence(),
            evidence: [vec![format!("This is from {node}, on {}.", main.about)], main.evidence_sentences()].concat(),
            suspects,
            sightings: members.iter().map(sighting).collect(),
            finding,
        }
    }

    /// Joins the incidents that overlap. The result is in the order of their starts. `probed` are the pairs of each node.
    pub fn all<'a>(
        incidents: Vec<FleetIncident<'a>>,
        probed: impl Iterator<Item = (&'a str, &'a Labels)>,
        urls: &BTreeMap<String, String>,
    ) -> Vec<Self> {
        if incidents.is_empty() {
            return Vec::new();
        }
        let topology = Topology::of(probed, &incidents);
        group(incidents).iter().map(|members| Self::new(members, &topology, urls)).collect()
    }

    pub(super) fn node_count(&self) -> usize {
        BTreeSet::from_iter(self.sightings.iter().map(|it| &it.node)).len()
    }

    /// Its kind, when it began and who saw it, such as `stall at 2026-03-01T03:12:40.123Z, seen by 4 nodes`.
    pub(super) fn title(&self) -> String {
        let seen_by = match self.node_count() {
            1 => self.sightings[0].node.clone(),
            count => plural(count as u64, "node"),
        };
        format!("{} at {}, seen by {seen_by}", self.finding.kind.noun(), precise_date(self.finding.start))
    }

    /// When it began, and what it was.
    pub(super) fn row(&self) -> [Cell; 2] {
        let suspect =
            self.suspects.first().map(|it| format!("The first suspect is {}. ", it.summary)).unwrap_or_default();
        let when = Cell { detail: Some(self.finding.kind.noun().into()), ..date(self.finding.start).into() };
        [when, format!("{suspect}{} {}", self.finding.summary(), self.cause_sentence).into()]
    }

    pub(super) fn section(&self) -> Block {
        let mut facts = vec![("what", self.finding.summary()), ("cause", self.cause_sentence.clone())];
        facts.push(("evidence", self.evidence.join(" ")));
        for Suspect { summary, evidence, .. } in self.suspects.iter().take(MAX_NAMED) {
            facts.push(("suspect", [std::slice::from_ref(summary), evidence].concat().join("; ")));
        }
        if let more @ 1.. = self.suspects.len().saturating_sub(MAX_NAMED) {
            facts.push(("suspect", format!("and {more} more")));
        }
        facts.extend(self.suspects.first().map(|suspect| ("next", suspect.next.clone())));
        facts.extend(self.sightings.iter().filter_map(|it| Some(("cycles", it.cycles.clone()?))).take(MAX_NAMED));
        let blocks = vec![Block::Facts(facts)];
        Block::Section(Section { title: capitalised(&self.title()), class: "incident", blocks, ..Section::default() })
    }
}
