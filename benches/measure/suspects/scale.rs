//! What the fleet commands take on many hosts.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::common::daemon::proc_status;
use crate::common::harness::{NodeSetup, rdmapulse};
use crate::common::verdict;

const HOSTS: usize = 512;
const RAILS: usize = 8;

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

/// Serves every host's snapshot under a path of its own. All pairs of the first host are down.
fn serve(template: String) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let hosts = format!("http://{}/[0-{}]", listener.local_addr()?, HOSTS - 1);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let host: usize = head[0].split('/').nth(1).unwrap().parse().unwrap();
            let fill = |(index, part): (usize, &str)| match index % 2 {
                0 if host == 0 => part
                    .replace(r#""state":"up""#, r#""state":"down""#)
                    .replace(r#""health":"ok""#, r#""health":"down""#),
                0 => part.to_owned(),
                _ => format!("{:03}", (host + part.parse::<usize>().unwrap()) % HOSTS),
            };
            let body: String = template.split('@').enumerate().map(fill).collect();
            let _ =
                stream.write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes());
        }
    });
    Ok(hosts)
}

/// The seconds and the peak MiB of one `status`.
fn status_of(peers: usize) -> Result<[f64; 2]> {
    let hosts = serve(template(peers))?;
    let (began, mut peak) = (Instant::now(), 0_f64);
    let mut child = rdmapulse(&["status", &hosts]).stdout(Stdio::piped()).spawn()?;
    while child.try_wait()?.is_none() {
        peak = peak.max(proc_status(child.id(), "VmHWM").unwrap_or(0.0) / 1024.0);
        std::thread::sleep(Duration::from_millis(5));
    }
    let (seconds, said) = (began.elapsed().as_secs_f64(), String::from_utf8(child.wait_with_output()?.stdout)?);
    ensure!(said.starts_with("FAIL: node gpu-000: down.") && !said.contains("Not reached"), "{said}");
    Ok([seconds, peak])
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
