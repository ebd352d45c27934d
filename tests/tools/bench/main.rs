//! `bench` and `ordering` on the emulated NIC over loopback, and `report` on files, as the real binary.

#[path = "../../common/mod.rs"]
mod common;
mod compare;
mod daemon;
mod failures;
mod flags;
mod harness;
mod ordering;
mod outputs;
mod paced;
mod report;
