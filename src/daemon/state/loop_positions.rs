//! How far each loop's ring has been read, so that a daemon that restarts counts every cycle once.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::error::Invalid;
use crate::base::state_file;

const FILE: &str = "loops.json";
const FORMAT: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RingPosition {
    /// When the ring was opened, which tells it from the rings of other runs of its program.
    pub opened_ns: u64,
    /// The number of its first cycle that has not been counted.
    pub next: u64,
}

/// By the names of the loops.
pub type Positions = BTreeMap<String, RingPosition>;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    format: u64,
    rings: Positions,
}

#[derive(Clone, Default)]
pub struct LoopPositions {
    pub latest: Positions,
    /// What the file holds.
    pub stored: Positions,
    /// Whether the latest should be written without waiting for anything else.
    pub is_due: bool,
}

impl LoopPositions {
    pub fn load(directory: &Path) -> Result<Self, Invalid> {
        let rings = state_file::load(&directory.join(FILE), FORMAT, Stored::default())?.unwrap_or_default().rings;
        Ok(Self { latest: rings.clone(), stored: rings, is_due: false })
    }
}

pub fn store(directory: &Path, rings: Positions) -> anyhow::Result<()> {
    state_file::store(&directory.join(FILE), &serde_json::to_string(&Stored { format: FORMAT, rings })?)
}
