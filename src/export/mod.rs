//! What a node shows to the outside.

mod families;
pub mod http;
pub mod metrics;
pub mod table;
