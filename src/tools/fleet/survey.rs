//! Asks every host of a fleet for its snapshot.

use std::collections::{BTreeMap, BTreeSet};

use super::client::{Answer, Fleet, excerpt};
use crate::base::address::PeerAddress;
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

/// The names that a list of peers may have for a node that was asked at `url`.
pub(super) fn aliases(node: &Snapshot, url: &str) -> Vec<String> {
    let host = url.parse::<ureq::http::Uri>().ok().and_then(|uri| Some(uri.host()?.to_owned()));
    let as_reached = host.and_then(|host| format!("{host}:{}", node.control_port).parse::<PeerAddress>().ok());
    [node.member.clone()].into_iter().chain(as_reached.map(|it| it.to_string())).collect()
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
        survey.name_peers();
        survey
    }

    /// A daemon knows a peer that it has never reached only as its list has it. This gives such a peer its own name.
    fn name_peers(&mut self) {
        let mut names = BTreeMap::<String, BTreeSet<String>>::new();
        for node in &self.nodes {
            for alias in aliases(node, &self.urls[&node.node]) {
                names.entry(alias).or_default().insert(node.node.clone());
            }
        }
        names.retain(|alias, nodes| nodes.len() == 1 && !self.urls.contains_key(alias));
        for pair in self.nodes.iter_mut().flat_map(|node| &mut node.pairs).filter(|pair| pair.method.is_none()) {
            if let Some(name) = names.get(&pair.labels.peer).and_then(BTreeSet::first) {
                pair.labels.peer.clone_from(name);
            }
        }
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
