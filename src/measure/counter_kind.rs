//! What the counters of a NIC are signs of.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// The `kind` label of `rdmapulse_nic_events_total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CounterKind {
    /// A request was sent again.
    Retransmit,
    /// A packet came out of order, or one before it was lost.
    SequenceError,
    /// A congestion notice was sent or received.
    Congestion,
    /// Ticks in which an InfiniBand port had data and could not send it.
    TransmitWait,
    /// The link went down, or had to be trained again.
    LinkFlap,
    /// A packet was damaged or dropped, or a request failed.
    Error,
}
