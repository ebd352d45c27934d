//! What a figure was measured with: the engine at each end, and the fabric between them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::fields::Fields;

/// The `fabric` label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, TS, PartialOrd, Ord, Hash)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Fabric {
    Infiniband,
    /// RoCE in hardware.
    Roce,
    /// RoCE in the Linux kernel.
    SoftRoce,
    /// The built-in NIC.
    Emulated,
}

impl Fabric {
    pub fn is_ethernet(self) -> bool {
        matches!(self, Self::Roce | Self::SoftRoce)
    }

    /// What must be said beside any figure from it.
    pub fn notice(self) -> Option<&'static str> {
        match self {
            Self::Emulated => Some("The NIC is EMULATED. These figures are of shared memory, not of a network."),
            Self::SoftRoce => Some("The NIC is Soft-RoCE: real RDMA, in software. These are not figures of hardware."),
            Self::Infiniband | Self::Roce => None,
        }
    }

    /// A polling thread that did not run for longer than this was preempted. Soft-RoCE does
    /// its work in interrupts on the polling core, so short gaps there are the fabric itself.
    pub fn jump_threshold(self) -> Duration {
        if self == Self::SoftRoce { Duration::from_millis(2) } else { Duration::from_micros(20) }
    }
}

/// How the pings were timed. Samples that differ in this are never mixed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct Method {
    pub engine: String,
    pub peer_engine: String,
    pub fabric: Fabric,
    /// Whether this end and the peer have their queues in GPU memory. The `queues` label is on the environment.
    #[serde(skip)]
    pub gpu_queues: [bool; 2],
}

/// Whether a kernel on a real GPU posts the pings of the engine with this label.
pub fn is_on_a_gpu(engine: &str) -> bool {
    !engine.ends_with("cpu")
}

/// Whether the job on a GPU stands still during the bursts of this engine. It does not under MPS.
pub fn stops_the_job(engine: &str, environment: &Fields) -> bool {
    is_on_a_gpu(engine) && environment.get("mps").is_none_or(|mps| mps != "true")
}
