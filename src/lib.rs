//! A continuous RDMA latency probe whose pings are posted from a CUDA kernel.
//! `docs/architecture.md` shows how the modules fit together.
//!
//! The product is the command, [`cli::main`]. The other modules are reachable only so that tests
//! and benchmarks can use them, and may change in any release.

#[doc(hidden)]
pub mod bench;
pub mod cli;
#[doc(hidden)]
pub mod clock;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod control;
mod crew;
mod crowd;
#[doc(hidden)]
pub mod doctor;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod export;
#[doc(hidden)]
pub mod fault;
#[doc(hidden)]
pub mod files;
#[doc(hidden)]
pub mod gpu;
#[doc(hidden)]
pub mod host;
mod html;
#[doc(hidden)]
pub mod journal;
#[doc(hidden)]
pub mod memory;
#[doc(hidden)]
pub mod mesh;
#[doc(hidden)]
pub mod mlx5;
#[doc(hidden)]
pub mod nic;
#[doc(hidden)]
pub mod node;
#[doc(hidden)]
pub mod ordering;
#[doc(hidden)]
pub mod pair;
#[doc(hidden)]
pub mod ping;
#[doc(hidden)]
pub mod regress;
#[doc(hidden)]
pub mod schedule;
#[doc(hidden)]
pub mod secrets;
#[doc(hidden)]
pub mod state;
#[doc(hidden)]
pub mod stats;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod worker;
#[doc(hidden)]
pub mod world;
