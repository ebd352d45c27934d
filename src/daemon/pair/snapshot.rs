//! A pair at one moment. `docs/reference/metrics.md` describes the metric that each field feeds.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::labels::{Labels, PairState};
use super::load_result::LoadResult;
use super::paths::PathSnapshot;
use super::slow_part::SlowPart;
use super::totals::Totals;
use crate::base::error::{ErrorKind, Fault};
use crate::base::names::PortName;
use crate::daemon::health::status::Status;
use crate::measure::about::About;
use crate::measure::fields::Fields;
use crate::measure::method::{Method, stops_the_job};
use crate::measure::ping::outcome::Unsent;
use crate::measure::ping::spec::BACKGROUND;
use crate::measure::ping::spec::Op;
use crate::measure::ping::trace::Findings;
use crate::measure::regression::identity::PairId;
use crate::measure::regression::status::BaselineStatus;
use crate::measure::route::PathRoute;
use crate::measure::stats::counts::Slo;
use crate::measure::stats::figures::{Figures, Total};
use crate::rdma::ordering::NicOrdering;

#[derive(Clone, Debug, Default, Serialize, Deserialize, TS)]
pub struct PairSnapshot {
    pub id: String,
    #[serde(flatten)]
    pub labels: Labels,
    pub state: PairState,
    #[serde(flatten)]
    pub status: Status,
    pub op: Op,
    pub size_bytes: u32,
    pub batch: u32,
    pub service_level: u8,
    pub traffic_class: u8,
    /// It is known once the pair has connected.
    #[serde(flatten)]
    #[ts(skip)]
    pub method: Option<Method>,
    #[serde(flatten)]
    pub figures: Figures,
    #[serde(flatten)]
    pub totals: Totals,
    pub last_error: Option<Fault>,
    /// Whether it is up again, and most of its misses are from when the peer's daemon could not be reached.
    #[serde(default)]
    pub peer_was_away: bool,
    pub routes: Vec<PathRoute>,
    pub peer_page: Option<String>,
    pub longest_miss_run: Option<u64>,
    pub deadline_seconds: f64,
    pub objective: Option<f64>,
    pub mtu: Option<u32>,
    pub findings: Findings,
    pub nic_ordering: Option<NicOrdering>,
    /// Filled in from the probes beside this one.
    pub atomic_penalty_round_trips: Option<f64>,
    /// Where the time goes, if the background probe misses its deadlines and the other views of the path can tell.
    pub slow_part: Option<SlowPart>,
    /// The window of the loopback at the peer's port. Only the background probe is told of it.
    #[serde(skip)]
    pub peer_loopback: Slo,
    /// In a probe on demand: how fast its quickest large READ moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(skip)]
    pub large_read_gbps: Option<f64>,
    /// In a probe on demand under load: what its load carried.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(skip)]
    pub load: Option<LoadResult>,
    /// The paths, worst first. This is empty if there is only one.
    pub paths: Vec<PathSnapshot>,
    pub launch_wait_seconds: Total,
    pub meeting_wait_seconds: Total,
    pub environment: Fields,
    /// The conditions that held for most of the window, in words. It is empty if none are known.
    #[serde(default)]
    pub conditions: String,
    /// Whether its median follows the traffic of the job, so that it says nothing beside that of another pair.
    #[serde(default)]
    pub follows_load: bool,
    pub baseline: Option<BaselineStatus>,
}

impl PairSnapshot {
    /// What the journal calls it.
    pub fn about(&self) -> About {
        let Labels { device, port, peer, probe, .. } = self.labels.clone();
        About::Port { port: format!("{device}:{port}"), peer: Some(peer), probe: Some(probe), flow_label: None }
    }

    pub fn is_background(&self) -> bool {
        self.labels.probe == BACKGROUND
    }

    /// Whether the job on its GPU stands still during its bursts.
    pub fn stops_the_job(&self) -> bool {
        self.method.as_ref().is_some_and(|method| stops_the_job(&method.engine, &self.environment))
    }

    /// Whether most of the misses of its window are from an outage.
    pub(super) fn was_mostly_down(&self) -> bool {
        2 * self.figures.counts.unsent(Unsent::Down) > self.figures.counts.misses()
    }

    /// Whether its last error is that the peer's daemon could not be reached.
    pub fn last_lost_the_daemon(&self) -> bool {
        self.last_error.as_ref().is_some_and(|fault| matches!(fault.kind, ErrorKind::Connect | ErrorKind::Control))
    }

    pub fn is_from(&self, port: &PortName) -> bool {
        port.device == self.labels.device && port.port.to_string() == self.labels.port
    }

    /// Whether the samples with this id are its own. They must be of its node.
    pub fn is_of(&self, id: &PairId) -> bool {
        let Labels { device, port, peer, probe, .. } = &self.labels;
        [device, port, peer, probe] == [&id.device, &id.port, &id.peer, &id.probe]
    }

    /// Whether it runs between the same two ports as `other`.
    pub fn has_ends_of(&self, other: &Self) -> bool {
        fn ends(Labels { device, port, peer, peer_device, peer_port, .. }: &Labels) -> [&String; 5] {
            [device, port, peer, peer_device, peer_port]
        }
        ends(&self.labels) == ends(&other.labels)
    }

    /// Its p99 as a share of its deadline.
    pub fn share_of_deadline(&self) -> Option<f64> {
        self.figures.share_of_deadline(self.deadline_seconds)
    }
}
