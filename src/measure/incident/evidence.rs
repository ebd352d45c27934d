//! What the NIC, the GPU and the host showed around an incident. What is unknown, or does not apply, is absent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::measure::conditions::Throttling;
use crate::measure::counter_kind::CounterKind;
use crate::measure::stats::counts::Slo;

/// A counter stands out if it has risen by more than this many times its usual amount.
const STANDS_OUT_FROM: f64 = 3.0;

/// By how much a counter rose between the readings on either side of an incident.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct Rise {
    pub count: u64,
    /// By how much it had lately risen in as long a time.
    pub usual: Option<f64>,
}

impl Rise {
    pub(super) fn stands_out(self) -> bool {
        self.usual.is_some_and(|usual| self.count as f64 > STANDS_OUT_FROM * usual)
    }

    fn plus(self, other: Self) -> Self {
        Self { count: self.count + other.count, usual: self.usual.zip(other.usual).map(|(own, other)| own + other) }
    }
}

/// The counters of a port that moved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
pub struct CounterRises {
    pub events: BTreeMap<CounterKind, Rise>,
    pub pause_frames: Option<Rise>,
}

impl CounterRises {
    /// The counters of two ports together.
    pub(super) fn plus(mut self, other: Self) -> Self {
        for (kind, rise) in other.events {
            self.events.entry(kind).and_modify(|own| *own = own.plus(rise)).or_insert(rise);
        }
        self.pause_frames = self.pause_frames.into_iter().chain(other.pause_frames).reduce(Rise::plus);
        self
    }
}

/// Something that changed shortly before an incident.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct RecentChange {
    /// In seconds since the Unix epoch. A difference from a baseline has no time.
    pub time: Option<f64>,
    pub what: String,
}

/// What the node's probes saw during an incident of a loop.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct ProbesMeanwhile {
    pub pings: Slo,
    /// How many incidents of pairs and ports overlap it, and began at about the same time.
    pub incidents: u64,
}

/// For a loop, the counters, the load and the loopback are those of all the node's ports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct Evidence {
    pub counters: Option<CounterRises>,
    /// The highest load, as a share of the link's rate.
    pub load: Option<f64>,
    /// The lowest clock.
    pub gpu_clock_mhz: Option<u16>,
    pub gpu_throttling: Option<Throttling>,
    pub loopback_was_slow: Option<bool>,
    /// Oldest first.
    pub changes: Vec<RecentChange>,
    pub probes: Option<ProbesMeanwhile>,
    /// The highest share of a second in which some thread of the host waited for a core.
    pub cpu_wait: Option<f64>,
}
