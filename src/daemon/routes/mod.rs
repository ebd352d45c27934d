//! Traces the switches that each path crosses, on routed RoCE v2.

pub mod schedule;
pub mod tracer;
