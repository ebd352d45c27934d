//! One-shot measurements between a client and a server. `docs/reference/bench.md` is the manual.
//!
//! A [`plan::Plan`] lists the cases, [`sweep`] runs them over a [`client::Client`], and
//! [`output`] shows the [`report::Report`].

pub mod client;
pub mod ends;
pub mod output;
pub mod pinger;
pub mod plan;
pub mod report;
pub mod samples;
pub mod saved;
pub mod schedule;
pub mod server;
pub mod sweep;
mod warnings;
