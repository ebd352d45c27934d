//! A pair at one moment. `docs/metrics.md` describes the metric that each field feeds.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use strum::IntoEnumIterator;

use super::labels::{Absence, Labels, PairState};
use super::paths::PathSnapshot;
use super::rollup::Totals;
use crate::base::error::{ErrorKind, Fault};
use crate::daemon::verdict::status::Status;
use crate::measure::fields::Fields;
use crate::measure::method::Method;
use crate::measure::ping::outcome::{Outcome, Unsent};
use crate::measure::ping::spec::Op;
use crate::measure::ping::trace::Findings;
use crate::measure::regression::status::BaselineStatus;
use crate::measure::route::PathRoute;
use crate::measure::stats::counts::Counts;
use crate::measure::stats::counts::Slo;
use crate::measure::stats::latency::{LatencySummary, Total};
use crate::measure::stats::miss_runs::MissRunSummary;
use crate::measure::stats::stage_stats::{SlowPing, StageSeconds, StageTotals};
use crate::measure::stats::timeline::Point;
use crate::rdma::ordering::NicOrdering;

#[derive(Clone, Debug, Serialize)]
pub struct PairSnapshot {
    pub id: String,
    #[serde(flatten)]
    pub labels: Labels,
    pub state: PairState,
    /// Filled in with the node's verdict.
    #[serde(flatten)]
    pub status: Status,
    /// Why the peer is away, if the pair is paused for that reason.
    #[serde(skip)]
    pub peer_absence: Option<Absence>,
    /// Whether the latest pings meet the objective.
    #[serde(skip)]
    pub has_recovered: bool,
    pub op: Op,
    pub size_bytes: u32,
    pub batch: u32,
    pub service_level: u8,
    pub traffic_class: u8,
    #[serde(flatten)]
    pub method: Option<Method>,
    #[serde(flatten)]
    pub latency: Option<LatencySummary>,
    #[serde(flatten)]
    pub totals: Totals,
    pub last_error: Option<Fault>,
    pub attainment: f64,
    pub coverage: f64,
    pub window: Slo,
    /// The same pings in detail.
    #[serde(skip)]
    pub recent: Counts,
    /// How many ticks of the window had misses.
    pub bursts_with_misses: u64,
    /// When it began to miss too many, in seconds since the Unix epoch.
    pub missing_since: Option<f64>,
    pub routes: Vec<PathRoute>,
    pub peer_page: Option<String>,
    pub longest_miss_run: Option<u64>,
    /// Only a paced probe has these.
    pub miss_runs: Option<MissRunSummary>,
    pub deadline_seconds: f64,
    pub objective: Option<f64>,
    pub mtu: Option<u32>,
    pub findings: Findings,
    pub nic_ordering: Option<NicOrdering>,
    /// Filled in from the probes beside this one.
    pub atomic_penalty_round_trips: Option<f64>,
    /// The paths, worst first. This is empty if there is only one.
    pub paths: Vec<PathSnapshot>,
    pub launch_wait_seconds: Total,
    pub meeting_wait_seconds: Total,
    pub stage_seconds: Option<StageSeconds>,
    #[serde(skip)]
    pub stages: StageTotals,
    #[serde(skip)]
    pub slowest: Vec<SlowPing>,
    pub environment: Fields,
    pub baseline: Option<BaselineStatus>,
}

/// What the status page draws of the pair that is selected.
#[derive(Clone, Debug, Serialize)]
pub struct Curves {
    pub timeline: Vec<Point>,
    /// Shares of the window's pings, each with the round trip that they did not exceed.
    pub percentiles: Vec<(f64, f64)>,
}

impl Totals {
    pub fn pings(&self) -> BTreeMap<&'static str, u64> {
        Outcome::iter().map(|outcome| (outcome.into(), self.counts.sent(outcome))).collect()
    }

    pub fn unsent(&self) -> BTreeMap<&'static str, u64> {
        Unsent::iter().map(|reason| (reason.into(), self.counts.unsent(reason))).collect()
    }

    /// The count of each kind of error, with zero for those that have not occurred.
    pub fn errors(&self) -> BTreeMap<&'static str, u64> {
        let counted = ErrorKind::iter().filter(|&kind| kind != ErrorKind::Unsupported);
        counted.map(|kind| (kind.into(), self.errors.get(&kind).copied().unwrap_or(0))).collect()
    }

    pub fn path_errors(&self) -> u64 {
        self.errors.iter().filter(|(kind, _)| kind.is_path_error()).map(|(_, count)| count).sum()
    }
}

impl Serialize for Totals {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Counters {
            pings: BTreeMap<&'static str, u64>,
            unsent: BTreeMap<&'static str, u64>,
            errors: BTreeMap<&'static str, u64>,
            reconnects: u64,
        }
        let (pings, unsent, errors) = (self.pings(), self.unsent(), self.errors());
        Counters { pings, unsent, errors, reconnects: self.reconnects }.serialize(to)
    }
}
