//! Asks every host of a fleet for its snapshot.

use std::collections::BTreeMap;

use super::client::{Answer, Fleet, excerpt};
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
        Self::of_answers(fleet.each(|host| read_snapshot(&fleet.get(host, "/api/v1/snapshot", &[])?)))
    }

    /// A daemon that has been listed under two names counts once. Two daemons with one name cannot be told apart, so
    /// the second counts as not reached.
    pub fn of_answers<'a>(answers: impl IntoIterator<Item = (&'a str, Answer<Snapshot>)>) -> Self {
        let mut survey = Self::default();
        for (host, answer) in answers {
            if let Err(cause) = answer.and_then(|snapshot| survey.add(host, snapshot)) {
                survey.unreachable.push(Unreachable { host: host.into(), cause });
            }
        }
        survey
    }

    fn add(&mut self, host: &str, snapshot: Snapshot) -> Answer<()> {
        let Some(first) = self.urls.get(&snapshot.node) else {
            self.urls.insert(snapshot.node.clone(), host.into());
            self.nodes.push(snapshot);
            return Ok(());
        };
        if self.nodes.iter().any(|known| known.node == snapshot.node && known.instance == snapshot.instance) {
            return Ok(());
        }
        Err(format!("it answers as {}, as {first} does; give each its own `node`", snapshot.node))
    }
}
