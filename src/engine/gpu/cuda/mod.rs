//! Real GPUs, through the CUDA driver API and NVML. Both are loaded at run time.

pub mod context;
pub mod driver;
mod error;
mod handles;
pub mod list;
mod memory;
pub mod mps;
pub mod power;
mod run;
pub mod running_kernels;
