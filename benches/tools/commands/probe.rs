//! `probe`, on real daemons with the emulated NIC.

use anyhow::{Result, ensure};

use crate::common::harness::{NodeSetup, start_mesh};
use crate::cost::run;

const NODES: usize = 2;

pub fn among_nodes(scale: usize) -> Result<()> {
    let count = scale * NODES;
    // Only one end of a READ polls, so the daemons need no cores of their own.
    let setup = |number| NodeSetup::new(&format!("node-{number}")).with_probes("op = 'read'\ninterval = '1s'");
    let daemons = start_mesh((0..count).map(setup));
    daemons.iter().for_each(|daemon| drop(daemon.until_gains("pings_total{outcome=ok}", 1)));

    let hosts = Vec::from_iter(daemons.iter().map(|daemon| daemon.http.to_string())).join(",");
    let title = format!("probe among {count} nodes for 5 s");
    let (_, said) = run(&title, &["probe", &hosts, "--duration", "5s", "--json"], &[0, 1, 3])?;
    let report: serde_json::Value = serde_json::from_str(&said)?;
    ensure!(report["nodes"] == count && report["pairs"].as_u64() >= Some(count as u64), "{said:.2000}");
    println!("  {} pairs, {}", report["pairs"], report["verdict"]);
    Ok(())
}
