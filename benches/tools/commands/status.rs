//! `status`, and the commands that send each host a short request.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::common::harness::NodeSetup;
use crate::common::verdict;
use crate::cost::run;
use crate::stand_ins::{HOSTS, PEERS, RAILS, serve, serve_prepared};

const SILENT_HOSTS: usize = 20;

/// A real snapshot with a full set of pairs, in which `@N@` stands for the host that is N places further on.
fn template() -> String {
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
    let pairs = (0..PEERS * RAILS).map(pair).collect();
    let ports = (1..=RAILS).map(|port| with(&snapshot["ports"][0], json!({ "port": port }))).collect();
    (snapshot["pairs"], snapshot["ports"], snapshot["node"]) = (pairs, ports, "gpu-@0@".into());
    snapshot.to_string()
}

/// The snapshot of one host. All pairs of the first host are down.
fn snapshot(template: &str, host: usize, hosts: usize) -> String {
    let fill = |(index, part): (usize, &str)| match index % 2 {
        0 if host == 0 => {
            part.replace(r#""state":"up""#, r#""state":"down""#).replace(r#""health":"ok""#, r#""health":"down""#)
        }
        0 => part.to_owned(),
        _ => format!("{:03}", (host + part.parse::<usize>().unwrap()) % hosts),
    };
    template.split('@').enumerate().map(fill).collect()
}

pub fn of_fleet(scale: usize) -> Result<()> {
    let (count, template) = (scale * HOSTS, template());
    let hosts = serve_prepared(count, |host| snapshot(&template, host, count))?;
    let (cost, said) = run(&format!("status of {count} stand-in hosts"), &["status", &hosts], &[1])?;
    ensure!(said.starts_with("FAIL: node gpu-000: down.") && !said.contains("Not reached"), "{said}");
    println!("  target 5 s and 200 MiB {}", verdict(cost.seconds <= 5.0 && cost.mebibytes <= 200.0));
    run("the same as JSON", &["status", &hosts, "--json"], &[1])?;
    run("the same as a page", &["status", &hosts, "--output", "-"], &[1])?;

    let hosts = serve(count, |_| "done\n".into())?;
    for command in [&["pause", "--for", "1m"][..], &["resume"], &["baseline", "accept"]] {
        run(&format!("{} of {count} stand-in hosts", command.join(" ")), &[command, &[&hosts]].concat(), &[0])?;
    }
    Ok(())
}

pub fn of_silent_hosts(scale: usize) -> Result<()> {
    let count = scale * SILENT_HOSTS;
    let hosts = serve(count, |_| {
        std::thread::sleep(Duration::from_secs(600));
        String::new()
    })?;
    for (command, status) in [(&["status"][..], 3), (&["baseline", "save", "--output", "-", "--from"], 1)] {
        let title = format!("{} of {count} hosts that never answer", command[0]);
        let (cost, _) = run(&title, &[command, &[&hosts]].concat(), &[status])?;
        println!("  target one timeout of 10 s {}", verdict(cost.seconds < 12.0));
    }
    Ok(())
}
