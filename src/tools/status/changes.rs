//! What changed at a suspect, and how it differs from the rest of the fleet.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::daemon::node::snapshot::Snapshot;
use crate::daemon::port::environment::Environment;
use crate::daemon::port::snapshot::PortSnapshot;
use crate::export::report::provenance::date;
use crate::measure::fields::{Change, Fields, in_words};
use crate::tools::fleet::culprit::Culprit;
use crate::tools::fleet::pair::FleetPair;

const MAX_LISTED: usize = 4;
/// The fields of a port's environment that should be the same all over a fleet.
const UNIFORM_FIELDS: [&str; 10] = [
    "firmware",
    "nic_model",
    "link_rate_gbps",
    "port_mtu",
    "pcie_link",
    "gpu_pcie_link",
    "distance",
    "driver",
    "rdma_core",
    "kernel",
];

/// The node at whose end of `pair` a field has changed, and the change as that node would tell it.
fn located<'a>(pair: &FleetPair<'a>, change: &Change) -> (&'a str, String) {
    let (change, is_at_peer) = change.at_its_own_end();
    (if is_at_peer { &pair.pair.labels.peer } else { &pair.node.node }, change.to_string())
}

/// The times at which each node has seen one change, oldest first. A difference from a baseline has none.
type Sightings<'a> = BTreeMap<&'a str, Vec<f64>>;

/// One line for each time that a change was made. A change that came twice on some nodes gives two.
fn lines(message: &str, sightings: &Sightings) -> Vec<(usize, Option<f64>, String)> {
    let line = |turn: usize| {
        let places = Vec::from_iter(sightings.iter().filter(|(_, times)| turn < times.len().max(1)));
        let time = places.iter().filter_map(|(_, times)| times.get(turn).copied()).reduce(f64::min);
        let place = if let [(only, _)] = places[..] { only.to_string() } else { format!("{} nodes", places.len()) };
        let when = time.map(|time| format!(" at {}", date(time))).unwrap_or_default();
        (places.len(), time, format!("{message} on {place}{when}"))
    };
    (0..sightings.values().map(Vec::len).fold(1, usize::max)).map(line).collect()
}

/// The changes that the most nodes have seen on `pairs`, in the order of time. For one node, only those of that node and of
/// its paths count.
pub(super) fn seen_on(pairs: &[FleetPair], node: Option<&str>) -> Vec<String> {
    // By what has changed and where, and then by who saw it. Several ports and peers may see one change.
    let mut seen = BTreeMap::<(String, &str), BTreeMap<(&str, &str), BTreeSet<u64>>>::new();
    for it in pairs {
        let about = it.pair.about();
        for change in it.pair.baseline.iter().flat_map(|baseline| &baseline.suspects) {
            let (place, message) = located(it, change);
            seen.entry((message, place)).or_default();
        }
        for event in it.node.events.iter().filter(|event| event.is_change_of(&about)) {
            let own = (&*it.node.node, event.message.clone());
            let (place, message) = event.change.as_ref().map_or(own, |change| located(it, change));
            let times = seen.entry((message, place)).or_default().entry((&it.node.node, &event.subject)).or_default();
            times.insert((event.time * 1e3) as u64);
        }
    }
    let mut by_message = BTreeMap::<String, Sightings>::new();
    for ((message, place), by_witness) in
        seen.into_iter().filter(|((_, place), _)| node.is_none_or(|node| node == *place))
    {
        // The witness who saw it most often, and then soonest, stands for all.
        let best = by_witness.into_values().min_by_key(|times| (Reverse(times.len()), times.first().copied()));
        let times = best.into_iter().flatten().map(|ms| ms as f64 / 1e3).collect();
        by_message.entry(message).or_default().insert(place, times);
    }
    let mut all = Vec::from_iter(by_message.iter().flat_map(|(message, sightings)| lines(message, sightings)));
    let by_time = |a: &Option<f64>, b: &Option<f64>| a.unwrap_or(0.0).total_cmp(&b.unwrap_or(0.0));
    // A difference from a baseline that has no time is still in force, so it is not the first to be left out.
    all.sort_by(|a, b| b.0.cmp(&a.0).then(a.1.is_some().cmp(&b.1.is_some())).then(by_time(&b.1, &a.1)));
    all.truncate(MAX_LISTED);
    all.sort_by(|a, b| by_time(&a.1, &b.1));
    all.into_iter().map(|(_, _, line)| line).collect()
}

fn uniform_fields(port: &PortSnapshot) -> Fields {
    let mut fields = port.environment.as_ref().map(Environment::fields).unwrap_or_default();
    fields.retain(|name, _| UNIFORM_FIELDS.contains(&name.as_str()));
    fields
}

/// The commonest value of each field on each device, where over half of the ports have it.
pub(super) struct UsualEnvironment<'a>(BTreeMap<(&'a str, String), String>);

impl<'a> UsualEnvironment<'a> {
    pub(super) fn of(nodes: &'a [Snapshot]) -> Self {
        let mut counts = BTreeMap::<_, BTreeMap<String, usize>>::new();
        for port in nodes.iter().flat_map(|node| &node.ports) {
            for (field, value) in uniform_fields(port) {
                *counts.entry((port.name.device.as_str(), field)).or_default().entry(value).or_default() += 1;
            }
        }
        let mut usual = BTreeMap::new();
        for (key, values) in counts {
            let all: usize = values.values().sum();
            if let Some((value, _)) = values.into_iter().find(|(_, count)| 2 * count > all) {
                usual.insert(key, value);
            }
        }
        Self(usual)
    }

    /// How a NIC or node differs from that.
    pub(super) fn differences(&self, nodes: &[Snapshot], culprit: Culprit) -> Vec<String> {
        let node = nodes.iter().find(|it| Some(&*it.node) == culprit.node());
        let is_meant = |port: &&PortSnapshot| culprit.rail().is_none_or(|(device, _)| device == port.name.device);
        let mut found = BTreeMap::new();
        for port in node.iter().flat_map(|it| &it.ports).filter(is_meant) {
            for (field, own) in uniform_fields(port) {
                if let Some(usual) = self.0.get(&(&port.name.device, field.clone())).filter(|usual| **usual != own) {
                    found.insert(field.clone(), format!("{} is {own}, and {usual} on most nodes", in_words(&field)));
                }
            }
        }
        found.into_values().collect()
    }
}
