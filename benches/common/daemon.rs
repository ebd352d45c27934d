//! The real binary, or the one that `RDMAPULSE_TEST_BINARY` names, and what it costs.

use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use anyhow::Context;

/// A daemon that ends with its benchmark.
pub struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Daemon {
    pub fn start(variables: impl IntoIterator<Item = (String, String)>) -> std::io::Result<Self> {
        let other = std::env::var_os("RDMAPULSE_TEST_BINARY");
        let mut command = Command::new(other.unwrap_or(env!("CARGO_BIN_EXE_rdmapulse").into()));
        command.arg("run").envs(variables).stderr(Stdio::null()).spawn().map(Self)
    }

    fn read(&self, file: &str) -> anyhow::Result<String> {
        Ok(std::fs::read_to_string(format!("/proc/{}/{file}", self.0.id()))?)
    }

    pub fn cpu_seconds(&self) -> anyhow::Result<f64> {
        let ticks = self.read("stat")?.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
    }

    pub fn peak_mebibytes(&self) -> anyhow::Result<f64> {
        let status = self.read("status")?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        Ok(kibibytes.context("no VmHWM")?.parse::<f64>()? / 1024.0)
    }
}

pub fn scrape(http: SocketAddr) -> anyhow::Result<String> {
    let mut response = ureq::get(format!("http://{http}/metrics")).config().proxy(None).build().call()?;
    Ok(response.body_mut().with_config().limit(1 << 30).read_to_string()?)
}

/// The sum of the samples in `metrics` whose lines start with `name` and hold `label`.
pub fn sum(metrics: &str, name: &str, label: &str) -> f64 {
    let lines = metrics.lines().filter(|line| line.starts_with(name) && line.contains(label));
    lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}
