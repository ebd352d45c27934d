//! A pair's life: dialling, answering, bursts on schedule, and recovery.

pub mod admission;
mod async_link;
pub mod atomic_penalty;
mod background;
pub mod burst;
pub mod concerns;
pub mod identity;
pub mod initiator;
pub mod labels;
pub mod load;
pub mod load_result;
pub mod paths;
mod rail;
pub mod responder;
pub mod rollup;
pub mod series;
pub mod session;
pub mod slow_part;
pub mod snapshot;
pub mod spells;
pub mod three_views;
mod ticks;
pub mod totals;
mod unjoined;
