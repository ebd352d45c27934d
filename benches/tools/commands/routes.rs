//! The routes of one daemon that runs both probes on the emulated NIC.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::common::daemon::{Daemon, get, scrape, sum};
use crate::common::{free_addresses, star, verdict};
use crate::cost::Cost;
use crate::stand_ins::{PEERS, RAILS};

const ROUTES: [&str; 9] = [
    "/metrics",
    "/api/v1/snapshot",
    "/status.txt",
    "/api/v1/baseline",
    "/api/v1/incidents",
    "/api/v1/doctor",
    "/",
    "/healthz",
    "/readyz",
];
const REQUESTS: usize = 21;
/// A window has ten slices whatever its length, so a short one that is full costs as much as a long one.
const WINDOW: Duration = Duration::from_secs(20);

pub fn of_node(scale: usize) -> Result<()> {
    let peers = scale * PEERS;
    let mut addresses = free_addresses(peers + 2);
    let http = addresses.remove(peers + 1);
    let start = |index| {
        let more = [
            ("RDMA__DEVICES", Vec::from_iter((1..=RAILS).map(|port| format!("emulated:{port}"))).join(",")),
            ("PEERS__FANOUT", "all".into()),
            ("METRICS__WINDOW", format!("{}s", WINDOW.as_secs())),
            // Only one end of a READ polls, so the peers need no cores of their own.
            ("PROBES__0__OP", "read".into()),
            if index == 0 { ("HTTP__LISTEN", http.to_string()) } else { ("PEERS__STATIC", String::new()) },
        ];
        let more = more.map(|(key, value)| (format!("RDMAPULSE_{key}"), value));
        Daemon::start(star(&addresses, index).into_iter().chain(more))
    };
    let daemons = (0..=peers).map(start).collect::<Result<Vec<_>, _>>()?;
    std::thread::sleep(WINDOW + Duration::from_secs(5));
    let pairs = peers * RAILS;
    ensure!(sum(&scrape(http)?, "rdmapulse_pair_up", "") == 2.0 * pairs as f64, "not all pairs are up");

    let snapshot: serde_json::Value = serde_json::from_str(&get(http, "/api/v1/snapshot")?)?;
    let of_pair = format!("/api/v1/pair?id={}", snapshot["pairs"][0]["id"].as_str().unwrap_or_default());
    for route in ROUTES.into_iter().chain([of_pair.as_str()]) {
        let (cpu_before, mut times) = (daemons[0].cpu_seconds()?, Vec::new());
        for _ in 0..REQUESTS {
            let asked = Instant::now();
            get(http, route)?;
            times.push(asked.elapsed().as_secs_f64());
        }
        times.sort_by(f64::total_cmp);
        let cpu_seconds = (daemons[0].cpu_seconds()? - cpu_before) / REQUESTS as f64;
        let cost = Cost { seconds: times[REQUESTS / 2], cpu_seconds, mebibytes: daemons[0].peak_mebibytes()? };
        println!("{cost}  {route} of {pairs} pairs with two probes each");
        if route == "/metrics" && scale == 1 {
            println!("  target 15 ms {}", verdict(cost.seconds <= 0.015));
        }
    }
    Ok(())
}
