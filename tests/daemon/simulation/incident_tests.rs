//! What the daemons remember of a fault, and what `status` says of it later.

use std::time::Duration;

use rdmapulse::export::report::provenance::date;
use rdmapulse::measure::incident::cause::Cause;
use rdmapulse::measure::incident::finding::{Ending, IncidentKind};
use rdmapulse::measure::verdict::Verdict;
use rdmapulse::tools::status::incident::ReportedIncident;

use crate::control_loop::{LATE_NS, Program};
use crate::fabric::{self, slow_down};
use crate::fleet::{BACKGROUND, Fleet, PROBE, now, simulate, wait};

/// Starts sound nodes, and returns the time from which they all watch.
async fn start(fleet: &mut Fleet, count: usize, more: &str) -> f64 {
    fleet.start(count, |_| format!("{BACKGROUND}{PROBE}{more}")).await;
    wait(30).await;
    now() - 20.0
}

#[track_caller]
fn only_incident(fleet: &Fleet, since: f64) -> ReportedIncident {
    let mut report = fleet.history(since, now());
    assert_eq!((report.verdict, report.incidents.len()), (Verdict::Fail, 1));
    report.incidents.remove(0)
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found} is not within {tolerance} of {expected}");
}

#[test]
fn a_stall_that_several_nodes_saw_is_one_incident_with_its_suspect_after_all_have_been_killed() {
    for (is_of_switch, cause) in [(false, Cause::Host), (true, Cause::Path)] {
        simulate(async |fleet| {
            let since = start(fleet, 4, "").await;
            let began = now();
            if is_of_switch {
                fabric::queue_at_switch(2, 1.0, 40)
            } else {
                slow_down(2, 1.0, 40)
            }
            wait(3).await;
            fabric::SLOW.take();
            wait(25).await;
            fleet.daemons.iter().for_each(|daemon| daemon.kill());
            for number in 0..4 {
                fleet.restart(number, async {}).await;
            }

            let mut report = fleet.history(since, began + 10.0);
            let [incident] = &report.incidents[..] else { panic!() };
            assert_near(incident.finding.start, began, 0.3);
            assert_near(incident.seconds, 3.0, 0.5);
            assert_eq!(
                (incident.suspects.len(), &*incident.suspects[0].summary),
                (1, "NIC emulated:1 of n2: missing deadlines")
            );
            let of_victim = incident.sightings.iter().find(|it| it.node == "n2" && it.subject.ends_with("background"));
            assert_eq!(of_victim.unwrap().cause, cause);
            assert_eq!(fleet.history(since, began - 1.0).verdict, Verdict::Pass);
            report = fleet.history(since - 60.0, began - 1.0);
            assert_eq!((report.verdict, report.gaps.len()), (Verdict::Undecided, 4));
        });
    }
}

#[test]
fn a_port_that_goes_down_and_a_daemon_that_dies_are_outages_of_their_true_length() {
    simulate(async |fleet| {
        let since = start(fleet, 4, "").await;
        let began = now();
        fabric::DOWN.set(Some(1));
        wait(20).await;
        assert_eq!(only_incident(fleet, since).finding.ending, Ending::Ongoing);
        fabric::DOWN.set(None);
        wait(40).await;
        let ReportedIncident { finding, seconds, suspects, .. } = only_incident(fleet, since);
        assert_eq!((finding.kind, finding.ending, suspects.len()), (IncidentKind::Outage, Ending::Ended, 1));
        assert_eq!(suspects[0].summary, "NIC emulated:1 of n1: down");
        assert_near(finding.start, began, 1.0);
        // A port that has failed is tried again within 10 s.
        assert!((20.0..32.0).contains(&seconds), "{seconds}");

        let began = now();
        fleet.daemons[3].kill();
        fleet.restart(3, wait(13)).await;
        wait(20).await;
        let ReportedIncident { seconds, cause, suspects, .. } = only_incident(fleet, began - 5.0);
        assert_eq!((cause, &*suspects[0].summary), (Cause::PeerDaemon, "node n3: down"));
        assert_near(seconds, 15.0, 2.0);
    });
}

#[test]
fn an_outage_that_goes_on_when_its_daemon_is_killed_is_kept_with_an_unseen_end() {
    simulate(async |fleet| {
        let since = start(fleet, 2, "").await;
        fleet.daemons[1].kill();
        wait(100).await;
        fleet.daemons[0].kill();
        let killed = now();
        for number in 0..2 {
            fleet.restart(number, async {}).await;
        }
        wait(20).await;
        let ReportedIncident { finding, .. } = only_incident(fleet, since);
        assert_eq!(finding.ending, Ending::Unseen);
        assert!((killed - 12.0..=killed).contains(&finding.end));
    });
}

