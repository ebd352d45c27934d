//! What scale costs: choosing peers among 10,000, and one daemon with many pairs on the emulated NIC.
//! The arguments are the operations to try. A `write` keeps both ends polling, so its peers need cores of their own.

mod common;

use std::time::{Duration, Instant};

use common::daemon::{Daemon, scrape, sum};
use common::{arguments, free_addresses, star, verdict};
use rdmapulse::mesh::{Member, choice};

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
    for (shape, rack) in [("no zones", NODES), ("racks of 32", 32), ("one node apart from all", NODES - 1)] {
        let member = |n: usize| Member::listed(format!("gpu-{n:05}").parse().unwrap(), (n / rack).to_string());
        let members: Vec<_> = (0..NODES).map(member).collect();
        let began = Instant::now();
        let targets = choice::assign(&members, FANOUT);
        let ms = began.elapsed().as_secs_f64() * 1e3;
        let mut load = vec![0; NODES];
        targets.iter().flatten().for_each(|&to| load[to] += 1);
        load.sort_unstable();
        let (least, most) = (load[0], load[NODES - 1]);
        println!(
            "{NODES} nodes, {shape}: {ms:.1} ms, target 100 {}; each is probed by {least} to {most}, target {} {}",
            verdict(ms < 100.0),
            2 * FANOUT,
            verdict(most <= 2 * FANOUT)
        );
    }
}

fn many_pairs(op: &str) -> anyhow::Result<()> {
    let mut addresses = free_addresses(PEERS + 2);
    let http = addresses.remove(PEERS + 1);
    let start = |index| {
        let rails: Vec<_> = (1..=RAILS).map(|port| format!("emulated:{port}")).collect();
        let own = if index == 0 { ("HTTP__LISTEN", http.to_string()) } else { ("PEERS__STATIC", String::new()) };
        let more = [
            ("RDMA__DEVICES", rails.join(",")),
            ("PEERS__FANOUT", "all".into()),
            ("METRICS__WINDOW", WINDOW.into()),
            ("PROBES__0__OP", op.into()),
            own,
        ];
        Daemon::start(
            star(&addresses, index).into_iter().chain(more.map(|(key, value)| (format!("RDMAPULSE_{key}"), value))),
        )
    };
    let daemons = (0..=PEERS).map(start).collect::<Result<Vec<_>, _>>()?;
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
    let (pairs, memory) = (PEERS * RAILS, daemons[0].peak_mebibytes()?);
    anyhow::ensure!(sum(&last, "rdmapulse_pair_up", "") == pairs as f64, "not all pairs are up");
    times.sort_by(f64::total_cmp);

    let (sent, series) =
        (gain("rdmapulse_pings_total", ""), last.lines().filter(|line| !line.starts_with('#')).count());
    println!(
        "{pairs} pairs of {op}: {:.1}% of pings sent",
        100.0 * sent / (sent + gain("rdmapulse_pings_unsent_total", ""))
    );
    println!("  peak RSS: {memory:.1} MiB; target 100 {}", verdict(memory < 100.0));
    println!(
        "  CPU: {total:.1}% of a core, and {:.2}% beside polling; target 3 {}",
        total - polling,
        verdict(total - polling < 3.0)
    );
    let (median, longest) = (times[times.len() / 2], times[times.len() - 1]);
    println!(
        "  a scrape of {series} series: median {median:.1} ms, longest {longest:.1}; target 50 {}",
        verdict(median < 50.0)
    );
    Ok(())
}

fn main() -> anyhow::Result<()> {
    peer_choice();
    let ops = Some(arguments()).filter(|ops| !ops.is_empty()).unwrap_or(vec!["read".into(), "write".into()]);
    ops.iter().try_for_each(|op| many_pairs(op))
}
