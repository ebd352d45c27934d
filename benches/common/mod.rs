//! What the benchmarks share.
#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod daemon;
#[path = "../../tests/common/mod.rs"]
pub mod harness;

use std::fmt;
use std::mem::ManuallyDrop;
use std::net::SocketAddr;

/// A mean, and the half-width of its 95% interval by Student's t.
#[derive(Clone, Copy)]
pub struct Interval {
    pub mean: f64,
    pub margin: f64,
}

impl Interval {
    pub fn of(values: &[f64]) -> Self {
        let (mean, margin) = rdmapulse::measure::stats::student::mean_and_margin(values, 0.025);
        Self { mean, margin }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} ± {:.3}", self.mean, self.margin)
    }
}

pub fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

/// Loopback addresses for nodes that must know each other's. They stay reserved, or a node that starts earlier
/// could take one for a connection of its own.
pub fn free_addresses(count: usize) -> Vec<SocketAddr> {
    (0..count).map(|_| ManuallyDrop::new(harness::reserved_port()).local_addr().unwrap()).collect()
}

/// The variables of node `index` of a star on the emulated NIC, with a 15 us round trip.
/// Node 0 probes all the others, and each of them probes node 0.
pub fn star(addresses: &[SocketAddr], index: usize) -> Vec<(String, String)> {
    let peers = if index == 0 { &addresses[1..] } else { &addresses[..1] };
    let settings = [
        ("NODE", format!("node-{index}")),
        ("HTTP__LISTEN", "127.0.0.1:0".into()),
        ("CONTROL__LISTEN", addresses[index].to_string()),
        ("PEERS__STATIC", peers.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(",")),
        ("RDMA__DEVICES", "emulated".into()),
        ("EMULATED__DELAY", "7500ns".into()),
        ("GPU__ENGINE", "cpu".into()),
    ];
    settings.map(|(key, value)| (format!("RDMAPULSE_{key}"), value)).into()
}

/// The parts that the arguments name, or all of them if there is no argument.
pub fn chosen_parts<T, const N: usize>(parts: [(&str, T); N]) -> anyhow::Result<Vec<T>> {
    let (wanted, names) = (arguments(), parts.each_ref().map(|(name, _)| *name));
    if let Some(other) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        anyhow::bail!("there is no part {other}; there are {}", names.join(", "));
    }
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|it| it == name);
    Ok(parts.into_iter().filter(|(name, _)| is_wanted(name)).map(|(_, part)| part).collect())
}

/// The arguments, less the one that `cargo bench` adds.
pub fn arguments() -> Vec<String> {
    std::env::args().skip(1).filter(|argument| argument != "--bench").collect()
}
