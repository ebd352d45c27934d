//! What names a pair, and the states that it can be in.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// What tells one series from another on a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, TS)]
pub struct Labels {
    pub device: String,
    pub port: String,
    /// The peer's node name, or its address if it has never answered.
    pub peer: String,
    pub peer_device: String,
    pub peer_port: String,
    pub probe: String,
    pub zone: String,
    pub peer_zone: String,
}

/// Whether a path is being probed. If the paths of a pair differ, the pair has the state that is declared last here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, Default, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PairState {
    Up,
    /// No attempt to connect has ended yet.
    #[default]
    Connecting,
    /// A NIC at either end lacks what the probe needs, or nothing joins the two ports.
    Unsupported,
    /// The path should be connected, and is not.
    Down,
    /// Either end is paused or restarting.
    Paused,
    /// The peer is this node, so there is no pair.
    Myself,
}

/// Why a peer that has said goodbye is not being probed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Absence {
    #[strum(to_string = "the peer has been paused")]
    Paused,
    #[strum(to_string = "the peer's daemon was stopped")]
    Stopped,
}
