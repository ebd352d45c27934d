//! The background probe over real verbs, beside real traffic.

use std::process::{Command, Stdio};

use crate::common::{Process, eventually};
use crate::guest::{CPU, Guest};

const LATE: &str = "pings_total{outcome=late}";

/// Starts perftest's `ib_write_bw` from rxe0 to rxe1, with 24 WRITEs of 1 KiB in flight.
fn start_traffic(guest: &Guest) -> [Process; 2] {
    let start = |device: &str, server: Option<&str>| {
        let mut command = Command::new("ib_write_bw");
        command
            .args(["-d", device, "-x", "1", "-F", "-s", "1024", "-t", "24", "-Q", "1", "-u", "18", "-n", "10000000"]);
        Process(command.args(server).stdout(Stdio::null()).spawn().unwrap())
    };
    let server = start("rxe1", None);
    eventually("perftest to listen", || guest.run("ss -ltn").contains(":18515").then_some(()));
    [server, start("rxe0", Some("127.0.0.1"))]
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn traffic_that_fills_a_shaped_link_shows_in_the_pair_and_not_in_the_loopback() {
    let guest = Guest::take();
    // At this rate, the traffic keeps a queue of 100 ms.
    guest.run("tc qdisc add dev veth0 root netem rate 2mbit");
    let config =
        "probes = []\nbackground = { rate = 20, deadline = '25ms' }\nmetrics.window = '5s'\nrdma.ack_timeout = 18";
    let (a, _b) = guest.pair(CPU, config);
    let quiet = a.median("background");

    let _traffic = start_traffic(&guest);
    a.until_gains(LATE, 20);
    let loaded = eventually("a loaded median", || Some(a.median("background")).filter(|&median| median > 0.025));
    let loopback = a.metrics().sum("loopback_rtt_window_seconds{quantile=0.5}");
    println!("medians: {quiet} s when quiet, {loaded} s when loaded, and {loopback} s in the loopback");
    assert!(loaded > 3.0 * quiet && loopback < loaded / 3.0);
    a.until_says("The time goes beyond the host");
}
