//! One local port, and the task that keeps it on the best engine that works.

mod clocks;
pub mod counters;
pub mod desired_state;
pub mod environment;
pub mod hardware;
pub mod idle_loopback;
pub mod loopback;
mod placement;
pub mod snapshot;
pub mod state;
pub mod supervisor;
