//! The real binary on the emulated NIC, as an operator uses it.

#[path = "../common/mod.rs"]
mod common;

mod accounting;
mod background;
mod bad_input;
mod commands;
mod environment;
mod fleet;
mod gpu;
mod incidents;
mod lifecycle;
mod limits;
mod loops;
mod mesh;
mod miss_runs;
mod mps;
mod operations;
mod paths;
mod pause;
mod peer_lists;
mod peers;
mod protocol;
mod reference;
mod reload;
mod routes;
mod security;
mod tails;
mod upgrade;

use common::{Daemon, NodeSetup};

/// The interval and the burst of a probe that names none.
const INTERVAL: std::time::Duration = std::time::Duration::from_millis(50);
const BURST: f64 = 8.0;
const OK: &str = "pings_total{outcome=ok}";

/// Node `a`, with `config`, probing node `b`.
fn pair(config: &str) -> (Daemon, Daemon) {
    let b = NodeSetup::new("b").start();
    (NodeSetup::new("a").with(config).probing(&[b.address()]).start(), b)
}
