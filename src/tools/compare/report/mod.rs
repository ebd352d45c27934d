//! Describes a comparison for people.

pub mod latency;
pub mod ordering;
mod summary;
mod wording;
