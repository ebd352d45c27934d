//! Finds out whether a pair has become slower, and what changed.
//!
//! Bursts are summed up in blocks. `estimate` turns blocks into figures with intervals, and `contrast` compares two
//! sets of them. The daemon does that all the time through a `detector`, and `compare` does it once for two documents.

mod baseline;
pub mod block;
pub mod comparable;
pub mod contrast;
pub mod detector;
pub mod document;
pub mod estimate;
mod history;
pub mod identity;
mod recent;
pub mod settings;
pub mod since;
pub mod status;
