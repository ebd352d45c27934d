//! What a fleet command reads of each node's snapshot. The node may be of another release, so most fields may be absent.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use crate::base::error::Fault;
use crate::measure::fields::Change;
use crate::measure::route::PathRoute;
use crate::measure::stats::counts::Slo;

/// A pair whose error budget burns this fast is failing. These three are the thresholds of the Prometheus rules.
const FAILING_BURN: f64 = 14.4;
/// One that burns this fast speaks against a suspect that it belongs to.
pub const UNWELL_BURN: f64 = 3.0;
/// One late ping, or one lost burst, is no failure.
const SEPARATE_MISSES: u64 = 3;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct NodeView {
    pub node: String,
    /// The address under which it was asked.
    #[serde(skip)]
    pub url: String,
    #[serde(default)]
    pub zone: String,
    /// What the list of peers calls it.
    #[serde(default)]
    pub member: String,
    #[serde(default)]
    pub control_port: u16,
    /// It differs for each process.
    pub instance: Option<String>,
    pub time: f64,
    pub paused_until: Option<String>,
    pub ports: Vec<PortView>,
    pub pairs: Vec<PairView>,
    #[serde(default)]
    pub events: Vec<EventView>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PortView {
    pub device: String,
    pub port: u8,
    pub problem: Option<Fault>,
    pub environment: Option<BTreeMap<String, serde_json::Value>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct EventView {
    pub time: f64,
    pub kind: String,
    pub subject: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateView {
    Up,
    Down,
    Connecting,
    /// It is paused or unsupported, and says nothing of the fabric.
    #[default]
    #[serde(other)]
    Idle,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RttView {
    pub median: Option<f64>,
    pub p99: Option<f64>,
    pub samples: u64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct BaselineView {
    pub state: String,
    pub suspects: Vec<Change>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PathView {
    pub flow_label: u32,
    pub state: StateView,
    pub miss_ratio: Option<f64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PairView {
    pub device: String,
    pub port: String,
    pub peer: String,
    pub peer_device: String,
    pub peer_port: String,
    pub probe: String,
    pub zone: String,
    pub peer_zone: String,
    pub engine: String,
    pub peer_engine: String,
    pub fabric: String,
    pub state: StateView,
    pub rtt_seconds: RttView,
    pub window: Slo,
    pub objective: Option<f64>,
    pub deadline_seconds: f64,
    pub bursts_with_misses: Option<u64>,
    pub missing_since: Option<f64>,
    pub last_error: Option<Fault>,
    pub baseline: Option<BaselineView>,
    pub paths: Vec<PathView>,
    pub routes: Vec<PathRoute>,
    pub peer_page: Option<String>,
}

/// What a pair says of the fabric, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Well,
    Unwell,
    Failing,
}

impl PairView {
    pub fn judged(&self) -> f64 {
        self.window.met as f64 + self.window.missed as f64
    }

    /// The share of its judged pings that missed, or NaN.
    pub fn miss_ratio(&self) -> f64 {
        self.window.missed as f64 / self.judged()
    }

    /// The share that may miss. It is NaN without an objective, so that no number of misses is too many.
    pub fn budget(&self) -> f64 {
        self.objective.map_or(f64::NAN, |objective| 1.0 - objective)
    }

    pub fn health(&self) -> Option<Health> {
        let (burn, is_repeated) =
            (self.miss_ratio() / self.budget(), self.bursts_with_misses.is_none_or(|it| it >= SEPARATE_MISSES));
        match self.state {
            StateView::Down => Some(Health::Failing),
            StateView::Up if burn > FAILING_BURN && is_repeated => Some(Health::Failing),
            StateView::Up if burn > UNWELL_BURN => Some(Health::Unwell),
            StateView::Up if self.judged() > 0.0 => Some(Health::Well),
            _ => None,
        }
    }

    pub fn has_regressed(&self) -> bool {
        self.state == StateView::Up && self.baseline.as_ref().is_some_and(|it| it.state == "regressed")
    }

    /// Its p99 as a share of its deadline.
    pub fn share_of_deadline(&self) -> Option<f64> {
        Some(self.rtt_seconds.p99? / self.deadline_seconds).filter(|it| it.is_finite())
    }
}

/// A pair with the node that initiates it.
#[derive(Clone, Copy, Debug)]
pub struct FleetPair<'a> {
    pub node: &'a NodeView,
    pub pair: &'a PairView,
}

/// A node and one of its ports.
pub type End<'a> = (&'a str, Rail<'a>);
/// A device and a port.
pub type Rail<'a> = (&'a str, &'a str);

impl<'a> FleetPair<'a> {
    pub fn all(nodes: &'a [NodeView]) -> Vec<Self> {
        nodes.iter().flat_map(|node| node.pairs.iter().map(move |pair| Self { node, pair })).collect()
    }

    /// Its own end and the peer's. A peer that has never answered is taken to be on the same rail.
    pub fn ends(&self) -> [End<'a>; 2] {
        let PairView { device, port, peer, peer_device, peer_port, .. } = self.pair;
        let rail = (device.as_str(), port.as_str());
        [(&self.node.node, rail), (peer, if peer_device.is_empty() { rail } else { (peer_device, peer_port) })]
    }
}

impl fmt::Display for FleetPair<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}:{} > {}", self.node.node, self.pair.device, self.pair.port, self.pair.peer)
    }
}
