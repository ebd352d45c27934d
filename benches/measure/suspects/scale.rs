//! What `probe` takes on many real daemons.

use std::time::Instant;

use anyhow::Result;
use serde_json::Value;

use crate::common::harness::{NodeSetup, rdmapulse};
use crate::common::verdict;

pub fn probe() -> Result<()> {
    let config = "rdma.devices = ['emulated:1', 'emulated:2']\npeers.fanout = 1";
    let setups: Vec<_> = (0..64)
        .map(|node| NodeSetup::new(&format!("n{node}")).with(config).with_probes("interval = '1s'\nburst = 32"))
        .collect();
    let addresses: Vec<_> = setups.iter().map(NodeSetup::address).collect();
    let daemons: Vec<_> = setups.into_iter().map(|setup| setup.probing(&addresses).start()).collect();
    let (hosts, began) = (daemons.iter().map(|it| it.http.to_string()), Instant::now());
    let output = rdmapulse(&["probe", "--json"]).args(hosts).output()?;
    let (seconds, report) = (began.elapsed().as_secs_f64(), serde_json::from_slice::<Value>(&output.stdout)?);
    let met = verdict(seconds <= 30.0 && report["verdict"] == "healthy");
    println!(
        "probe of 64 daemons on two emulated rails: {} pairs, {}, in {seconds:.1} s; target 30 {met}",
        report["pairs"], report["verdict"]
    );
    report["suspects"].as_array().into_iter().flatten().for_each(|suspect| println!("  {suspect}"));
    Ok(())
}
