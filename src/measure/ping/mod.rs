//! One burst as data: what both ping loops are told, what they return, and what it means.

pub mod bounds;
pub mod censoring;
pub mod completion_timer;
pub mod judge;
pub mod outcome;
pub mod plan;
mod round_trip;
pub mod single;
pub mod spec;
pub mod stages;
pub mod trace;
