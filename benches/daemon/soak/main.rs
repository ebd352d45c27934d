//! Whether a daemon holds more after many pings and reconnects than it did once warm. It probes a peer and answers it,
//! at 100 times the default rate, while the peer is paused, stopped and killed and the daemon itself is paused. It also
//! runs the background probe, watches control loops that stall and come and go, and is asked for its incidents.
//!
//!     cargo bench --bench soak -- emulated [LENGTH [RECONNECTS]]
//!     cargo bench --bench soak -- gpu 5m 200
//!     SOFT_ROCE_TIMEOUT=2400 scripts/soft-roce --cargo bench --bench soak -- soft-roce

#[path = "../../common/mod.rs"]
mod common;
mod loops;
mod resources;

use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use common::harness::{Daemon, NodeSetup};
use common::{arguments, verdict};
use loops::Loops;
use nvml_wrapper::Nvml;
use resources::Usage;
use rustix::process::Signal;

/// The default probe and the background probe.
const PROBES: f64 = 2.0;
const TOLERANCE: f64 = 0.05;
/// The first of these parts of a run warms up. The second is compared with the last.
const PARTS: u32 = 6;
const SAMPLES_PER_PART: u32 = 15;

/// Two daemons that probe each other. The first is the one that is measured.
fn start(setting: &str) -> anyhow::Result<[Daemon; 2]> {
    let (often, in_bulk) = ("interval = '10ms'\nburst = 32", "interval = '100ms'\nburst = 320");
    let (configs, probes) = match setting {
        // So that two cores will do, each end has its own, and the peer's bursts seldom fall on the daemon's.
        "emulated" => (["cpu.affinity = [0]", "cpu.affinity = [1]"], [often, "interval = '1s'"]),
        "gpu" => (["gpu = { engine = 'gpu', budget = '100%' }", ""], [often; 2]),
        // The virtual machine's emulated cores cannot book a hundred bursts a second.
        "soft-roce" => (["rdma.devices = ['rxe0']", "rdma.devices = ['rxe1']"], [in_bulk, "interval = '1s'"]),
        _ => bail!("give emulated, gpu or soft-roce; then a length and a number of reconnects, or neither"),
    };
    // A window and a baseline that are full within the warm-up.
    let shared = "state_dir = 'state'\nmetrics.window = '30s'\nbaseline = { learn = '20s', window = '10s' }";
    let limits = if setting == "emulated" { "deadline = '50us'\ntimeout = '10ms'" } else { "" };
    let [a, b] = [0, 1].map(|end| {
        let setup = NodeSetup::new(["a", "b"][end]).with_default_background().with(shared).with(configs[end]);
        setup.with_probes(probes[end]).with_probes(limits)
    });
    let a = a.with(loops::CONFIG);
    let addresses = [a.address(), b.address()];
    Ok([a.probing(&addresses[1..]).start(), b.probing(&addresses[..1]).start()])
}

/// Ends the connections of both daemons, and waits until both have reconnected.
fn disrupt([a, b]: &mut [Daemon; 2], round: u32, has_gpu: bool) {
    let pause =
        |daemon: &Daemon, scope: &str| ["pause", "resume"].map(|order| daemon.post_ok(&format!("/-/{order}{scope}")));
    let before = a.metrics().sum("reconnects_total");
    match round % 4 {
        // A pause of the whole node would replace the process, and what it has leaked with it.
        0 => drop(pause(a, if has_gpu { "?gpu=all" } else { "" })),
        1 => drop(pause(b, "")),
        kind => {
            b.stop(if kind == 2 { Signal::KILL } else { Signal::TERM });
            b.start_again();
        }
    }
    a.until("a reconnect", |it| {
        it.sum("reconnects_total") > before && it.sum("pair_up") == PROBES && it.sum("control_connections") == PROBES
    });
}

/// How many incidents the daemon tells of, from that long ago until now.
fn incidents(daemon: &Daemon, since: &str) -> anyhow::Result<usize> {
    let (_, text) = daemon.get(&format!("/api/v1/incidents?since={since}"));
    Ok(serde_json::from_str::<serde_json::Value>(&text)?["incidents"].as_array().context(text)?.len())
}

fn median(samples: &[Usage], name: &str) -> f64 {
    let mut values: Vec<_> = samples.iter().map(|sample| sample[name]).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> anyhow::Result<ExitCode> {
    let arguments = arguments();
    let argument = |index: usize, default| arguments.get(index).map_or(default, String::as_str);
    let (setting, length) = (argument(0, "emulated"), humantime::parse_duration(argument(1, "30m"))?);
    let rounds: u32 = argument(2, "1000").parse()?;
    anyhow::ensure!(rounds >= PARTS, "give {PARTS} reconnects at least");
    let nvml = (setting == "gpu").then(Nvml::init).transpose().context("this needs an NVIDIA GPU")?;

    let mut daemons = start(setting)?;
    daemons[0].until("both probes", |it| it.sum("pair_up") == PROBES);
    let mut loops = Loops::start(&daemons[0].setup);
    let (began, mut parts) = (Instant::now(), vec![Vec::new(); PARTS as usize]);
    for round in 0..rounds {
        disrupt(&mut daemons, round, nvml.is_some());
        loops.disrupt(&daemons[0].setup, round)?;
        incidents(&daemons[0], "1m")?;
        let is_sampled = round % (rounds / PARTS / SAMPLES_PER_PART).max(1) == 0;
        let settling = if is_sampled { Duration::from_millis(300) } else { Duration::ZERO };
        sleep((length * (round + 1) / rounds).saturating_sub(began.elapsed()).max(settling));
        if is_sampled {
            parts[(round * PARTS / rounds) as usize].push(resources::usage(
                &daemons[0],
                setting != "soft-roce",
                nvml.as_ref(),
            )?);
        }
    }

    let (metrics, seconds) = (daemons[0].metrics(), began.elapsed().as_secs_f64());
    let [pings, reconnects] = ["pings_total", "reconnects_total"].map(|name| metrics.sum(name));
    println!(
        "{setting}, {seconds:.0} s: {reconnects} reconnects, {pings} pings sent of {} scheduled",
        metrics.scheduled()
    );
    let (cycles, incidents) = (metrics.sum("loop_cycles_total{loop=listed}"), incidents(&daemons[0], "7d")?);
    println!("  {cycles} cycles of the listed loop, and {incidents} incidents");
    anyhow::ensure!(cycles > 0.0 && incidents > 0, "the daemon saw no loop or no incident");
    let mut status = ExitCode::SUCCESS;
    for name in parts[0][0].keys() {
        let medians: Vec<_> = parts.iter().map(|samples| median(samples, name)).collect();
        let growth = medians[medians.len() - 1] / medians[1] - 1.0;
        let is_met = growth.abs() <= TOLERANCE;
        println!("  {name}: {medians:?}, {:+.1}% since warm; {}", 100.0 * growth, verdict(is_met));
        if !is_met {
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}
