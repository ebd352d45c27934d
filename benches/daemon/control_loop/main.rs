//! What reporting costs a resident loop and the daemon, and what the probe costs that loop as a client of its MPS
//! server. Needs a GPU, nvcc and nvidia-cuda-mps-control. Arguments pick parts by name.

#[path = "../../common/mod.rs"]
mod common;

use std::process::Command;

use anyhow::{Result, ensure};
use common::harness::control_loop::{Mps, build, loops_in_memory};
use common::harness::{Daemon, Metrics, NodeSetup};
use common::{Interval, verdict};
use serde_json::Value;

const SECONDS: u64 = 60;
const DEFAULT_PROBE: &str = "interval = '1s'\nburst = 32\ndeadline = '50us'\ntimeout = '10ms'";

fn resident(setup: &NodeSetup, period_ns: u64, seconds: u64) -> Command {
    let mut command = Command::new(build(setup, "nvcc -arch=native", "resident.cu", include_str!("resident.cu")));
    command.args([period_ns, seconds].map(|it| it.to_string())).envs(setup.shared_with_loops());
    command
}

fn figures(mut resident: Command) -> Result<Vec<Value>> {
    let output = resident.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<_, _>>()?)
}

fn number(figures: &Value, name: &str) -> f64 {
    figures[name].as_f64().unwrap_or(f64::NAN)
}

fn record() -> Result<()> {
    let setup = NodeSetup::new("a");
    let _loops = loops_in_memory(&setup);
    let rounds = figures(resident(&setup, 10_000, 0))?;
    let [paced, flat_out] = ["paced_ns", "back_to_back_ns"]
        .map(|name| Interval::of(&Vec::from_iter(rounds.iter().map(|it| number(it, name) / 1e3))));
    println!("one record adds {paced} us to a cycle at 100 kHz; target 0.05 {}", verdict(paced.mean <= 0.05));
    println!("  and {flat_out} us to cycles that run back to back, each with a read across PCIe");
    Ok(())
}

/// A daemon with the default config but for `changes`, and a peer on the `cpu` engine.
fn beside_a_peer(changes: &str) -> (NodeSetup, Daemon) {
    let peer = NodeSetup::new("b").with("dedicated = true\nemulated.delay = '7500ns'").start();
    let setup = NodeSetup::new("a").with_probes(DEFAULT_PROBE).with("gpu.engine = 'auto'\nemulated.delay = '7500ns'");
    (setup.with(changes).probing(&[peer.address()]), peer)
}

/// Runs the loop beside `daemon`. Returns the loop's own figures, a scrape from before and one from after.
fn watch(daemon: &Daemon, period_ns: u64) -> Result<(Value, Metrics, Metrics)> {
    let resident = resident(&daemon.setup, period_ns, SECONDS);
    let before = daemon.until("pings from the GPU", |it| it.sum("rtt_seconds_count{engine=gpu}") > 0.0);
    let own = figures(resident)?.remove(0);
    let is_read = |it: &Metrics| it.sum("loop_cycles_total") >= number(&own, "cycles");
    let after = daemon.until("the last cycles", is_read);
    Ok((own, before, after))
}

/// The control: what the loop misses on this host with no daemon at all.
fn alone() -> Result<()> {
    let setup = NodeSetup::new("a");
    let _loops = loops_in_memory(&setup);
    let own = figures(resident(&setup, 10_000, SECONDS / 3))?.remove(0);
    println!(
        "100 kHz for {} s with no daemon: {} cycles missed, the slowest took {} ns",
        SECONDS / 3,
        own["missed"],
        own["1"]
    );
    Ok(())
}

fn fast() -> Result<()> {
    let (setup, _peer) = beside_a_peer("");
    let _loops = loops_in_memory(&setup);
    let daemon = setup.start();
    let (own, before, after) = watch(&daemon, 10_000)?;
    let (cycles, lost) = (number(&own, "cycles"), after.sum("loop_cycles_total{result=unjudged}"));
    let sums_differ = (after.sum("loop_rtt_seconds_sum") * 1e9 / number(&own, "sum_ns") - 1.0).abs();
    let is_whole = lost == 0.0 && after.sum("loop_rtt_seconds_count") == cycles && sums_differ < 1e-8;
    println!(
        "100 kHz for {SECONDS} s without MPS: {cycles} cycles, {lost} lost, sums differ by {sums_differ:.0e}; {}",
        verdict(is_whole)
    );
    let (missed, counted) = (number(&own, "missed"), after.sum("loop_cycles_total{result=missed}"));
    let engines = after.values("environment_info", "engine");
    println!(
        "  the loop missed {missed} and the daemon counted {counted}, on the engine {engines:?}; {}",
        verdict(missed == 0.0)
    );
    let cpu = 100.0 * after.since(&before, "process_cpu_seconds_total") / SECONDS as f64;
    println!("  the whole daemon took {cpu:.2}% of a core; target 2% {}", verdict(cpu <= 2.0));
    let errors = ["0", "0.5", "0.9", "0.99", "0.999", "1"].map(|quantile| {
        let shown = after.sum(&format!("loop_rtt_window_seconds{{quantile={quantile}}}")) * 1e9;
        println!("  quantile {quantile}: {shown:.0} ns, and {} in the loop's own list", own[quantile]);
        100.0 * (shown / number(&own, quantile) - 1.0).abs()
    });
    let worst = errors.into_iter().max_by(f64::total_cmp).unwrap_or(f64::NAN);
    println!("  quantiles are within {worst:.2}%; target 1% {}", verdict(worst <= 1.0));
    Ok(())
}

fn under_mps(name: &str, changes: &str) -> Result<()> {
    let (setup, _peer) = beside_a_peer(changes);
    let (_loops, mps) = (loops_in_memory(&setup), Mps::start(&setup));
    let mut daemon = setup.start();
    let (own, before, after) = watch(&daemon, 100_000)?;
    daemon.stop(rustix::process::Signal::TERM);
    drop(mps);
    ensure!(after.sum("environment_info{engine=gpu,mps=true}") == 1.0, "the daemon did not stay on the GPU");
    let [all, unjudged] = ["", "{result=unjudged}"].map(|it| after.since(&before, &format!("slo_pings_total{it}")));
    let (missed, coverage) = (number(&own, "missed"), 100.0 * (1.0 - unjudged / all));
    println!(
        "10 kHz for {SECONDS} s beside {name} under MPS: {missed} cycles missed, the slowest took {:.2} us; {}",
        number(&own, "1") / 1e3,
        verdict(missed == 0.0)
    );
    println!("  the probe's coverage is {coverage:.2}% of {all} pings; target 99% {}", verdict(coverage > 99.0));
    Ok(())
}

fn main() -> Result<()> {
    const CONTINUOUS: &str = "dedicated = true\nprobes = [{ continuous = true, pace = '100us' }]";
    type Part = fn() -> Result<()>;
    let parts: [(_, Part); 5] = [
        ("record", record),
        ("alone", alone),
        ("fast", fast),
        ("default", || under_mps("the default probe", "")),
        ("continuous", || under_mps("a continuous probe", CONTINUOUS)),
    ];
    common::chosen_parts(parts)?.into_iter().try_for_each(|part| part())
}
