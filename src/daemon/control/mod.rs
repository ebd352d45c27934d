//! The TCP connection over which two ends set up a path and agree on each burst.

pub mod channel;
pub mod handshake;
pub mod key;
pub mod message;
pub mod secrets;
