//! Who the members of a fleet are, and which of them this node probes.

pub mod assignment;
mod columns;
pub mod dns;
mod local_node;
pub mod member;
pub mod peers_file;
pub mod sources;