#[test]
fn a_peer_that_left_on_purpose_and_is_back_is_no_incident_and_is_blamed_for_nothing() {
    simulate(async |fleet| {
        let since = start(fleet, 2, "").await;
        fleet.restart(1, wait(1)).await;
        wait(80).await;
        fleet.daemons[1].pause(20).await;
        wait(40).await;
        let report = fleet.history(since, now());
        assert_eq!((report.verdict, report.gaps.len()), (Verdict::Undecided, 2));
        let messages = Vec::from_iter(fleet.daemons[0].snapshot().events.into_iter().map(|event| event.message));
        assert!(messages.len() == 2 && messages.iter().all(|it| it.contains(", and was back ")), "{messages:?}");

        fleet.daemons[1].kill();
        wait(20).await;
        assert!(fleet.daemons[0].snapshot().leads.unwrap().change.is_none());
        assert!(fleet.status().suspects[0].changes.is_empty());
    });
}

#[test]
fn changes_outlast_restarts_and_are_told_in_the_order_of_time() {
    simulate(async |fleet| {
        let flash = async |version: &str| fabric::FIRMWARE.with_borrow_mut(|all| drop(all.insert(1, version.into())));
        flash("1").await;
        let since = start(fleet, 4, "").await;
        for version in ["2", "1", "2"] {
            fleet.restart(1, flash(version)).await;
            wait(20).await;
        }
        slow_down(1, 0.3, 40);
        wait(20).await;
        let changes = fleet.status().suspects.remove(0).changes;
        let expected = ["firmware 1 to 2", "firmware 2 to 1", "firmware 1 to 2"];
        assert_eq!(Vec::from_iter(changes.iter().map(|line| line.split_once(" on n1 at ").unwrap().0)), expected);
        let report = fleet.history(since, now());
        let own = report.changes.iter().filter(|change| change.node == "n1");
        assert_eq!(Vec::from_iter(own.map(|change| &change.what)), expected);
        assert_eq!(report.incidents[0].cause, Cause::Change);
    });
}

#[test]
fn a_loop_is_in_trouble_since_it_froze_or_died_and_not_since_its_earlier_misses() {
    for (name, listed) in [("mirror", "[[loops]]\nname = 'mirror'"), ("stray", "")] {
        simulate(async |fleet| {
            fleet.start(1, |_| listed.into()).await;
            let mut program = Program::start(&fleet.daemons[0].loop_dir(), name);
            let trouble_since = || fleet.daemons[0].snapshot().loops[0].figures.missing_since.unwrap();
            program.run(5, LATE_NS).await;
            program.run_in_time(10).await;
            let froze = now();
            program.freeze(Duration::from_secs(30)).await;
            program.run_in_time(10).await;
            assert_near(trouble_since(), froze, 0.1);
            assert_near(only_incident(fleet, froze - 5.0).seconds, 30.0, 0.2);

            let died = now();
            wait(10).await;
            assert_near(trouble_since(), died, 0.1);
            if !listed.is_empty() {
                assert_eq!(fleet.status().suspects[0].since, Some(date(trouble_since())));
            }
            assert_eq!(fleet.history(died - 1.0, now()).incidents.len(), usize::from(!listed.is_empty()));
        });
    }
}

#[test]
fn no_span_passes_while_a_listed_loop_is_silent_and_not_yet_stopped() {
    simulate(async |fleet| {
        fleet.start(1, |_| "[[loops]]\nname = 'mirror'\nstopped_after = '20s'".into()).await;
        let since = now() + 5.0;
        Program::start(&fleet.daemons[0].loop_dir(), "mirror").run_in_time(10).await;
        for expected in [Verdict::Pass, Verdict::Undecided, Verdict::Fail] {
            assert_eq!(fleet.history(since, now()).verdict, expected);
            wait(12).await;
        }
    });
}

#[test]
fn an_incident_of_a_loop_keeps_a_thousand_cycles_on_either_side_and_what_the_probes_saw() {
    simulate(async |fleet| {
        let since = start(fleet, 2, "").await;
        let mut program = Program::start(&fleet.daemons[0].loop_dir(), "mirror");
        program.run_in_time(5).await;
        let began = now();
        program.run(1500, LATE_NS).await;
        program.run_in_time(10).await;
        fleet.daemons[0].kill();
        fleet.restart(0, async {}).await;

        let report = fleet.history(since, began + 5.0);
        let [ReportedIncident { finding, cause, evidence, sightings, .. }] = &report.incidents[..] else { panic!() };
        assert_eq!((finding.kind, finding.missed, *cause), (IncidentKind::MissRun, 1500, Cause::Loop));
        assert!(evidence.iter().any(|line| line.starts_with("The probes missed 0 of ")), "{evidence:?}");
        let csv = fleet.daemons[0].node.incident_cycles(&sightings[0].id).unwrap();
        let rows = Vec::from_iter(csv.lines().skip(1).map(|line| Vec::from_iter(line.split(','))));
        let runs = Vec::from_iter(rows.chunk_by(|a, b| a[3] == b[3]).map(|run| (run[0][0], run[0][3], run.len())));
        assert_eq!(runs, [("4000", "ok", 1000), ("5000", "late", 1500), ("6500", "ok", 1000)]);
        assert_near(rows[1000][1].parse().unwrap(), began, 0.1);
    });
}
