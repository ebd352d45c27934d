//! What scale costs: choosing peers among 10,000, and one daemon with many pairs on the emulated NIC.
//! Arguments pick parts by name. A `write` keeps both ends polling, so its peers need cores of their own.

#[path = "../common/mod.rs"]
mod common;

use std::time::{Duration, Instant};

use common::daemon::{Daemon, scrape, sum};
use common::{chosen_parts, free_addresses, star, verdict};
use rdmapulse::config::background::Background;
use rdmapulse::daemon::members::assignment;
use rdmapulse::daemon::members::member::Member;

type Part = fn() -> anyhow::Result<()>;

const NODES: usize = 10_000;
const FANOUT: usize = 4;
const PEERS: usize = 32;
const RAILS: usize = 8;
/// A window has ten slices whatever its length, so a short one that is full costs as much as a long one.
const WINDOW: &str = "30s";
const WARM_UP: Duration = Duration::from_secs(40);
const SCRAPES: u32 = 5;
const SCRAPE_EVERY: Duration = Duration::from_secs(15);

fn peer_choice() {
    for (layout, rack) in [("no zones", NODES), ("racks of 32", 32), ("one node apart from all", NODES - 1)] {
        let member = |n: usize| Member::listed(format!("gpu-{n:05}").parse().unwrap(), (n / rack).to_string());
        let members: Vec<_> = (0..NODES).map(member).collect();
        let began = Instant::now();
        let targets = assignment::assign(&members, FANOUT);
        let ms = began.elapsed().as_secs_f64() * 1e3;
        let mut load = vec![0; NODES];
        targets.iter().flatten().for_each(|&to| load[to] += 1);
        load.sort_unstable();
        let (least, most) = (load[0], load[NODES - 1]);
        println!(
            "{NODES} nodes, {layout}: {ms:.1} ms, target 100 {}; each is probed by {least} to {most}, target {} {}",
            verdict(ms < 100.0),
            2 * FANOUT,
            verdict(most <= 2 * FANOUT)
        );
    }
}

/// What one daemon took. CPU time is in percent of a core.
struct Cost {
    pairs: usize,
    percent_sent: f64,
    mebibytes: f64,
    cpu: f64,
    polling: f64,
    series: usize,
    /// How long each scrape took, in ascending order.
    scrapes_ms: Vec<f64>,
}

impl Cost {
    fn median_scrape_ms(&self) -> f64 {
        self.scrapes_ms[self.scrapes_ms.len() / 2]
    }
}

fn measure(op: &str, peers: usize, has_background: bool) -> anyhow::Result<Cost> {
    let mut addresses = free_addresses(peers + 2);
    let http = addresses.remove(peers + 1);
    let start = |index| {
        let rails: Vec<_> = (1..=RAILS).map(|port| format!("emulated:{port}")).collect();
        let own = if index == 0 { ("HTTP__LISTEN", http.to_string()) } else { ("PEERS__STATIC", String::new()) };
        let more = [
            ("RDMA__DEVICES", rails.join(",")),
            ("PEERS__FANOUT", "all".into()),
            ("METRICS__WINDOW", WINDOW.into()),
            ("PROBES__0__OP", op.into()),
            ("BACKGROUND__RATE", if has_background { Background::default().rate } else { 0 }.to_string()),
            own,
        ];
        Daemon::start(
            star(&addresses, index).into_iter().chain(more.map(|(key, value)| (format!("RDMAPULSE_{key}"), value))),
        )
    };
    let daemons = (0..=peers).map(start).collect::<Result<Vec<_>, _>>()?;
    std::thread::sleep(WARM_UP);

    let first = scrape(http)?;
    let (began, before, mut last, mut times) = (Instant::now(), daemons[0].cpu_seconds()?, String::new(), Vec::new());
    for _ in 0..SCRAPES {
        std::thread::sleep(SCRAPE_EVERY);
        let asked = Instant::now();
        last = scrape(http)?;
        times.push(asked.elapsed().as_secs_f64() * 1e3);
    }
    let percent = |seconds: f64| 100.0 * seconds / began.elapsed().as_secs_f64();
    let total = percent(daemons[0].cpu_seconds()? - before);
    let gain = |name, label| sum(&last, name, label) - sum(&first, name, label);
    let polling = percent(gain("rdmapulse_polling_seconds_total", ""));
    let (pairs, memory) = (peers * RAILS, daemons[0].peak_mebibytes()?);
    let probes = 1 + usize::from(has_background);
    anyhow::ensure!(sum(&last, "rdmapulse_pair_up", "") == (probes * pairs) as f64, "not all pairs are up");
    times.sort_by(f64::total_cmp);

    let (sent, series) =
        (gain("rdmapulse_pings_total", ""), last.lines().filter(|line| !line.starts_with('#')).count());
    let percent_sent = 100.0 * sent / (sent + gain("rdmapulse_pings_unsent_total", ""));
    Ok(Cost { pairs, percent_sent, mebibytes: memory, cpu: total, polling, series, scrapes_ms: times })
}

fn many_pairs(op: &str, has_background: bool) -> anyhow::Result<()> {
    let cost = measure(op, PEERS, has_background)?;
    let Cost { pairs, percent_sent, mebibytes, cpu, polling, series, .. } = cost;
    let background = if has_background { "and" } else { "without" };
    println!("{pairs} pairs of {op}, {background} the background probe: {percent_sent:.1}% of pings sent");
    println!("  peak RSS: {mebibytes:.1} MiB");
    println!("  CPU: {cpu:.1}% of a core, and {:.2}% beside polling", cpu - polling);
    if !has_background {
        println!("  targets: 100 MiB {}; 2.4% {}", verdict(mebibytes < 100.0), verdict(cpu - polling < 2.4));
    }
    let (median, longest) = (cost.median_scrape_ms(), cost.scrapes_ms[cost.scrapes_ms.len() - 1]);
    println!("  a scrape of {series} series: median {median:.1} ms, longest {longest:.1}");
    Ok(())
}

/// Compares the cost of the default fanout with that of ten times as many peers.
fn tenfold() -> anyhow::Result<()> {
    let (usual, more) = (measure("read", FANOUT, false)?, measure("read", 10 * FANOUT, false)?);
    println!("{} pairs against {}; target 10 times", more.pairs, usual.pairs);
    for (what, usual, more) in [
        ("peak RSS, MiB", usual.mebibytes, more.mebibytes),
        ("CPU, % of a core", usual.cpu, more.cpu),
        ("a scrape, ms", usual.median_scrape_ms(), more.median_scrape_ms()),
    ] {
        println!(
            "  {what}: {more:.1} against {usual:.1}, {:.1} times; {}",
            more / usual,
            verdict(more <= 10.0 * usual)
        );
    }
    Ok(())
}

fn main() -> anyhow::Result<()> {
    peer_choice();
    let parts: [(&str, Part); 4] = [
        ("read", || many_pairs("read", false)),
        ("background", || many_pairs("read", true)),
        ("write", || many_pairs("write", false)),
        ("tenfold", tenfold),
    ];
    chosen_parts(parts)?.into_iter().try_for_each(|part| part())
}
