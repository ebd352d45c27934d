//! Reads hosts that exist only as trees of files.

mod devices;
mod topology;
mod tree;
