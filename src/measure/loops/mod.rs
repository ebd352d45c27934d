//! The cycles that a user's control loop reports through `include/rdmapulse.h`: the layout of its ring, how to read
//! that while it is being written, and what became of each cycle.

pub mod judge;
pub mod layout;
pub mod reader;
pub mod timer_step;
