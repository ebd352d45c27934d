//! What a NIC says of its own ordering. It is the NIC's view, never the switches'.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// An answer that may not be known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, TS)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Switch {
    On,
    Off,
    /// The NIC could not be asked, or its answer proves nothing.
    #[default]
    #[serde(other)]
    Unknown,
}

/// One thing that a NIC says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct Claim {
    pub state: Switch,
    /// How it was asked: the name of a call or a command.
    pub method: String,
    /// The raw value, or why there is none.
    pub detail: String,
}

/// All that a NIC says about the ordering of one connected queue pair.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct NicOrdering {
    /// Whether the port's mask allows out-of-order delivery on this service level.
    pub service_level_out_of_order: Claim,
    /// Whether the queue pair's mode allows out-of-order placement.
    pub queue_pair_out_of_order: Claim,
    /// Whether a message's data is written in order, as a CPU sees it.
    pub data_in_order: Claim,
}

impl NicOrdering {
    /// Each claim with its name.
    pub fn claims(&self) -> [(&'static str, &Claim); 3] {
        [
            ("service_level_out_of_order", &self.service_level_out_of_order),
            ("queue_pair_out_of_order", &self.queue_pair_out_of_order),
            ("data_in_order", &self.data_in_order),
        ]
    }
}
