//! The background probe against its targets, on the emulated NIC: what it sees, what it costs, and how its pairs
//! disturb each other.

#[path = "../common/mod.rs"]
mod common;

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use common::daemon::{Daemon, scrape, sum};
use common::{chosen_parts, free_addresses, star, verdict};
use rdmapulse::config::Rdma;
use rdmapulse::config::background::Background;
use rdmapulse::engine::background::reads::BackgroundReads;
use rdmapulse::engine::background::threads::BackgroundThreads;
use rdmapulse::engine::loopback::Loopback;
use rdmapulse::engine::port_engine::PortEngine;
use rdmapulse::measure::ping::outcome::Ping;
use rdmapulse::measure::stats::counts::Counts;
use rdmapulse::rdma::emulated::Emulated;
use rdmapulse::rdma::emulated::impairments::Impairments;

const MS: Duration = Duration::from_millis(1);
/// Each way, for a round trip of 5 us.
const DELAY: Duration = Duration::from_nanos(2500);

/// Some pairs on one emulated NIC and one thread, with the default settings.
struct Pairs {
    nic: Arc<Emulated>,
    reads: Vec<BackgroundReads>,
}

impl Pairs {
    fn start(count: usize) -> anyhow::Result<Self> {
        let (nic, threads) = (Arc::new(Emulated::default()), BackgroundThreads::default());
        nic.set(&Impairments { delay: DELAY, ..Impairments::default() });
        let engine = Arc::new(PortEngine { nic: nic.clone(), inline: 0, cpus: Vec::new(), kernel: None });
        let spec = Background::default().probe().expect("it is on by default").spec();
        let mut reads = Vec::new();
        for _ in 0..count {
            let ends = Loopback::connect([engine.clone(), engine.clone()], spec, Rdma::default().path(0))?;
            reads.push(threads.start(ends.into_read_link()?));
        }
        sleep(300 * MS);
        reads.iter_mut().for_each(|reads| drop(reads.take()));
        Ok(Self { nic, reads })
    }

    /// Adds this much to each READ that is posted from now on.
    fn add(&self, tail: Duration) {
        self.nic.set(&Impairments { delay: DELAY, tail, tail_share: 1.0, ..Impairments::default() });
    }
}

fn stalls() -> anyhow::Result<()> {
    const STALLS: u32 = 1000;
    const LENGTH: Duration = Duration::from_millis(50);
    let mut pairs = Pairs::start(1)?;
    let (mut seen, mut well_timed) = (0, 0);
    for _ in 0..STALLS {
        let end = Instant::now() + LENGTH;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            pairs.add(left);
            sleep(left.min(MS / 10));
        }
        pairs.add(Duration::ZERO);
        sleep(10 * MS);
        let results = pairs.reads[0].take();
        let longest = results.burst.pings.iter().filter(|ping| ping.misses() > 0).map(|ping| ping.rtt_ns).max();
        seen += u32::from(longest.is_some());
        well_timed += u32::from(longest.is_some_and(|ns| Duration::from_nanos(ns).abs_diff(LENGTH) <= 25 * MS));
    }
    let [seen, well_timed] = [seen, well_timed].map(|count| 100.0 * f64::from(count) / f64::from(STALLS));
    println!("{STALLS} stalls of {LENGTH:?}: {seen:.1}% seen; target 99% {}", verdict(seen >= 99.0));
    println!("  {well_timed:.1}% timed within 25 ms; target 90% {}", verdict(well_timed >= 90.0));
    Ok(())
}

