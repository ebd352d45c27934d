//! Who the members of a fleet are, and which of them this node probes.

pub mod ranges;
