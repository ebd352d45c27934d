//! Asks every host of a fleet for its snapshot.

use std::collections::BTreeMap;

use super::client::{Answer, Fleet, excerpt};
use super::roll_call::RollCall;
use crate::daemon::node::snapshot::Snapshot;
use crate::measure::regression::document::{Series, Unreachable};

/// What the hosts have answered.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub nodes: Vec<Snapshot>,
    /// The base URL under which each node was asked, by its name.
    pub urls: BTreeMap<String, String>,
    pub unreachable: Vec<Unreachable>,
    /// What was to be probed and was not.
    pub gaps: Vec<String>,
    /// What else a reader should know of what was probed.
    pub notes: Vec<String>,
    /// The samples of a test under load.
    pub samples: Vec<Series>,
}

/// Reads what `/api/v1/snapshot` has answered.
pub fn read_snapshot(text: &str) -> Answer<Snapshot> {
    serde_json::from_str(text).map_err(|error| {
        format!("its answer is no snapshot of rdmapulse 0.3 or later: {}", excerpt(&error.to_string()))
    })
}

impl Survey {
    pub fn of(fleet: &Fleet) -> Self {
        Self::of_answers(fleet.each(|host| fleet.get(host, "/api/v1/snapshot", &[], read_snapshot)))
    }

    pub fn of_answers<'a>(answers: impl IntoIterator<Item = (&'a str, Answer<Snapshot>)>) -> Self {
        let answered = RollCall::of(answers);
        let names = answered.names_by_alias();
        let RollCall { mut nodes, urls, unreachable } = answered;
        for pair in nodes.iter_mut().flat_map(|node| &mut node.pairs).filter(|pair| pair.method.is_none()) {
            if let Some(name) = names.get(&pair.labels.peer) {
                pair.labels.peer.clone_from(name);
            }
        }
        Self { nodes, urls, unreachable, ..Self::default() }
    }
}
