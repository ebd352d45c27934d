//! The parts of a path in which the time of a late ping can go.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum SlowPart {
    /// The loopback is slow too.
    Host,
    /// The loopback at the peer is slow too.
    PeerHost,
    /// Bursts are slow too, although they stop the job.
    Path,
    /// Bursts stop the job, and are on time.
    Load,
    /// The loopback is on time, and no burst can tell the path from its load.
    BeyondHost,
}

impl SlowPart {
    pub fn finding(self) -> &'static str {
        match self {
            Self::Host => "the time goes in the host: the port's loopback is late too, and it crosses no switch",
            Self::PeerHost => {
                "the time goes in the peer's host: the loopback of its port is late too, and it crosses no switch"
            }
            Self::Path => {
                "the time goes in the path itself: it is slow even while a burst stops the job, and the loopback is on time"
            }
            Self::Load => {
                "the time goes to load on the path: it is on time while a burst stops the job, and so is the loopback"
            }
            Self::BeyondHost => {
                "the time goes beyond the host, since the loopback is on time; no burst from a GPU tells the path from its load"
            }
        }
    }

    pub(super) fn next_step(self) -> &'static str {
        match self {
            Self::Host => "Look at the load on this host's PCIe links, and run `rdmapulse doctor`.",
            Self::PeerHost => "Look at the load on the peer's PCIe links, and run `rdmapulse doctor` there.",
            Self::Load => "Look at congestion control, at the routing, and at the job's traffic at both ends.",
            Self::Path | Self::BeyondHost => "Check the links, the switches and the NIC counters at both ends.",
        }
    }
}
