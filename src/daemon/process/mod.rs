//! The process around a node: its heap, its signals, its MPS membership, and its restart in place.

pub(crate) mod cuda_check;
pub(crate) mod heap;
pub mod mps;
pub mod restart;
pub mod restart_policy;
pub mod signals;
