//! The engines, which post the pings and keep time, and the choice between them.

pub mod background;
mod buffers;
mod cpu;
mod drain;
pub mod fallback;
pub mod gpu;
pub mod kinds;
pub mod link;
pub mod loopback;
pub mod message;
pub mod port_engine;
pub mod self_test;
