//! Turns judged bursts into counts and distributions. Plain logic that is handed the time.

pub mod anatomy;
pub mod distribution;
pub mod latency;
pub(crate) mod sliding;
pub mod student;
pub mod tally;
pub mod timeline;
