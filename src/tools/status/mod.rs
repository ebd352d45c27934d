//! The state of a fleet, as `status` and `probe` report it. `docs/guides/find-a-fault.md` is the manual.

pub mod advice;
mod changes;
pub mod document;
pub mod history;
pub mod incident;
mod latency;
mod matrix;
pub mod report;
pub mod server;
pub mod suspect;
pub mod under_load;
