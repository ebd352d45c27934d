//! Which nodes have answered, and under which names their peers may know them.

use std::collections::{BTreeMap, BTreeSet};

use super::client::Answer;
use crate::base::address::PeerAddress;
use crate::daemon::node::incidents::NodeHistory;
use crate::daemon::node::snapshot::Snapshot;
use crate::measure::regression::document::Unreachable;

/// Who a daemon says that it is.
pub struct Introduction<'a> {
    node: &'a str,
    instance: &'a str,
    member: &'a str,
    control_port: u16,
}

pub trait NodeAnswer {
    fn introduction(&self) -> Introduction<'_>;

    /// The names that a list of peers may have for its node, which was asked at `url`.
    fn aliases(&self, url: &str) -> Vec<String> {
        let Introduction { member, control_port, .. } = self.introduction();
        let host = url.parse::<ureq::http::Uri>().ok().and_then(|uri| Some(uri.host()?.to_owned()));
        let as_reached = host.and_then(|host| format!("{host}:{control_port}").parse::<PeerAddress>().ok());
        [member.into()].into_iter().chain(as_reached.map(|it| it.to_string())).collect()
    }
}

impl NodeAnswer for Snapshot {
    fn introduction(&self) -> Introduction<'_> {
        Introduction {
            node: &self.node,
            instance: &self.instance,
            member: &self.member,
            control_port: self.control_port,
        }
    }
}

impl NodeAnswer for NodeHistory {
    fn introduction(&self) -> Introduction<'_> {
        Introduction {
            node: &self.node,
            instance: &self.instance,
            member: &self.member,
            control_port: self.control_port,
        }
    }
}

pub struct RollCall<T> {
    pub nodes: Vec<T>,
    /// The base URL under which each node was asked, by its name.
    pub urls: BTreeMap<String, String>,
    pub unreachable: Vec<Unreachable>,
}

impl<T: NodeAnswer> RollCall<T> {
    /// A daemon that has been listed under two names counts once. Two daemons with one name cannot be told apart, so
    /// the second counts as not reached.
    pub fn of<'a>(answers: impl IntoIterator<Item = (&'a str, Answer<T>)>) -> Self {
        let mut all = Self { nodes: Vec::new(), urls: BTreeMap::new(), unreachable: Vec::new() };
        for (host, answer) in answers {
            if let Err(cause) = answer.and_then(|answer| all.add(host, answer)) {
                all.unreachable.push(Unreachable { host: host.into(), cause });
            }
        }
        all
    }

    fn add(&mut self, host: &str, answer: T) -> Answer<()> {
        let Introduction { node, instance, .. } = answer.introduction();
        let Some(first) = self.urls.get(node) else {
            self.urls.insert(node.into(), host.into());
            self.nodes.push(answer);
            return Ok(());
        };
        if self.nodes.iter().map(T::introduction).any(|known| known.node == node && known.instance == instance) {
            return Ok(());
        }
        Err(format!("it answers as {node}, as {first} does; give each its own `node`"))
    }

    /// A daemon knows a peer that it has never reached only as its list has it. This gives the own name of each such peer.
    pub fn names_by_alias(&self) -> BTreeMap<String, String> {
        let mut names = BTreeMap::<String, BTreeSet<&str>>::new();
        for answer in &self.nodes {
            let node = answer.introduction().node;
            for alias in answer.aliases(&self.urls[node]) {
                names.entry(alias).or_default().insert(node);
            }
        }
        names.retain(|alias, nodes| nodes.len() == 1 && !self.urls.contains_key(alias));
        names.into_iter().filter_map(|(alias, nodes)| Some((alias, nodes.first()?.to_string()))).collect()
    }
}
