//! `bench` and `ordering`, as the real binary on the emulated NIC over loopback.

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
