//! GPUs.
pub mod inventory;
pub mod job;
