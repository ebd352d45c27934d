//! What a fabric does to the order of things, found by measurement. `docs/bench.md` is the manual.

pub mod answers;
pub mod measure;
pub mod penalty;
pub mod report;
mod text;
