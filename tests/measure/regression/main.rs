//! Regression detection: its logic on a simulated clock, its commands on files, and both on running daemons.

#[path = "../../../benches/measure/suspects/clos.rs"]
mod clos;
#[path = "../../common/mod.rs"]
mod common;
#[path = "../../../benches/measure/regression/model.rs"]
#[allow(dead_code, reason = "the benchmark uses the rest")]
mod model;
#[path = "../../../benches/measure/regression/simulated_pair.rs"]
mod simulated_pair;

mod compare;
mod conditions;
mod daemons;
mod detector;
mod files;
mod fleet;
mod reports;
mod state;
mod suspects;
mod workspace;
