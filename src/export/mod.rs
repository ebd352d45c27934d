//! What a node shows to the outside.

pub mod http;
pub mod metrics;
pub mod node_report;
pub mod report;
