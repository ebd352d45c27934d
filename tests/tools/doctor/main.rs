//! Reads and examines hosts that exist only as trees of files.

mod advice;
mod checks;
mod counters;
mod devices;
mod fixtures;
#[path = "../../common/mentions.rs"]
mod mentions;
mod node;
mod output;
mod topology;
mod tree;
