//! Queue pairs and the memory that they use, on a real NIC through verbs or on the emulated NIC.

pub mod completion;
pub mod emulated;
pub mod ethtool;
pub mod memory;
pub mod mlx5;
pub mod needs;
pub mod nic;
pub mod ordering;
pub mod request;
pub mod route;
pub mod traceroute;
pub mod verbs;
