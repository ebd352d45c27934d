//! The outputs of a report. JSON is in `saved`, one level up.

pub mod csv;
pub mod document;
mod headline;
mod plots;
mod table;
