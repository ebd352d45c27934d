//! Plain logic that is handed the time: pings and their outcomes, statistics, schedules and regressions.

pub mod fields;
pub mod fleet;
pub mod journal;
pub mod loops;
pub mod method;
pub mod ping;
pub mod regression;
pub mod route;
pub mod schedule;
pub mod stats;
