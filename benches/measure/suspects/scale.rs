//! What the fleet commands take on many hosts.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::common::harness::{NodeSetup, rdmapulse};
use crate::common::verdict;
use crate::stand_ins::{HOSTS, RAILS, run, serve};

/// A real snapshot with `peers` peers on each rail, in which `@N@` stands for the host that is N places further on.
fn template(peers: usize) -> String {
    let b = NodeSetup::new("b").start();
    let a = NodeSetup::new("a").probing(&[b.address()]).start();
    a.until_gains("pings_total{outcome=ok}", 1600);
    let mut snapshot = a.snapshot();
    let with = |value: &Value, changes: Value| {
        Value::from_iter([value, &changes].into_iter().flat_map(|it| it.as_object().unwrap().clone()))
    };
    let pair = |index: usize| {
        let (port, peer) = ((index % RAILS + 1).to_string(), format!("gpu-@{}@", index / RAILS + 1));
        with(&snapshot["pairs"][0], json!({ "port": port, "peer_port": port, "peer": peer, "objective": 0.999 }))
    };
    let pairs = (0..peers * RAILS).map(pair).collect();
    let ports = (1..=RAILS).map(|port| with(&snapshot["ports"][0], json!({ "port": port }))).collect();
    (snapshot["pairs"], snapshot["ports"], snapshot["node"]) = (pairs, ports, "gpu-@0@".into());
    snapshot.to_string()
}

/// The snapshot of one host. All pairs of the first host are down.
fn snapshot(template: &str, host: usize) -> String {
    let fill = |(index, part): (usize, &str)| match index % 2 {
        0 if host == 0 => {
            part.replace(r#""state":"up""#, r#""state":"down""#).replace(r#""health":"ok""#, r#""health":"down""#)
        }
        0 => part.to_owned(),
        _ => format!("{:03}", (host + part.parse::<usize>().unwrap()) % HOSTS),
    };
    template.split('@').enumerate().map(fill).collect()
}

/// The seconds and the peak MiB of one `status`.
fn status_of(peers: usize) -> Result<[f64; 2]> {
    let template = template(peers);
    let (cost, said) = run(&["status", &serve(move |host| snapshot(&template, host))?])?;
    ensure!(said.starts_with("FAIL: node gpu-000: down.") && !said.contains("Not reached"), "{said}");
    Ok(cost)
}

pub fn status() -> Result<()> {
    let ([seconds, peak], [more_seconds, more_peak]) = (status_of(4)?, status_of(40)?);
    println!(
        "status of {HOSTS} stand-in hosts with 32 pairs each: {seconds:.2} s and {peak:.0} MiB; target 5 and 200 {}",
        verdict(seconds <= 5.0 && peak <= 200.0)
    );
    let [time, memory] = [more_seconds / seconds, more_peak / peak];
    println!(
        "  ten times the pairs: {time:.1} times the time, {memory:.1} times the memory; target 10 {}",
        verdict(time.max(memory) <= 10.0)
    );
    Ok(())
}

pub fn probe() -> Result<()> {
    let config = "rdma.devices = ['emulated:1', 'emulated:2']\npeers.fanout = 1";
    let setups: Vec<_> = (0..64)
        .map(|node| NodeSetup::new(&format!("n{node}")).with(config).with_probes("interval = '1s'\nburst = 32"))
        .collect();
    let addresses: Vec<_> = setups.iter().map(NodeSetup::address).collect();
    let daemons: Vec<_> = setups.into_iter().map(|setup| setup.probing(&addresses).start()).collect();
    let (hosts, began) = (daemons.iter().map(|it| it.http.to_string()), Instant::now());
    let output = rdmapulse(&["probe", "--json"]).args(hosts).output()?;
    let (seconds, report) = (began.elapsed().as_secs_f64(), serde_json::from_slice::<Value>(&output.stdout)?);
    let met = verdict(seconds <= 30.0 && report["verdict"] == "healthy");
    println!(
        "probe of 64 daemons on two emulated rails: {} pairs, {}, in {seconds:.1} s; target 30 {met}",
        report["pairs"], report["verdict"]
    );
    Ok(())
}
