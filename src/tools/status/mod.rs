//! The state of a fleet, as `status` and `probe` report it. `docs/fleet.md` is the manual.

pub mod advice;
mod changes;
mod matrix;
pub mod page;
pub mod report;
pub mod suspect;
pub mod text;
