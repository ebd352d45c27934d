//! Compares the samples from before a change with those from after it.

pub mod comparison;
pub mod conclusion;
mod doubt;
pub mod group;
pub mod ordering;
mod pair;
pub mod report;
mod suspects;
