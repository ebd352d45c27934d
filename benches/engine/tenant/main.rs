//! What the probe costs a job that saturates the GPU, and what that job costs the probe's
//! figures. Needs a GPU and 12 cores. Arguments pick parts by name.

mod cluster;
#[path = "../../common/mod.rs"]
mod common;
mod job;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use cluster::Cluster;
use common::{Interval, verdict};
use job::Tenant;
use rdmapulse::config::{Config, Rdma};
use rdmapulse::daemon::port::hardware::Hardware;
use rdmapulse::engine::gpu::cuda::driver::Cuda;
use rdmapulse::engine::gpu::queue_pair::Attachment;
use rdmapulse::engine::kinds::{Engine, QueueMemory, Registration};
use rdmapulse::engine::loopback::Loopback;
use rdmapulse::engine::port_engine::{KernelSetup, PortEngine};
use rdmapulse::measure::ping::outcome::Outcome;
use rdmapulse::measure::ping::spec::Spec;
use rdmapulse::rdma::emulated::impairments::Impairments;
use tokio::time::sleep;

const PEERS: usize = 4;
const ROUNDS: usize = 6;
const SECOND: Duration = Duration::from_secs(1);
/// Runs the default burst more often, for figures that need many pings.
const FREQUENT_BURSTS: [(&str, &str); 3] =
    [("PROBES__0__INTERVAL", "40ms"), ("GPU__BUDGET", "1"), ("RDMA__ACK_TIMEOUT", "12")];

async fn memory(hardware: &Hardware) -> Result<()> {
    let nvml = nvml_wrapper::Nvml::init()?;
    let used = || anyhow::Ok(nvml.device_by_index(0)?.memory_info()?.used as f64 / f64::from(1 << 20));
    let before = used()?;
    let cluster = Cluster::start(hardware, PEERS, &[]).await?;
    sleep(2 * SECOND).await;
    let held = used()? - before;
    cluster.run(Duration::ZERO).await;
    sleep(SECOND).await;
    println!(
        "GPU memory: {held:.0} MiB held, {:.0} MiB after; target 300 MiB {}",
        used()? - before,
        verdict(held <= 300.0)
    );
    Ok(())
}

/// With `loss`, each period begins at the moment when RDMA is cut.
async fn throughput(hardware: &Hardware, loss: f64) -> Result<()> {
    let mut tenant = Tenant::start()?;
    let (mut lost, mut charged, mut stall, mut natural_stall, mut sent) = (Vec::new(), Vec::new(), 0_f64, 0_f64, 0);
    let (length, busy) = (5 * SECOND, || hardware.gpus.usage().values().map(|usage| usage.busy).sum::<Duration>());
    for _ in 0..ROUNDS {
        tenant.period()?;
        sleep(2 * SECOND).await;
        let off = tenant.period()?;
        let cluster = Cluster::start(hardware, PEERS, &[]).await?;
        sleep(SECOND).await;
        cluster.inject(Impairments { loss, ..Impairments::default() });
        let before = (tenant.period()?, busy()).1;
        sleep(length).await;
        let on = tenant.period()?;
        charged.push(100.0 * (busy() - before).div_duration_f64(length));
        sent += cluster.run(Duration::ZERO).await.sent();
        lost.push(100.0 * (1.0 - off.mean_gap / on.mean_gap));
        (stall, natural_stall) =
            (stall.max(on.longest_gap - off.mean_gap), natural_stall.max(off.longest_gap - off.mean_gap));
        sleep(SECOND / 5).await;
    }
    let (lost, case) = (Interval::of(&lost), if loss > 0.0 { "RDMA dropped" } else { "default config" });
    println!("{case}: the tenant loses {lost} %; target 0.2% {}", verdict(lost.mean <= 0.2));
    println!(
        "  charged {} %; {sent} pings; longest stall {:.2} ms, without the probe {:.2} ms",
        Interval::of(&charged),
        stall * 1e3,
        natural_stall * 1e3
    );
    Ok(())
}

/// Run this part once by itself, and once with an MPS control daemon.
async fn continuous(hardware: &Hardware) -> Result<()> {
    let settings = [("DEDICATED", "true"), ("PROBES__0__CONTINUOUS", "true"), ("PROBES__0__PACE", "100us")];
    let (mut tenant, mut lost, mut coverage) = (Tenant::start()?, Vec::new(), Vec::new());
    for _ in 0..ROUNDS / 2 {
        tenant.period()?;
        sleep(SECOND).await;
        let off = tenant.period()?;
        let cluster = Cluster::start(hardware, 1, &settings).await?;
        sleep(SECOND).await;
        tenant.period()?;
        sleep(3 * SECOND).await;
        lost.push(100.0 * (1.0 - off.mean_gap / tenant.period()?.mean_gap));
        coverage.push(100.0 * cluster.run(Duration::ZERO).await.0[0].figures.coverage);
        sleep(SECOND).await;
    }
    let sharing = if hardware.gpus.inventory()?.gpus[0].mps.is_some() { "under MPS" } else { "without MPS" };
    println!(
        "continuous probe {sharing}: the tenant loses {} %; coverage {} %",
        Interval::of(&lost),
        Interval::of(&coverage)
    );
    Ok(())
}

