//! The `[limits]` table: what all peers and loops together may ask of this node.

use serde::Deserialize;

use crate::base::units;
use crate::measure::ping::spec::MAX_SIZE;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub paths: u32,
    #[serde(deserialize_with = "units::size")]
    pub size: u32,
    #[serde(deserialize_with = "units::memory")]
    pub memory: u64,
    /// In pings a second.
    pub ping_rate: u32,
    /// In cores.
    pub polling: f64,
    /// Loops that are read, apart from those that the config lists.
    pub loops: u8,
}

impl Default for Limits {
    fn default() -> Self {
        Self { paths: 2048, size: MAX_SIZE, memory: 2 << 30, ping_rate: 500_000, polling: 4.0, loops: 32 }
    }
}
