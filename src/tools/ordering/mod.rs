//! What a fabric does to the order of things, found by measurement. `docs/guides/adaptive-routing.md` is the manual.

pub mod answers;
pub mod document;
pub mod measure;
pub mod penalty;
pub mod report;
