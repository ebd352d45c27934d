//! `status --at` and `--since` on real daemons, and the files of the journal.

use std::path::Path;
use std::process::Command;

use rdmapulse::base::clock::Moment;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::common::{Daemon, NodeSetup, alone, assert_mentions, eventually, finish, rdmapulse};

fn now() -> f64 {
    Moment::now().unix_seconds()
}

fn status(daemon: &Daemon, flags: &[&str]) -> (i32, Value) {
    let finished = finish(rdmapulse(&["status", &daemon.http.to_string(), "--json"]).args(flags));
    (finished.code.unwrap(), serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:?}")))
}

#[test]
fn a_stall_is_told_with_its_retransmits_after_the_daemon_has_been_killed() {
    let _alone = alone();
    let b = NodeSetup::new("b").start();
    let config = "state_dir = 'state'\nrdma = { ack_timeout = 17, refresh = '200ms' }";
    let probe = "op = 'read'\ndeadline = '50ms'\ntimeout = '2s'\nobjective = 0.99";
    let mut a = NodeSetup::new("a").with(config).with_probes(probe).probing(&[b.address()]).start();
    eventually("a pass", || (status(&a, &["--since", "2s"]).0 == 0).then_some(()));
    assert_eq!(status(&a, &["--since", "1h"]).0, 3);

    let began = now();
    a.reconfigure("emulated.loss = 0.2");
    let open = a.setup.path("state/incidents/open.json");
    eventually("the cause to be stored", || {
        std::fs::read_to_string(&open).ok().filter(|it| it.contains("packet_loss"))
    });
    a.stop(Signal::KILL);
    a.edit("emulated.loss = 0");
    a.start_again();

    let (code, report) = status(&a, &["--at", &format!("@{began}")]);
    let incident = &report["incidents"][0];
    assert_eq!((code, &incident["cause"]), (1, &json!("packet_loss")), "{report}");
    let [start, seconds] = ["start", "seconds"].map(|key| incident[key].as_f64().unwrap());
    assert!(began <= start && seconds >= 0.5 && start + seconds <= now(), "{incident}");
    assert_mentions(&incident["evidence"].to_string(), &["retransmit"]);
}

#[test]
fn a_span_that_cannot_be_meant_is_refused() {
    for (flags, words) in [
        (&["--at", "03:12:40"][..], &["no time with a zone"][..]),
        (&["--at", "2999-01-01T00:00:00Z"], &["--at is 2999", "check its zone"]),
        (&["--since", "1h", "--until", "2h"], &["not before"]),
        (&["--until", "2h"], &["--since"]),
        (&["--at", "1h", "--since", "2h"], &["cannot be used with"]),
    ] {
        finish(rdmapulse(&["status"]).args(flags)).assert_refused(2, words);
    }
}

#[test]
fn incidents_of_format_1_open_for_good() {
    let setup = NodeSetup::new("a").with("state_dir = '.'");
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/daemon/incidents-format-1");
    finish(Command::new("cp").arg("-r").arg(stored).arg(setup.path("incidents"))).success();
    let a = setup.start();
    let (code, report) = status(&a, &["--since", "@1799058000", "--until", "@1799058030"]);
    let told = |it: &Value| json!([it["kind"], it["ending"], it["cause"], it["missed"]]);
    assert_eq!(
        (code, Value::from_iter(report["incidents"].as_array().unwrap().iter().map(told))),
        (1, json!([["stall", "ended", "unknown", 307], ["outage", "unseen", "peer_daemon", 2640]]))
    );
    assert_eq!((&report["gaps"], &report["changes"][0]["what"]), (&json!([]), &json!("firmware 1 to 2")));
    let cycles = report["incidents"][0]["sightings"][0]["cycles"].as_str().unwrap();
    let (code, csv) = a.get(cycles.split_once(&a.http.to_string()).unwrap().1);
    assert!(code == 200 && csv.starts_with("cycle,time,rtt_ns,outcome,skipped_before\n"), "{csv}");
    assert_eq!(a.get("/api/v1/incidents/..%2Fopen/cycles.csv").0, 404);
}
