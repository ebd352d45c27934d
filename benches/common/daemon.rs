//! Runs the real binary, or the one that `RDMAPULSE_TEST_BINARY` names, and reads what it costs.

use std::net::SocketAddr;
use std::process::Stdio;

use anyhow::Context;

use super::harness::{Process, rdmapulse};

/// A daemon that ends with its benchmark.
pub struct Daemon(Process);

impl Daemon {
    pub fn start(variables: impl IntoIterator<Item = (String, String)>) -> std::io::Result<Self> {
        rdmapulse(&["run"]).envs(variables).stderr(Stdio::null()).spawn().map(Process).map(Self)
    }

    fn pid(&self) -> u32 {
        self.0.0.id()
    }

    pub fn cpu_seconds(&self) -> anyhow::Result<f64> {
        stat_seconds(self.pid(), 13)
    }

    pub fn peak_mebibytes(&self) -> anyhow::Result<f64> {
        Ok(proc_status(self.pid(), "VmHWM")? / 1024.0)
    }
}

/// The sum of a user time and a system time in /proc/PID/stat. `first_field` counts from zero.
pub fn stat_seconds(pid: u32, first_field: usize) -> anyhow::Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let ticks = stat.split(' ').skip(first_field).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
}

/// The number that /proc/PID/status gives for `key`.
pub fn proc_status(pid: u32, key: &str) -> anyhow::Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')?.split_whitespace().next());
    Ok(value.with_context(|| format!("no {key}"))?.parse()?)
}

pub fn scrape(http: SocketAddr) -> anyhow::Result<String> {
    get(http, "/metrics")
}

pub fn get(http: SocketAddr, route: &str) -> anyhow::Result<String> {
    let mut response = ureq::get(format!("http://{http}{route}")).config().proxy(None).build().call()?;
    Ok(response.body_mut().with_config().limit(1 << 30).read_to_string()?)
}

/// The sum of the samples in `metrics` whose lines start with `name` and hold `label`.
pub fn sum(metrics: &str, name: &str, label: &str) -> f64 {
    let lines = metrics.lines().filter(|line| line.starts_with(name) && line.contains(label));
    lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}
