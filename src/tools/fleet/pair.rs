//! A pair among those of a whole fleet.

use std::fmt;

use crate::daemon::health::state::Health;
use crate::daemon::node::snapshot::Snapshot;
use crate::daemon::pair::labels::{Labels, PairState};
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::measure::verdict::Verdict;

/// What a pair says of the parts that it belongs to, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Testimony {
    Well,
    /// It misses more than it may, though not beyond doubt.
    Unwell,
    Failing,
}

/// A pair with the node that initiates it.
#[derive(Clone, Copy, Debug)]
pub struct FleetPair<'a> {
    pub node: &'a Snapshot,
    pub pair: &'a PairSnapshot,
}

/// A node and one of its ports.
pub type End<'a> = (&'a str, Rail<'a>);
/// A device and a port.
pub type Rail<'a> = (&'a str, &'a str);

/// Two ports that are probed, whatever the probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PortPair<'a> {
    /// The initiator's end, and the peer's.
    pub ends: [End<'a>; 2],
    pub zones: [&'a str; 2],
}

impl<'a> PortPair<'a> {
    /// A peer that has never answered is taken to be on the same rail.
    pub fn of(node: &'a str, labels: &'a Labels) -> Self {
        let Labels { device, port, peer, peer_device, peer_port, zone, peer_zone, .. } = labels;
        let rail = (device.as_str(), port.as_str());
        let peer_rail = if peer_device.is_empty() { rail } else { (peer_device.as_str(), peer_port.as_str()) };
        Self { ends: [(node, rail), (peer, peer_rail)], zones: [zone, peer_zone] }
    }
}

impl<'a> FleetPair<'a> {
    pub fn all(nodes: &'a [Snapshot]) -> Vec<Self> {
        nodes.iter().flat_map(|node| node.pairs.iter().map(move |pair| Self { node, pair })).collect()
    }

    pub fn ports(&self) -> PortPair<'a> {
        PortPair::of(&self.node.node, &self.pair.labels)
    }

    /// Its own end and the peer's.
    pub fn ends(&self) -> [End<'a>; 2] {
        self.ports().ends
    }

    /// Its own zone and the peer's, if they differ.
    pub fn zones_crossed(&self) -> Option<[&'a str; 2]> {
        let Labels { zone, peer_zone, .. } = &self.pair.labels;
        (zone != peer_zone).then_some([zone, peer_zone])
    }

    /// What its own daemon has found.
    pub fn health(&self) -> Health {
        self.pair.status.health
    }

    /// What it says about deadlines, if anything. Regressions are blamed apart.
    pub fn testimony(&self) -> Option<Testimony> {
        let health = self.health();
        if health.verdict() == Some(Verdict::Fail) && health != Health::Regressed {
            Some(Testimony::Failing)
        } else if health == Health::Doubtful {
            Some(Testimony::Unwell)
        } else if self.pair.state == PairState::Up && self.pair.figures.window.judged() > 0 {
            Some(Testimony::Well)
        } else {
            None
        }
    }
}

impl fmt::Display for FleetPair<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Labels { device, port, peer, .. } = &self.pair.labels;
        write!(f, "{} {device}:{port} > {peer}", self.node.node)
    }
}
