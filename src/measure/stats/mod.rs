//! Turns judged bursts into counts and distributions. Plain logic that is handed the time.

pub mod counts;
pub mod distribution;
pub mod histogram;
pub mod latency;
pub mod miss_runs;
pub mod onset;
pub mod slowest;
pub mod stage_stats;
pub mod student;
pub mod timeline;
pub mod window;
