//! Facts by name, and how two sets of them differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;

/// The prefix of the fields that describe the far end.
pub const PEER: &str = "peer_";

/// The field that a pair gains once pieces of a WRITE have been placed out of order.
pub const PLACEMENT: &str = "out_of_order_placement";

/// The fields of a path's two routes, out and back.
pub const ROUTES: [&str; 2] = ["route", "return_route"];

/// Facts as text, such as an environment. What is unknown is absent.
pub type Fields = BTreeMap<String, String>;

/// A field that differs. A value that is unknown reads `unknown`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, TS)]
pub struct Change {
    pub field: String,
    pub old: String,
    pub new: String,
}

impl Change {
    /// The change as the node at which it was made would tell it, and whether that node is the peer.
    pub fn at_its_own_end(&self) -> (Self, bool) {
        match self.field.strip_prefix(PEER) {
            Some(field) => (Self { field: field.into(), ..self.clone() }, true),
            None => (self.clone(), false),
        }
    }
}

/// Each of the changes of a pair once, with whether it was made at the initiator and whether at the peer.
pub fn by_end(changes: &[Change]) -> BTreeMap<Change, [bool; 2]> {
    let mut ends = BTreeMap::<_, [bool; 2]>::new();
    for (change, is_at_peer) in changes.iter().map(Change::at_its_own_end) {
        ends.entry(change).or_default()[usize::from(is_at_peer)] = true;
    }
    ends
}

/// Each of the changes of a pair once, with its end unless that is the initiator alone.
pub fn with_their_ends(changes: &[Change]) -> Vec<String> {
    let placed = |(change, ends): (Change, [bool; 2])| match ends {
        [true, true] => format!("{change} at both ends"),
        [false, _] => format!("{change} at the peer"),
        _ => change.to_string(),
    };
    by_end(changes).into_iter().map(placed).collect()
}

/// The name of a field as it stands in a sentence, such as `peer's port MTU`.
pub fn in_words(field: &str) -> String {
    let word = |part| match part {
        "peer" => "peer's".into(),
        "pcie" => "PCIe".into(),
        "bytes" => "in bytes".into(),
        "gbps" => "in Gb/s".into(),
        "cuda" | "gid" | "gpu" | "mps" | "mtu" | "nic" | "numa" => part.to_uppercase(),
        _ => String::from(part),
    };
    let field = field.replace("rdma_core", "rdma-core").replace("out_of_order", "out-of-order");
    Vec::from_iter(field.split('_').map(word)).join(" ")
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} to {}", in_words(&self.field), self.old, self.new)
    }
}

/// The field that says that pieces of a WRITE were placed out of order, if any `displaced` messages show that.
pub fn placement(displaced: u64) -> Option<(String, String)> {
    (displaced > 0).then(|| (PLACEMENT.into(), "seen".into()))
}

/// The value that an absent field must have had, if that is known. Release 0.1.0 did not record where the queues were,
/// and always had them in host memory. No release before 0.3.0 recorded MPS.
pub(super) fn implied(name: &str) -> Option<&'static str> {
    match name {
        "queues" | "peer_queues" => Some("host"),
        "mps" | "peer_mps" => Some("false"),
        PLACEMENT => Some("not-seen"),
        _ => None,
    }
}

/// The fields that differ, by name. A route that is known on one side only has not been seen to change.
pub fn changes(old: &Fields, new: &Fields) -> Vec<Change> {
    let value = |fields: &Fields, name: &str| fields.get(name).cloned().or_else(|| implied(name).map(String::from));
    let names: BTreeSet<_> = old.keys().chain(new.keys()).filter(|name| value(old, name) != value(new, name)).collect();
    let text = |fields, name: &str| value(fields, name).unwrap_or_else(|| "unknown".into());
    let is_comparable =
        |name: &&String| !ROUTES.contains(&name.as_str()) || old.contains_key(*name) && new.contains_key(*name);
    names
        .into_iter()
        .filter(is_comparable)
        .map(|name| Change { field: name.clone(), old: text(old, name), new: text(new, name) })
        .collect()
}

/// Each field of a flat structure, with its value as text unless that is null.
pub fn texts_of(flat: &impl Serialize) -> impl Iterator<Item = (String, Option<String>)> {
    let Ok(Value::Object(fields)) = serde_json::to_value(flat) else { return Vec::new().into_iter() };
    let text = |value| match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        Value::Number(number) => number.as_f64().map(|number| number.to_string()),
        other => Some(other.to_string()),
    };
    fields.into_iter().map(|(name, value)| (name, text(value))).collect::<Vec<_>>().into_iter()
}
