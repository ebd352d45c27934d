//! The real binary over real libibverbs, in the guest of `scripts/soft-roce`:
//!
//!     scripts/soft-roce --cargo test --test soft_roce -- --ignored

#[path = "../../common/mod.rs"]
mod common;

mod background;
mod commands;
mod devices;
mod engines;
mod faults;
mod guest;
mod mesh;
mod paths;
mod regression;
mod routes;
