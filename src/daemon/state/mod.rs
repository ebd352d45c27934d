//! What a node remembers: its baselines, its journal, its pauses and how far it has read each loop.

pub mod baselines;
pub mod journal_files;
pub mod journal_space;
pub mod loop_positions;
pub mod miss_run_log;
pub mod pauses;
pub mod store;
