//! A running node: its ports, its pairs, its peers and its stored state. `pair::burst` shows one burst from end to end.

mod admin;
pub mod baselines;
mod connections;
pub mod control;
mod discovery;
pub mod environment;
pub mod fleet_injection;
pub mod hardware;
pub mod injection;
mod lifecycle;
mod listener;
pub mod loops;
pub mod members;
mod miss_run_log;
pub mod node;
pub mod on_demand;
pub mod pair;
pub mod pauses;
pub mod port;
mod reconcile;
pub mod routes;
mod running_probes;
pub mod secrets;
pub mod snapshot;
mod start_pair;
mod state_store;
pub mod verdict;