async fn tail(hardware: &Hardware) -> Result<()> {
    let (mut ratios, mut idle_p99, mut preempted, mut idle_preempted) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let idle = Cluster::start(hardware, PEERS, &FREQUENT_BURSTS).await?.run(3 * SECOND).await;
        let _tenant = Tenant::start()?;
        let busy = Cluster::start(hardware, PEERS, &FREQUENT_BURSTS).await?.run(3 * SECOND).await;
        idle_p99.push(idle.microseconds(|it| it.p99));
        ratios.push(busy.microseconds(|it| it.p99) / idle.microseconds(|it| it.p99));
        preempted.push(busy.percent(Outcome::Preempted));
        idle_preempted.push(idle.percent(Outcome::Preempted));
    }
    let (ratio, preempted) = (Interval::of(&ratios), Interval::of(&preempted));
    let met = verdict(ratio.mean <= 1.2 && preempted.mean <= 1.0);
    println!(
        "p99 beside the tenant: {ratio} times that on an idle GPU ({} us), {preempted} % preempted; target 1.2 and 1% {met}",
        Interval::of(&idle_p99)
    );
    println!(
        "  on an idle GPU, where only the host's threads can be, {} % are preempted",
        Interval::of(&idle_preempted)
    );
    Ok(())
}

async fn faults(hardware: &Hardware) -> Result<()> {
    let _tenant = Tenant::start()?;
    let loss = Impairments { loss: 0.01, ..Impairments::default() };
    let tail = Impairments { tail_share: 0.01, tail: Duration::from_micros(200), ..Impairments::default() };
    for (name, impairments, outcome) in
        [("1% loss", loss, Outcome::Timeout), ("a 1% tail of 200 us", tail, Outcome::Late)]
    {
        let mut shares = Vec::new();
        for _ in 0..ROUNDS {
            let cluster = Cluster::start(hardware, PEERS, &FREQUENT_BURSTS).await?;
            cluster.inject(impairments.clone());
            shares.push(cluster.run(3 * SECOND).await.percent(outcome));
        }
        let share = Interval::of(&shares);
        println!(
            "{name}: {share} % of pings are {outcome:?}; target 0.8% to 1.2% {}",
            verdict((0.8..=1.2).contains(&share.mean))
        );
    }
    Ok(())
}

async fn sharing(hardware: &Hardware) -> Result<()> {
    let _tenant = Tenant::start()?;
    let (mut moves, mut medians) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let median = async |peers| {
            anyhow::Ok(
                Cluster::start(hardware, peers, &FREQUENT_BURSTS).await?.run(SECOND).await.microseconds(|it| it.median),
            )
        };
        let (alone, shared) = (median(1).await?, median(PEERS).await?);
        medians.push(alone);
        moves.push(100.0 * (shared / alone - 1.0));
    }
    let moved = Interval::of(&moves);
    println!(
        "median alone {} us; among 8 pairs it moves {moved} %; target 5% {}",
        Interval::of(&medians),
        verdict(moved.mean.abs() < 5.0)
    );
    Ok(())
}

/// Measures the waits for a launch that `benches/engine/meeting.rs` draws from.
fn launch_waits(hardware: &Hardware) -> Result<()> {
    let _tenant = Tenant::start()?;
    let (info, policy) = (hardware.gpus.inventory()?.gpus.remove(0), Config::default().gpu.policy());
    let (gpu, launcher) = hardware.gpus.open(&info, policy)?;
    let attachment = Attachment {
        gpu,
        engine: Engine::Gpu,
        memory: Registration::Host,
        queues: QueueMemory::Host,
        record_first: false,
    };
    let kernel = Some(KernelSetup { info, attachment, launcher, policy });
    let port_engine = Arc::new(PortEngine { nic: hardware.emulated.clone(), inline: 28, cpus: Vec::new(), kernel });
    let mut loopback = Loopback::connect([port_engine.clone(), port_engine], Spec::default(), Rdma::default().path(0))?;
    let mut waits = Vec::new();
    for _ in 0..401 {
        std::thread::sleep(Duration::from_micros(fastrand::u64(5000..15_000)));
        waits.push(loopback.exchange()?.own.launch_wait.as_micros());
    }
    waits.sort_unstable();
    println!(
        "wait for a launch beside the tenant, every 5th percentile, in us: {:?}",
        waits.iter().step_by(20).collect::<Vec<_>>()
    );
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let parts = common::arguments();
    if parts == [job::ARGUMENT] {
        return job::serve();
    }
    let hardware = Hardware::with(Arc::new(Cuda::default()));
    let gpu = hardware.gpus.inventory()?.gpus.remove(0);
    println!("{}, emulated NIC with a 15 us round trip; means of {ROUNDS} rounds with 95% intervals", gpu.name);
    let all = ["memory", "throughput", "dropped", "continuous", "tail", "faults", "sharing", "turns"].map(String::from);
    for part in if parts.is_empty() { &all[..] } else { &parts } {
        // The context is held between rounds, as a daemon holds it.
        let _context = (part != "memory").then(|| Cuda::context(&gpu)).transpose()?;
        match part.as_str() {
            "memory" => memory(&hardware).await,
            "throughput" => throughput(&hardware, 0.0).await,
            "dropped" => throughput(&hardware, 1.0).await,
            "continuous" => continuous(&hardware).await,
            "tail" => tail(&hardware).await,
            "faults" => faults(&hardware).await,
            "sharing" => sharing(&hardware).await,
            "turns" => launch_waits(&hardware),
            other => anyhow::bail!("there is no part {other}; there are {}", all.join(", ")),
        }?;
    }
    Ok(())
}
