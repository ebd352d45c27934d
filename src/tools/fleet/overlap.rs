//! Groups the incidents of a fleet that are one event.

use crate::measure::about::About;
use crate::measure::incident::finding::IncidentKind;
use crate::measure::incident::record::Incident;

/// The clocks of two hosts, and their probes' views of one moment, may differ by this much.
const SLACK_SECONDS: f64 = 0.25;
/// A long incident takes in no other that is this many times as short, unless both are between the same two ports.
const MOST_LENGTH_RATIO: f64 = 10.0;
/// Shorter incidents count as being this long.
const LEAST_SECONDS: f64 = 30.0;

/// An incident with the node that has it.
#[derive(Clone, Copy)]
pub struct FleetIncident<'a> {
    pub node: &'a str,
    pub incident: &'a Incident,
}

impl FleetIncident<'_> {
    fn is_regression(&self) -> bool {
        self.incident.finding.kind == IncidentKind::Regression
    }

    fn has_ends_of(&self, other: &Self) -> bool {
        let are_alike = match (&self.incident.about, &other.incident.about) {
            (About::Port { port, peer, .. }, About::Port { port: its_port, peer: its_peer, .. }) => {
                port == its_port && peer == its_peer
            }
            (own, its) => own == its,
        };
        are_alike && self.node == other.node
    }
}

struct Group<'a> {
    members: Vec<FleetIncident<'a>>,
    end: f64,
    /// The length of its longest member.
    seconds: f64,
}

impl Group<'_> {
    fn takes(&self, new: &FleetIncident) -> bool {
        let [own, its] = [self.seconds, new.incident.finding.seconds()].map(|seconds| seconds.max(LEAST_SECONDS));
        match (self.members[0].is_regression(), new.is_regression()) {
            (true, true) => true,
            (false, false) => {
                own.max(its) <= MOST_LENGTH_RATIO * own.min(its) || self.members.iter().any(|it| it.has_ends_of(new))
            }
            _ => false,
        }
    }
}

/// The groups, and the members of each, are in the order of their starts.
pub fn group(mut all: Vec<FleetIncident<'_>>) -> Vec<Vec<FleetIncident<'_>>> {
    all.sort_by(|a, b| a.incident.finding.start.total_cmp(&b.incident.finding.start));
    let mut groups = Vec::<Group>::new();
    // The indices of the groups that have not ended.
    let mut open = Vec::<usize>::new();
    for new in all {
        let finding = &new.incident.finding;
        open.retain(|&index| finding.start <= groups[index].end + SLACK_SECONDS);
        // The latest is tried first, so that a long group does not take what belongs with a short one.
        match open.iter().rev().find(|&&index| groups[index].takes(&new)) {
            Some(&index) => {
                let group = &mut groups[index];
                group.members.push(new);
                group.end = group.end.max(finding.end);
                group.seconds = group.seconds.max(finding.seconds());
            }
            None => {
                open.push(groups.len());
                groups.push(Group { members: vec![new], end: finding.end, seconds: finding.seconds() });
            }
        }
    }
    groups.into_iter().map(|group| group.members).collect()
}
