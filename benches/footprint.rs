//! The CPU and memory of a daemon that probes four peers and answers them, at the default
//! rate, with no CUDA context. The NIC is emulated, and the daemon does its work too.

mod common;

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use common::{free_addresses, star, verdict};

const LENGTH: Duration = Duration::from_secs(60);
const SCRAPE_EVERY: Duration = Duration::from_secs(15);

struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Daemon {
    fn read(&self, file: &str) -> anyhow::Result<String> {
        Ok(std::fs::read_to_string(format!("/proc/{}/{file}", self.0.id()))?)
    }

    fn cpu_seconds(&self) -> anyhow::Result<f64> {
        let ticks = self.read("stat")?.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
    }

    fn peak_mebibytes(&self) -> anyhow::Result<f64> {
        let status = self.read("status")?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        Ok(kibibytes.context("no VmHWM")?.parse::<f64>()? / 1024.0)
    }
}

fn main() -> anyhow::Result<()> {
    let mut addresses = free_addresses(6);
    let http = addresses.remove(5);
    let start = |index| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rdmapulse"));
        command.arg("run").envs(star(&addresses, index)).stderr(Stdio::null());
        command.envs((index == 0).then(|| ("RDMAPULSE_HTTP__LISTEN", http.to_string()))).spawn().map(Daemon)
    };
    let daemons = (0..5).map(start).collect::<Result<Vec<_>, _>>()?;
    std::thread::sleep(Duration::from_secs(5));

    let (began, before) = (Instant::now(), daemons[0].cpu_seconds()?);
    let mut metrics = String::new();
    while began.elapsed() < LENGTH {
        std::thread::sleep(SCRAPE_EVERY);
        metrics = ureq::get(format!("http://{http}/metrics")).call()?.body_mut().read_to_string()?;
    }
    let percent = 100.0 * (daemons[0].cpu_seconds()? - before) / began.elapsed().as_secs_f64();
    let values = |name: &str| -> f64 {
        metrics
            .lines()
            .filter(|line| line.starts_with(name))
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .sum()
    };
    anyhow::ensure!(
        values("rdmapulse_pair_up") == 4.0 && values("rdmapulse_control_connections") == 4.0,
        "not all pairs are up"
    );
    let (sent, unsent, memory) =
        (values("rdmapulse_pings_total"), values("rdmapulse_pings_unsent_total"), daemons[0].peak_mebibytes()?);
    println!("4 pairs out and 4 in for {LENGTH:?}: {sent} pings sent, {unsent} unsent");
    println!("CPU: {percent:.2}% of a core; target 1% {}", verdict(percent < 1.0));
    println!("peak RSS: {memory:.1} MiB; target 20 MiB {}", verdict(memory < 20.0));
    Ok(())
}
