//! A running node. `pair::burst` shows one burst from end to end.
//!
//! From the bottom up, the folders are `control`, `members`, `routes`, `state`, `health`, `loops`, `port`, `pair`,
//! `node`, `process` and `demo`. Each imports only from those before it.

pub mod control;
pub mod demo;
pub mod health;
pub mod loops;
pub mod members;
pub mod node;
pub mod pair;
pub mod port;
pub mod process;
pub mod routes;
pub mod state;
