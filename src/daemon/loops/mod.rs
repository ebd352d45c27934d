//! The control loops of this host, which report their own cycles. `docs/control-loop.md` is their manual.

pub mod claims;
pub mod example;
pub(super) mod registry;
mod ring_files;
pub mod series;
pub mod settings;
pub mod snapshot;
mod tail;
mod watcher;
