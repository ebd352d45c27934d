//! Groups the incidents of a fleet that are one event.

use std::collections::BTreeMap;

use crate::measure::about::About;
use crate::measure::incident::finding::IncidentKind;
use crate::measure::incident::record::Incident;

/// The clocks of two hosts, and their probes' views of one moment, may differ by this much.
const SLACK_SECONDS: f64 = 0.25;
/// Two incidents that overlap are one if they began within this many seconds of each other, if they are between the same two
/// ports, or if they are of like lengths. So an outage of days does not take in every stall of those days.
const TOGETHER_SECONDS: f64 = 30.0;
/// Lengths are alike within this ratio, and shorter incidents count as being [`LEAST_SECONDS`] long.
const MOST_LENGTH_RATIO: f64 = 10.0;
const LEAST_SECONDS: f64 = 3.0;

/// An incident with the node that has it.
#[derive(Clone, Copy)]
pub struct FleetIncident<'a> {
    pub node: &'a str,
    pub incident: &'a Incident,
}

/// A node, and its port and peer or its loop.
type Ends<'a> = (&'a str, &'a str, Option<&'a str>);

impl<'a> FleetIncident<'a> {
    fn is_regression(&self) -> bool {
        self.incident.finding.kind == IncidentKind::Regression
    }

    fn ends(&self) -> Ends<'a> {
        match &self.incident.about {
            About::Port { port, peer, .. } => (self.node, port, peer.as_deref()),
            About::Loop(name) => (self.node, name, None),
            About::Demo => (self.node, "", None),
        }
    }
}

#[derive(Default)]
struct Group<'a> {
    members: Vec<FleetIncident<'a>>,
    end: f64,
    /// Until when each pair, port and loop among them suffered.
    ends: BTreeMap<Ends<'a>, f64>,
    /// The length of its longest member.
    seconds: f64,
}

impl<'a> Group<'a> {
    fn add(&mut self, new: FleetIncident<'a>) {
        let finding = &new.incident.finding;
        let end = self.ends.entry(new.ends()).or_default();
        *end = end.max(finding.end);
        self.end = self.end.max(finding.end);
        self.seconds = self.seconds.max(finding.seconds());
        self.members.push(new);
    }

    fn takes(&self, new: &FleetIncident<'a>) -> bool {
        let [own, its] = [self.seconds, new.incident.finding.seconds()].map(|seconds| seconds.max(LEAST_SECONDS));
        match (self.members[0].is_regression(), new.is_regression()) {
            (true, true) => true,
            (false, false) => {
                new.incident.finding.start - self.members[0].incident.finding.start <= TOGETHER_SECONDS
                    || own.max(its) <= MOST_LENGTH_RATIO * own.min(its)
                    || self.ends.get(&new.ends()).is_some_and(|end| new.incident.finding.start <= end + SLACK_SECONDS)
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
        let index = open.iter().rev().copied().find(|&index| groups[index].takes(&new)).unwrap_or(groups.len());
        if index == groups.len() {
            open.push(index);
            groups.push(Group::default());
        }
        groups[index].add(new);
    }
    groups.into_iter().map(|group| group.members).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::incident::finding::Finding;

    #[test]
    fn a_long_outage_takes_in_what_began_with_it_and_no_later_stall_elsewhere() {
        use IncidentKind::{Outage, Regression, Stall};
        let all = [
            ("a", Outage, 0.0, 9000.0),
            ("b", Stall, 1.0, 1.1),
            ("c", Regression, 2.0, 8000.0),
            ("d", Stall, 500.0, 500.1),
            ("e", Stall, 500.3, 500.4),
            ("b", Stall, 502.0, 502.1),
            ("g", Outage, 600.0, 9000.0),
        ];
        let incidents = all.map(|(node, kind, start, end)| {
            let (about, finding) = (About::Loop("l".into()), Finding { end, ..Finding::new(kind, start) });
            (
                node,
                Incident { id: String::new(), about, finding, cause: Default::default(), evidence: Default::default() },
            )
        });
        let groups = group(incidents.iter().map(|(node, incident)| FleetIncident { node, incident }).collect());
        let names = Vec::from_iter(groups.iter().map(|members| String::from_iter(members.iter().map(|it| it.node))));
        assert_eq!(names, ["abg", "c", "de", "b"]);
    }
}
