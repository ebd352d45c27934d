//! What the fleet commands say of a simulated fleet, beyond their verdicts.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rdmapulse::daemon::health::state::Health;
use rdmapulse::measure::verdict::Verdict;
use serde_json::{Value, json};

use crate::fabric::{self, slow_down};
use crate::fleet::{BACKGROUND, Fleet, PROBE, simulate, wait};
use crate::mentions::assert_mentions;

/// The only suspect of `status`, which must have these fields.
#[track_caller]
fn only_suspect(fleet: &Fleet, fields: Value) -> Value {
    let report = json!(fleet.status());
    let [only] = &report["suspects"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(report["verdict"], "suspect");
    for (name, value) in fields.as_object().unwrap() {
        assert_eq!(only[name], *value, "{only}");
    }
    only.clone()
}

#[test]
fn a_fleet_that_has_just_started_is_undecided_and_says_how_many_pings_it_lacks() {
    simulate(async |fleet| {
        fleet.start(3, |_| PROBE.into()).await;
        assert_eq!(fleet.status().verdict, Verdict::Undecided);
        wait(10).await;
        assert_mentions(
            &fleet.status_text(),
            &["UNDECIDED: ", "(like 5 more) has had too few pings judged. A pass takes 1,3"],
        );
        assert!(fleet.daemons.iter().all(|daemon| daemon.snapshot().verdict.result == Verdict::Undecided));
        assert_eq!(fleet.probe().await.verdict, Verdict::Pass);
        wait(90).await;
        let text = fleet.status_text();
        assert_mentions(&text, &["write, slowest pair  4.00 ms", "would meet a deadline of 4.10 ms"]);
        assert!(
            text.starts_with("PASS: every objective is met on 6 pairs of 3 nodes.\n") && text.lines().count() == 12,
            "{text}"
        );
    });
}

#[test]
fn status_names_a_slow_nic_a_dead_one_and_a_dead_node() {
    simulate(async |fleet| {
        fabric::FIRMWARE.set((0..6).map(|number| (number, "1".into())).collect());
        fleet.start(6, |_| format!("metrics.window = '1m'\n{BACKGROUND}{PROBE}objective = 0.99")).await;
        wait(90).await;
        assert_eq!(fleet.status().verdict, Verdict::Pass);

        slow_down(2, 1.0, 1);
        fabric::FIRMWARE.with_borrow_mut(|all| all.insert(2, "2".into()));
        wait(90).await;
        let slow = only_suspect(
            fleet,
            json!({ "kind": "nic", "node": "n2", "device": "emulated", "port": "1", "symptom": "slower" }),
        );
        assert_mentions(
            &slow.to_string(),
            &["firmware is 2, and 1 on most nodes", "firmware 1 to 2 on n2", "rdmapulse doctor"],
        );

        fabric::DOWN.set(Some(2));
        let failed_at = std::time::SystemTime::now();
        wait(70).await;
        let dead = only_suspect(fleet, json!({ "kind": "nic", "node": "n2", "symptom": "down" }));
        let since = humantime::parse_rfc3339(dead["since"].as_str().unwrap()).unwrap();
        assert!(since.duration_since(failed_at - Duration::from_secs(1)).unwrap().as_secs() < 4, "{dead}");
        let text = fleet.status_text();
        let order = ["FAIL: NIC emulated:1 of n2", "\n1. ", "evidence", "since", "changed", "next", "WORST PAIRS"]
            .map(|it| text.find(it));
        assert!(order[0] == Some(0) && order.is_sorted(), "{text}");

        fleet.daemons[2].kill();
        wait(20).await;
        let gone = only_suspect(fleet, json!({ "kind": "node", "node": "n2" }));
        assert_mentions(gone["next"].as_str().unwrap(), &["that rdmapulse runs there"]);
    });
}

#[test]
fn a_fleet_passes_beside_a_paused_node_and_says_how_many_pairs_are_paused() {
    simulate(async |fleet| {
        fleet.start(5, |_| format!("{PROBE}objective = 0.99")).await;
        wait(20).await;
        fleet.daemons[1].pause(200).await;
        wait(100).await;
        assert_mentions(&fleet.status_text(), &["PASS: ", "Paused, and not judged: 4 pairs.", "paused: n1"]);
        let probed = fleet.probe().await;
        assert_eq!((probed.verdict, probed.suspects.len()), (Verdict::Undecided, 0));
        assert_mentions(&probed.gaps.concat(), &["n1 is paused"]);
        wait(110).await;
        assert_eq!((fleet.status().verdict, fleet.status().paused), (Verdict::Pass, 0));

        for daemon in &fleet.daemons {
            daemon.pause(200).await;
        }
        wait(5).await;
        assert_mentions(&fleet.status_text(), &["UNDECIDED: every node is paused; `rdmapulse resume`"]);
    });
}

#[test]
fn a_peer_that_declines_for_its_limits_is_no_suspect() {
    simulate(async |fleet| {
        fleet.start(3, |number| format!("{}{PROBE}", if number == 1 { "limits.paths = 2\n" } else { "" })).await;
        wait(5).await;
        let probed = fleet.probe().await;
        assert_eq!((probed.verdict, probed.suspects.len()), (Verdict::Undecided, 0));
        assert_mentions(&probed.gaps.concat(), &["n1 declined", "limits.paths"]);
    });
}

#[test]
fn a_node_check_fails_for_the_nodes_own_fault_and_never_for_a_peers() {
    simulate(async |fleet| {
        fleet.start(4, |_| PROBE.into()).await;
        slow_down(1, 1.0, 10);
        wait(5).await;
        assert_eq!(
            [fleet.node_check(1).await.verdict, fleet.node_check(0).await.verdict],
            [Verdict::Fail, Verdict::Undecided]
        );
        let beside_job = fleet.node_check_with(1, true).await;
        assert_eq!(beside_job.verdict, Verdict::Undecided);
        assert_mentions(&beside_job.gaps[0], &["its own job may be the cause"]);
        fabric::DOWN.set(Some(1));
        wait(15).await;
        assert_eq!(fleet.node_check_with(1, true).await.verdict, Verdict::Fail);
    });
}

#[test]
fn the_checks_of_a_whole_fleet_at_once_all_pass() {
    simulate(async |fleet| {
        fleet.start(6, |_| format!("{PROBE}objective = 0.99")).await;
        wait(5).await;
        let reports = futures_util::future::join_all((0..6).map(|number| fleet.node_check(number))).await;
        assert!(reports.iter().all(|report| report.verdict == Verdict::Pass), "{}", json!(reports));
    });
}

#[test]
fn a_daemon_that_returns_after_a_kill_was_away_and_its_nic_is_not_named() {
    simulate(async |fleet| {
        fleet.start(5, |_| PROBE.into()).await;
        wait(100).await;
        fleet.daemons[2].kill();
        wait(20).await;
        fleet.restart(2, async {}).await;
        wait(20).await;
        let away = only_suspect(fleet, json!({ "kind": "node", "summary": "node n2: its daemon was away" }));
        assert!(!away.to_string().contains("cable"), "{away}");
    });
}

#[test]
fn a_peer_that_is_listed_by_address_and_never_connects_is_one_node_under_its_name() {
    simulate(async |fleet| {
        fabric::DOWN.set(Some(2));
        fleet.start(5, |_| PROBE.into()).await;
        wait(30).await;
        only_suspect(fleet, json!({ "kind": "nic", "node": "n2" }));
        let pairs = fleet.daemons.iter().flat_map(|daemon| daemon.snapshot().pairs);
        let to_it = Vec::from_iter(pairs.map(|pair| pair.labels.peer).filter(|peer| peer.ends_with('2')));
        assert!(!to_it.is_empty() && to_it.iter().all(|peer| peer == "n2"), "{to_it:?}");
    });
}

#[test]
fn a_probe_with_no_objective_passes_however_late_it_is_but_not_when_it_is_down() {
    simulate(async |fleet| {
        fleet.start(2, |_| format!("{PROBE}objective = 'none'")).await;
        slow_down(1, 1.0, 10);
        wait(10).await;
        assert_mentions(
            &fleet.status_text(),
            &["PASS: ", "Pass: no objective", "has no objective, and is under 99.9% in time"],
        );
        fabric::DOWN.set(Some(1));
        wait(10).await;
        assert_eq!(fleet.status().verdict, Verdict::Fail);
    });
}

#[test]
fn a_stall_that_outlasts_the_timeout_is_shown_as_at_least_the_timeout() {
    simulate(async |fleet| {
        fleet.start(2, |_| PROBE.into()).await;
        slow_down(1, 0.02, 100);
        wait(60).await;
        assert_mentions(&fleet.status_text(), &["FAIL: ", "at least 40.0 ms"]);
        assert_mentions(&rdmapulse::export::node_report::whole(&fleet.daemons[0].snapshot()), &["at least 40.0 ms"]);
    });
}

#[test]
fn a_pair_that_has_been_down_for_a_whole_window_is_never_in_time() {
    simulate(async |fleet| {
        fleet.start(2, |_| PROBE.into()).await;
        wait(120).await;
        fleet.daemons[1].kill();
        wait(310).await;
        let figures = fleet.daemons[0].snapshot().pairs.remove(0).figures;
        assert_eq!((figures.attainment, figures.coverage), (0.0, 1.0));
        fleet.restart(1, async {}).await;
        wait(10).await;
        let text = rdmapulse::export::node_report::whole(&fleet.daemons[0].snapshot());
        assert_mentions(&text, &["FAIL: ", "is under its objective of 99.9% in time"]);
    });
}

#[test]
fn a_paused_peer_that_hangs_misses_nothing() {
    simulate(async |fleet| {
        fleet.start(2, |_| PROBE.into()).await;
        wait(5).await;
        let paused = &fleet.daemons[1];
        paused.pause(3600).await;
        wait(5).await;
        paused.host.frozen_until.store(crate::clock::now().as_millis() as u64 + 120_000, Relaxed);
        wait(110).await;
        let pair = fleet.daemons[0].snapshot().pairs.remove(0);
        assert_eq!((pair.figures.window.missed, pair.status.health), (0, Health::Paused));
        assert!(pair.figures.window.unjudged > 1600);
    });
}