fn shares() -> anyhow::Result<()> {
    let mut pairs = Pairs::start(1)?;
    for (period_ms, from_ms, slow_ms, added_ms) in [(1000, 650, 200, 40), (1000, 150, 200, 40), (130, 0, 65, 2)] {
        let began = Instant::now();
        let mut slow_for = Duration::ZERO;
        pairs.reads[0].take();
        for period in 0..60_000 / period_ms {
            sleep((began + (period * period_ms + from_ms) * MS).saturating_duration_since(Instant::now()));
            let slow_since = Instant::now();
            pairs.add(added_ms * MS);
            sleep(slow_ms * MS);
            pairs.add(Duration::ZERO);
            slow_for += slow_since.elapsed();
        }
        sleep((began + 60_000 * MS).saturating_duration_since(Instant::now()));
        let truth = slow_for.div_duration_f64(began.elapsed());
        let read = Counts::of(&pairs.reads[0].take().burst).slo().miss_ratio();
        println!(
            "{added_ms} ms slower from {from_ms} ms of each {period_ms} ms: reads {:.1}% of a true {:.1}%; target within a tenth {}",
            100.0 * read,
            100.0 * truth,
            verdict((read / truth - 1.0).abs() <= 0.1)
        );
    }
    Ok(())
}

fn median_us(count: usize) -> anyhow::Result<f64> {
    let mut pairs = Pairs::start(count)?;
    sleep(5000 * MS);
    let mut times = Vec::from_iter(pairs.reads[0].take().burst.pings.iter().filter_map(Ping::sample_ns));
    times.sort_unstable();
    Ok(times[times.len() / 2] as f64 / 1e3)
}

fn disturbance() -> anyhow::Result<()> {
    for _ in 0..3 {
        let (alone, among_40) = (median_us(1)?, median_us(40)?);
        println!(
            "median of 5 us READs: {alone:.2} us alone, {among_40:.2} us among 40; target 0.3 us more {}",
            verdict(among_40 - alone <= 0.3)
        );
    }
    Ok(())
}

/// A daemon with 8 ports that probes 4 peers and answers them, with no other probe.
fn cpu() -> anyhow::Result<()> {
    let mut addresses = free_addresses(6);
    let http = addresses.remove(5);
    let ports = Vec::from_iter((1..=8).map(|port| format!("emulated:{port}"))).join(",");
    let config = tempfile::NamedTempFile::new()?;
    std::fs::write(&config, "probes = []")?;
    let start = |index: usize| {
        let mut own = vec![
            ("CONFIG", config.path().display().to_string()),
            ("RDMA__DEVICES", ports.clone()),
            ("EMULATED__DELAY", format!("{}ns", DELAY.as_nanos())),
        ];
        own.extend((index == 0).then(|| ("HTTP__LISTEN", http.to_string())));
        let own = own.into_iter().map(|(key, value)| (format!("RDMAPULSE_{key}"), value));
        Daemon::start(star(&addresses, index).into_iter().chain(own))
    };
    let daemons = (0..5).map(start).collect::<Result<Vec<_>, _>>()?;
    sleep(5000 * MS);
    let before = scrape(http)?;
    let (began, cpu_before) = (Instant::now(), daemons[0].cpu_seconds()?);
    sleep(60_000 * MS);
    let (seconds, cpu) = (began.elapsed().as_secs_f64(), daemons[0].cpu_seconds()? - cpu_before);
    let after = scrape(http)?;
    anyhow::ensure!(sum(&after, "rdmapulse_pair_up", "") == 32.0, "not all pairs are up");
    let rate = |name| (sum(&after, name, "") - sum(&before, name, "")) / seconds;
    let percent = 100.0 * cpu / seconds;
    println!(
        "8 ports and 4 peers, {:.0} pings a second: {percent:.2}% of a core, {:.2}% of it polling; target 2% {}",
        rate("rdmapulse_pings_total"),
        100.0 * rate("rdmapulse_polling_seconds_total"),
        verdict(percent <= 2.0)
    );
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let _inside = runtime.enter();
    let parts = [("stalls", stalls as fn() -> _), ("shares", shares), ("disturbance", disturbance), ("cpu", cpu)];
    println!("The NIC is EMULATED.");
    chosen_parts(parts)?.into_iter().try_for_each(|part| part())
}
