//! The parts of a recorder: counts, distributions and windows. Plain logic that is handed the time.

pub mod buckets;
pub mod counts;
pub mod distribution;
pub mod figures;
pub mod histogram;
pub mod miss_runs;
pub mod poisson;
pub mod slowest;
pub mod stage_stats;
pub mod student;
pub mod tally;
pub mod timeline;
pub mod window;
