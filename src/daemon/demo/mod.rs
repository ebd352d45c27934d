//! What only the demo uses: faults to inject, and a loop to show.

pub mod example_loop;
pub mod fleet_injection;
pub mod injection;
