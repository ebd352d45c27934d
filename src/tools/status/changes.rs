//! What changed at a suspect, and how it differs from the rest of the fleet.

use std::collections::BTreeMap;

use crate::daemon::node::snapshot::Snapshot;
use crate::daemon::port::environment::Environment;
use crate::daemon::port::snapshot::PortSnapshot;
use crate::export::report::provenance::date;
use crate::measure::fields::{Change, Fields, PEER};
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
    match change.field.strip_prefix(PEER) {
        Some(field) => (&pair.pair.labels.peer, Change { field: field.into(), ..change.clone() }.to_string()),
        None => (&pair.node.node, change.to_string()),
    }
}

/// The changes that the most nodes have seen on `pairs`. For one node, only those of that node and of its paths count.
pub(super) fn seen_on(pairs: &[FleetPair], node: Option<&str>) -> Vec<String> {
    let mut seen = BTreeMap::<String, BTreeMap<&str, Option<f64>>>::new();
    for it in pairs {
        let about = it.pair.about();
        let mut found = Vec::new();
        for change in it.pair.baseline.iter().flat_map(|baseline| &baseline.suspects) {
            found.push((located(it, change), None));
        }
        for event in it.node.events.iter().filter(|event| event.is_change_of(&about)) {
            let told =
                event.change.as_ref().map_or((&*it.node.node, event.message.clone()), |change| located(it, change));
            found.push((told, Some(event.time)));
        }
        for ((place, message), time) in found {
            if node.is_none_or(|node| node == place) {
                let latest = seen.entry(message).or_default().entry(place).or_default();
                *latest = latest.or(time);
            }
        }
    }
    let mut seen = Vec::from_iter(seen);
    seen.sort_by_key(|(_, places)| std::cmp::Reverse(places.len()));
    let describe = |(message, places): (String, BTreeMap<&str, Option<f64>>)| {
        let place =
            if places.len() == 1 { places.keys().copied().collect() } else { format!("{} nodes", places.len()) };
        let time = places.into_values().flatten().reduce(f64::min).map(|time| format!(" at {}", date(time)));
        format!("{message} on {place}{}", time.unwrap_or_default())
    };
    seen.into_iter().take(MAX_LISTED).map(describe).collect()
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
                    found.insert(field.clone(), format!("{field} is {own}, and {usual} on most nodes"));
                }
            }
        }
        found.into_values().collect()
    }
}
