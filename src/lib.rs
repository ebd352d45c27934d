//! A continuous RDMA latency probe whose pings are posted from a CUDA kernel.
//! `docs/architecture.md` shows how the modules fit together.

pub mod bench;
pub mod cli;
pub mod clock;
pub mod config;
pub mod control;
pub mod doctor;
pub mod engine;
pub mod export;
pub mod fault;
pub mod gpu;
pub mod host;
pub mod memory;
pub mod mlx5;
pub mod nic;
pub mod node;
pub mod ordering;
pub mod pair;
pub mod ping;
pub mod schedule;
pub mod stats;
