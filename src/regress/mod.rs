//! Finds out whether a pair has become slower, and what changed. `docs/regressions.md` is the manual.
//!
//! Bursts are summed up in [`block::Block`]s, which [`estimate`] turns into figures with intervals and
//! [`judge`] into findings. The daemon does so all the time through a [`Registry`], and [`compare`] does so
//! once, for two [`document::Document`]s.

mod baseline;
pub mod block;
pub mod compare;
pub mod document;
pub mod estimate;
mod histogram;
mod history;
mod identity;
pub mod judge;
mod registry;
pub mod report;
mod settings;
pub mod since;
mod status;
mod watch;

pub use identity::{PairId, Setup};
pub use registry::{Registry, Tracker};
pub use settings::{Rise, Settings, Thresholds};
pub use status::{Ratios, State, Status};
