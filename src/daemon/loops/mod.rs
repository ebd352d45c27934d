//! The control loops of this host, which report their own cycles. `docs/guides/control-loop.md` is their manual.

pub mod claims;
mod concerns;
pub mod folder_watch;
mod incidents;
pub mod registry;
pub mod ring_files;
pub mod series;
pub mod settings;
pub mod snapshot;
pub mod tail;
