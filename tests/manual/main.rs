//! The manual: its commands run, its configs are valid, and its links lead somewhere.

#[path = "../common/mod.rs"]
mod common;

mod commands;
mod links;
mod pages;
