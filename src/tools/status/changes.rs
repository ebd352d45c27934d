//! What changed at a suspect, and how it differs from the rest of the fleet.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::measure::fleet::culprit::Culprit;
use crate::measure::fleet::view::{EventView, FleetPair, NodeView, PortView};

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

/// Whether an event of a pair's node concerns the pair or its port.
fn concerns(event: &EventView, it: &FleetPair) -> bool {
    let Some(rest) = event.subject.strip_prefix(&format!("{}:{}", it.pair.device, it.pair.port)) else { return false };
    let after_peer = rest.strip_prefix(" > ").and_then(|rest| rest.strip_prefix(&it.pair.peer));
    rest.is_empty() || after_peer.is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
}

/// The changes that the most nodes have seen on `pairs`. For one node, only those of that node and of its paths count.
pub(super) fn seen_on(pairs: &[FleetPair], node: Option<&str>) -> Vec<String> {
    let mut seen = BTreeMap::<String, BTreeMap<&str, Option<f64>>>::new();
    for it in pairs {
        let events = it.node.events.iter().filter(|event| event.kind == "change" && concerns(event, it));
        let events = events.map(|event| (event.message.clone(), Some(event.time)));
        let since_baseline =
            it.pair.baseline.iter().flat_map(|it| &it.suspects).map(|change| (change.to_string(), None));
        for (message, time) in since_baseline.chain(events) {
            let (place, message) = match message.strip_prefix("peer_") {
                Some(message) => (&it.pair.peer, message.into()),
                None => (&it.node.node, message),
            };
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

/// A time in seconds since the Unix epoch, in RFC 3339. A node may have sent any number.
pub(super) fn date(time: f64) -> String {
    let seconds = std::time::Duration::from_secs((time as u64).min(1 << 36));
    humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + seconds).to_string()
}

/// The commonest value of each field on each rail, where over half of the ports have it.
pub(super) struct UsualEnvironment<'a>(BTreeMap<(&'a str, &'static str), &'a Value>);

fn fields(port: &PortView) -> impl Iterator<Item = (&'static str, &Value)> {
    UNIFORM_FIELDS
        .into_iter()
        .filter_map(|field| Some((field, port.environment.as_ref()?.get(field).filter(|it| !it.is_null())?)))
}

impl<'a> UsualEnvironment<'a> {
    pub(super) fn of(nodes: &'a [NodeView]) -> Self {
        let mut values = BTreeMap::<_, std::collections::HashMap<&Value, usize>>::new();
        for port in nodes.iter().flat_map(|node| &node.ports) {
            fields(port).for_each(|(field, value)| {
                *values.entry((&*port.device, field)).or_default().entry(value).or_default() += 1
            });
        }
        let majority = |(key, counts): (_, std::collections::HashMap<&'a Value, usize>)| {
            let all: usize = counts.values().sum();
            Some((key, counts.into_iter().find(|(_, count)| 2 * count > all)?.0))
        };
        Self(values.into_iter().filter_map(majority).collect())
    }

    /// How a NIC or node differs from that.
    pub(super) fn differences(&self, nodes: &[NodeView], culprit: Culprit) -> Vec<String> {
        let node = nodes.iter().find(|it| Some(&*it.node) == culprit.node());
        let ports =
            node.iter().flat_map(|it| &it.ports).filter(|port| culprit.rail().is_none_or(|rail| rail.0 == port.device));
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let mut found = BTreeMap::new();
        for (port, (field, own)) in ports.flat_map(|port| fields(port).map(move |it| (port, it))) {
            if let Some(usual) = self.0.get(&(&*port.device, field)).filter(|usual| **usual != own) {
                found.insert(field, format!("{field} is {}, and {} on most nodes", text(own), text(usual)));
            }
        }
        found.into_values().collect()
    }
}
