//! What every layer uses: clocks, errors, files, units, names and tasks.

pub mod address;
pub mod blocking;
pub mod clock;
pub mod connection_limit;
pub mod error;
pub mod files;
pub mod host_ranges;
pub mod names;
pub mod resource_limit;
pub mod runtime;
pub mod state_file;
pub mod sync;
pub mod text;
pub mod units;
