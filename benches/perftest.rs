//! The `cpu` engine's median round trip beside `ib_write_lat`'s, from rxe0 to rxe1. It needs
//! Debian's perftest, and a quiet machine:
//!
//!     scripts/soft-roce --cargo bench --bench perftest

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rdmapulse::config::Rdma;
use rdmapulse::engine::loopback::Loopback;
use rdmapulse::engine::rig::Rig;
use rdmapulse::host::Host;
use rdmapulse::nic::port::PortName;
use rdmapulse::nic::verbs::Verbs;
use rdmapulse::ping::spec::Spec;

const DEVICES: [&str; 2] = ["rxe0", "rxe1"];
/// The guest's IPv4 addresses.
const GID_INDEX: u8 = 1;
const SIZE: u32 = 8;
/// perftest turns inlining off on a device that it does not know, such as Soft-RoCE, so neither has it.
const INLINE: u32 = 0;
const ITERATIONS: u32 = 5000;
const RUNS: usize = 20;
/// By the sign test, the 6th and 15th of 20 values hold their true median with 95.9% confidence.
/// It takes no harm from the odd run in which both ends share a core.
const INTERVAL: [usize; 2] = [5, 14];

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

fn median(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// The median round trip in microseconds, on new queue pairs. Preempted pings count, as in perftest.
fn ours() -> Result<f64> {
    let rigs = DEVICES.map(|device| {
        let nic = Verbs::new(Host::live(), PortName { device: device.into(), port: 1 }, Some(GID_INDEX));
        Arc::new(Rig { nic: Arc::new(nic), inline: INLINE, cpus: Vec::new(), kernel: None })
    });
    let timeout = Duration::from_secs(1);
    let spec = Spec { size: SIZE, burst: ITERATIONS, deadline: timeout, timeout, ..Spec::default() };
    let pings = Loopback::connect(rigs, spec, Rdma::default().path(0))?.exchange()?.burst.pings;
    ensure!(pings.len() == ITERATIONS as usize, "only {} pings were sent; is the machine busy?", pings.len());
    Ok(median(&sorted(pings.iter().map(|ping| ping.rtt_ns as f64 / 1e3))))
}

fn ib_write_lat(device: &str) -> Command {
    let mut command = Command::new("ib_write_lat");
    command.args(format!("-F -d {device} -x {GID_INDEX} -s {SIZE} -n {ITERATIONS}").split(' '));
    command
}

fn server_is_listening() -> bool {
    // Port 18515, in state LISTEN.
    let listens = |line: &str| line.contains(":4853 ") && line.contains(" 0A ");
    ["/proc/net/tcp", "/proc/net/tcp6"].iter().flat_map(std::fs::read_to_string).any(|table| table.lines().any(listens))
}

/// The same of perftest, whose `t_typical` is half of that.
fn perftest() -> Result<f64> {
    let mut server = ib_write_lat(DEVICES[1]).stdout(Stdio::null()).spawn().context("install perftest")?;
    let began = Instant::now();
    while !server_is_listening() && began.elapsed() < Duration::from_secs(30) {
        std::thread::sleep(Duration::from_millis(50));
    }
    let client = ib_write_lat(DEVICES[0]).arg("127.0.0.1").stderr(Stdio::inherit()).output();
    server.kill().and_then(|()| server.wait())?;

    let text = String::from_utf8(client?.stdout)?;
    let inline = text.lines().find(|line| line.contains("Max inline data")).and_then(|line| line.rsplit(' ').next());
    ensure!(inline == Some(&format!("{INLINE}[B]")), "ib_write_lat does not inline {INLINE} B:\n{text}");
    let row = text.lines().skip_while(|line| !line.contains("t_typical")).nth(1);
    let typical = row.and_then(|row| row.split_whitespace().nth(4)?.parse::<f64>().ok());
    Ok(2.0 * typical.with_context(|| format!("ib_write_lat gave no result:\n{text}"))?)
}

fn main() -> Result<()> {
    ensure!(
        Path::new("/run/soft-roce").exists(),
        "run it in the guest: scripts/soft-roce --cargo bench --bench perftest"
    );
    let tools = [ours, perftest, perftest];
    // The emulator translates code at its first use.
    ours().and_then(|_| perftest())?;

    println!("Median round trips in us, of {ITERATIONS} WRITEs of {SIZE} B each way, not inline");
    println!("run  cpu engine  ib_write_lat  ib_write_lat again");
    let mut runs = [[0.0; 3]; RUNS];
    for (number, run) in runs.iter_mut().enumerate() {
        // Each takes its turn at going first.
        for tool in (number..number + tools.len()).map(|turn| turn % tools.len()) {
            run[tool] = tools[tool]()?;
        }
        println!("{:3}  {:10.1}  {:12.1}  {:18.1}", number + 1, run[0], run[1], run[2]);
    }
    let [own, theirs, again] = [0, 1, 2].map(|tool| median(&sorted(runs.iter().map(|run| run[tool]))));
    println!("all  {own:10.1}  {theirs:12.1}  {again:18.1}\n");
    for (name, tool) in [("cpu engine", 0), ("ib_write_lat again, the noise floor,", 2)] {
        let ratios = sorted(runs.iter().map(|run| run[tool] / run[1]));
        let [low, high] = INTERVAL.map(|rank| ratios[rank]);
        println!("{name} over ib_write_lat: {:.3} (95% interval {low:.3} to {high:.3})", median(&ratios));
    }
    Ok(())
}
