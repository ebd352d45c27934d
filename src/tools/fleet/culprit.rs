//! The parts of a fleet that can be blamed, and which pairs belong to each.

use std::fmt;

use super::pair::{End, PortPair, Rail};

/// Of two that explain the same pairs, the earlier is named. A rail of `None` is every rail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Culprit<'a> {
    Nic(End<'a>),
    Node(&'a str),
    Rail(Rail<'a>),
    Fleet,
    SpineOnRail(Rail<'a>),
    /// All paths between zones.
    Spine,
    ZoneOnRail(&'a str, Rail<'a>),
    Zone(&'a str),
    UplinksOnRail(&'a str, Rail<'a>),
    /// The paths between a zone and all others.
    Uplinks(&'a str),
    /// One pair of ports that nothing wider explains.
    Pair([End<'a>; 2]),
}

impl<'a> Culprit<'a> {
    /// All that a pair of ports belongs to, each once, apart from itself.
    pub fn all_of(PortPair { ends: [near, far], zones: [zone, peer_zone] }: PortPair<'a>) -> Vec<Self> {
        let (rail, is_across) = (near.1, zone != peer_zone && !zone.is_empty() && !peer_zone.is_empty());
        let mut all =
            vec![Self::Nic(near), Self::Nic(far), Self::Node(near.0), Self::Node(far.0), Self::Rail(rail), Self::Fleet];
        all.extend([Self::SpineOnRail(rail), Self::Spine].into_iter().filter(|_| is_across));
        for zone in [zone, peer_zone].into_iter().filter(|zone| !zone.is_empty()) {
            all.extend([Self::ZoneOnRail(zone, rail), Self::Zone(zone)]);
            all.extend([Self::UplinksOnRail(zone, rail), Self::Uplinks(zone)].into_iter().filter(|_| is_across));
        }
        all.sort_unstable();
        all.dedup();
        all
    }

    /// Its kind, as the alerts and the JSON name it.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Nic(_) => "nic",
            Self::Node(_) => "node",
            Self::Rail(_) => "rail",
            Self::Fleet => "fleet",
            Self::SpineOnRail(_) | Self::Spine => "spine",
            Self::ZoneOnRail(..) | Self::Zone(_) | Self::UplinksOnRail(..) | Self::Uplinks(_) => "zone",
            Self::Pair(_) => "pair",
        }
    }

    /// The node, if it is one node or a part of one.
    pub fn node(self) -> Option<&'a str> {
        match self {
            Self::Nic((node, _)) | Self::Node(node) => Some(node),
            _ => None,
        }
    }

    pub fn zone(self) -> Option<&'a str> {
        match self {
            Self::ZoneOnRail(zone, _) | Self::Zone(zone) | Self::UplinksOnRail(zone, _) | Self::Uplinks(zone) => {
                Some(zone)
            }
            _ => None,
        }
    }

    pub fn rail(self) -> Option<Rail<'a>> {
        match self {
            Self::Nic((_, rail)) | Self::Pair([(_, rail), _]) | Self::Rail(rail) | Self::SpineOnRail(rail) => {
                Some(rail)
            }
            Self::ZoneOnRail(_, rail) | Self::UplinksOnRail(_, rail) => Some(rail),
            _ => None,
        }
    }
}

impl fmt::Display for Culprit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rail = self.rail().map(|(device, port)| format!("{device}:{port}")).unwrap_or_default();
        let on_rail = if rail.is_empty() { String::new() } else { format!(" on rail {rail}") };
        match self {
            Self::Nic((node, _)) => write!(f, "NIC {rail} of {node}"),
            Self::Node(node) => write!(f, "node {node}"),
            Self::Rail(_) => write!(f, "rail {rail}"),
            Self::Fleet => write!(f, "the whole fleet"),
            Self::SpineOnRail(_) | Self::Spine => write!(f, "the paths between zones{on_rail}"),
            Self::ZoneOnRail(zone, _) | Self::Zone(zone) => write!(f, "zone {zone}{on_rail}"),
            Self::UplinksOnRail(zone, _) | Self::Uplinks(zone) => write!(f, "the uplinks of zone {zone}{on_rail}"),
            Self::Pair([(node, _), (peer, _)]) => write!(f, "the path from {node} to {peer}{on_rail}"),
        }
    }
}
