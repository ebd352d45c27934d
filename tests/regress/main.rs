//! Regression detection: its logic on a simulated clock, its commands on files, and both on running daemons.

#[path = "../common/mod.rs"]
mod common;
#[path = "../../benches/regression/model.rs"]
#[allow(dead_code, reason = "the benchmark uses the rest")]
mod model;
#[path = "../../benches/regression/rig.rs"]
mod rig;

mod compare;
mod daemons;
mod desk;
mod files;
mod fleet;
mod reports;
mod state;
mod watching;
