//! The output formats of a report. JSON is in `saved`, one level up.

pub mod csv;
mod headline;
pub mod html;
mod plots;
mod table;
pub mod text;
