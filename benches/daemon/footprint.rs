//! The CPU and memory of a daemon that probes four peers and answers them, at the default
//! rate, with no CUDA context. The NIC is emulated, and the daemon does its work too.

#[path = "../common/mod.rs"]
mod common;

use std::time::{Duration, Instant};

use common::daemon::{Daemon, scrape, sum};
use common::{free_addresses, star, verdict};

const LENGTH: Duration = Duration::from_secs(60);
const SCRAPE_EVERY: Duration = Duration::from_secs(15);

/// Two hosts never share a core. If the ends are not kept `apart`, one may poll on the core that the other waits for.
fn measure(apart: bool) -> anyhow::Result<()> {
    let mut addresses = free_addresses(6);
    let http = addresses.remove(5);
    let start = |index: usize| {
        let own = (index == 0).then(|| ("RDMAPULSE_HTTP__LISTEN".into(), http.to_string()));
        let core = apart.then(|| ("RDMAPULSE_CPU__AFFINITY".into(), index.min(1).to_string()));
        Daemon::start(star(&addresses, index).into_iter().chain(own).chain(core))
    };
    let daemons = (0..5).map(start).collect::<Result<Vec<_>, _>>()?;
    std::thread::sleep(Duration::from_secs(5));

    let (began, before) = (Instant::now(), daemons[0].cpu_seconds()?);
    let mut metrics = String::new();
    while began.elapsed() < LENGTH {
        std::thread::sleep(SCRAPE_EVERY);
        metrics = scrape(http)?;
    }
    let percent = 100.0 * (daemons[0].cpu_seconds()? - before) / began.elapsed().as_secs_f64();
    let values = |name| sum(&metrics, name, "");
    anyhow::ensure!(
        values("rdmapulse_pair_up") == 8.0 && values("rdmapulse_control_connections") == 8.0,
        "not all pairs are up"
    );
    let (sent, unsent, memory) =
        (values("rdmapulse_pings_total"), values("rdmapulse_pings_unsent_total"), daemons[0].peak_mebibytes()?);
    let cores = if apart { "its peers poll on another core" } else { "all five share the cores" };
    println!(
        "4 pairs out and 4 in, each with both default probes, for {LENGTH:?}, {cores}: {sent} pings sent, {unsent} unsent"
    );
    println!("  CPU: {percent:.2}% of a core; target 1% {}", verdict(percent < 1.0));
    println!("  peak RSS: {memory:.1} MiB; target 20 MiB {}", verdict(memory < 20.0));
    Ok(())
}

fn main() -> anyhow::Result<()> {
    [true, false].into_iter().try_for_each(measure)
}
