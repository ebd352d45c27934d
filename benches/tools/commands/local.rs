//! The commands that read no daemon over HTTP.

use std::fmt::Write;

use anyhow::Result;

use crate::common::harness::NodeSetup;
use crate::cost::run;

const ROWS: usize = 1_000_000;
const MEMBERS: usize = 1000;
const PINGS: usize = 100_000;
const PINGS_OF_ORDERING: usize = 2000;

pub fn commands(scale: usize) -> Result<()> {
    let setup = NodeSetup::new("a").with(&format!("peers.static = ['gpu-[00001-{:05}]']", scale * MEMBERS));
    let [config, times] = ["config.toml", "times.csv"].map(|name| setup.path(name).display().to_string());
    std::fs::write(&config, setup.text())?;
    run(&format!("check with {} members", scale * MEMBERS), &["check", "--config", &config], &[0])?;

    let (mut text, mut random) = (String::from("shot,latency_us\n"), fastrand::Rng::with_seed(1));
    (0..scale * ROWS).try_for_each(|row| writeln!(text, "{row},{:.3}", 3.0 + random.f64()))?;
    std::fs::write(&times, text)?;
    run(&format!("report of {} rows", scale * ROWS), &["report", &times, "--deadline", "6us"], &[0])?;

    let (server, pings) = (NodeSetup::new("b").with("dedicated = true").start(), (scale * PINGS).to_string());
    let target = [server.address().to_string()];
    let bench = ["bench", &target[0], "-d", "emulated", "--engine", "cpu", "--op", "read", "-n", &pings];
    run(&format!("bench of {pings} READs on the emulated NIC"), &bench, &[0])?;
    let pings = (scale * PINGS_OF_ORDERING).to_string();
    let ordering = ["ordering", &target[0], "-d", "emulated", "-n", &pings];
    run(&format!("ordering with {pings} pings for each measure, on the emulated NIC"), &ordering, &[0, 3])?;
    if scale == 1 {
        run("doctor", &["doctor"], &[0, 1])?;
    }
    Ok(())
}
