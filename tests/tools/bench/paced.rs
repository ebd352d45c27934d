//! Runs with a pace or a duration, as for the acceptance test of a control loop.

use std::time::UNIX_EPOCH;

use serde_json::Value;

use crate::harness::{Server, one_at_a_time};

fn count(row: &Value, key: &str) -> u64 {
    row[key].as_u64().unwrap()
}

#[test]
fn every_slot_is_met_missed_or_shown_as_not_judged() {
    let _guard = one_at_a_time();
    let server = Server::start("bench", &[("GPU__KERNEL_ON_CPU", "true")]);
    // A kernel's launches are short, so this takes several bursts.
    let output = server.run("bench --engine gpu-proxy --pace 1ms --duration 700ms --deadline 400ms --json");
    let row = &output.json()["results"][0];
    let [met, missed, unwatched] = ["met", "missed", "unwatched"].map(|key| count(row, key));
    assert!(unwatched > 0 && met > 0, "{row}");
    let slots = (met + missed) as f64 / row["coverage"].as_f64().unwrap();
    assert!(slots.round() >= 700.0 && (met + missed + unwatched) as f64 <= slots.round(), "{row}");
}

#[test]
fn all_round_trips_can_pass_against_a_daemon_and_the_report_says_how_far_that_reaches() {
    let _guard = one_at_a_time();
    let daemon = Server::daemon(&[("BENCH__MAX_PINGS", "1000")]);
    let bench = |flags| daemon.run(&format!("bench --engine cpu --op read --deadline 400ms --objective 100% {flags}"));
    bench("-n 500 --max-miss-run 0").exits(0).prints("PASS: all round trips met").prints("no more than 0 missed");
    bench("--pace 100ms -D 300ms").exits(3).prints("slots of 100 ms (").prints("a pass takes -n 500");
    bench("--pace 1ms --duration 8h").exits(1).complains("max_pings").complains("shorten --duration");
}

#[test]
fn slots_that_a_slow_ping_overran_are_a_run_of_misses_with_its_time() {
    let _guard = one_at_a_time();
    let server = Server::start("bench --keep", &[("EMULATED__TAIL_SHARE", "0.05"), ("EMULATED__TAIL", "10ms")]);
    let flags = "bench --engine cpu --pace 1ms -n 300 --deadline 5ms --objective 1% --max-miss-run 3";
    let before = UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let report = server.run(&format!("{flags} --json")).exits(1).json();
    let (row, during) = (&report["results"][0], before..UNIX_EPOCH.elapsed().unwrap().as_secs_f64());
    assert!(count(row, "longest_miss_run") > 3 && count(row, "missed") > count(row, "late"), "{row}");
    assert!(report["verdict"] == "fail" && count(row, "miss_runs_over_limit") > 0);
    assert_eq!(row["miss_runs"][0]["length"], row["longest_miss_run"]);
    for list in ["miss_runs", "slowest", "over_time"] {
        assert!(during.contains(&row[list][0]["time"].as_f64().unwrap()), "{list}: {row}");
    }
    server.run(flags).exits(1).prints("the limit is 3").prints("Slowest cycles:");
}

#[test]
fn a_duration_needs_no_pace_and_a_bare_number_is_seconds() {
    let _guard = one_at_a_time();
    let since = std::time::Instant::now();
    let report = Server::start("bench", &[]).run("bench --engine cpu --op read -D 1 --json").exits(0).json();
    let row = &report["results"][0];
    assert!(since.elapsed().as_secs() >= 1 && count(row, "iterations") > 0, "{row}");
    assert_eq!((count(row, "longest_miss_run"), count(row, "unwatched")), (0, 0));
}
