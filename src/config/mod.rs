//! The config.
pub mod units;
