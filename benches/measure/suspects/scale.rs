//! What `probe` takes on many real daemons.

use std::time::Instant;

use anyhow::Result;
use serde_json::Value;

use crate::common::harness::{NodeSetup, rdmapulse, start_mesh};
use crate::common::verdict;

pub fn probe() -> Result<()> {
    let config = "rdma.devices = ['emulated:1', 'emulated:2']\npeers.fanout = 1";
    let setup = |node| NodeSetup::new(&format!("n{node}")).with(config).with_probes("interval = '1s'\nburst = 32");
    let daemons = start_mesh((0..64).map(setup));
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
