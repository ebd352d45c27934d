//! The background probe: single READs at random moments, posted and timed by a CPU thread.

mod poller;
mod reader;
pub mod reads;
pub mod threads;

/// How many READs are posted together and then polled in turn. More would save CPU time, and blur each reading.
pub const READS_AT_ONCE: usize = 4;
