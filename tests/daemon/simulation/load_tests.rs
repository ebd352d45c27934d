//! `probe --load` before and after a change of routing, and the large READs of any `probe`.

use std::time::{Duration, SystemTime};

use rdmapulse::measure::regression::document::Document;
use rdmapulse::measure::verdict::Verdict;
use rdmapulse::tools::compare::comparison::{Rules, compare};
use rdmapulse::tools::compare::conclusion::Conclusion;
use rdmapulse::tools::status::report::Report;

use crate::clock;
use crate::fabric::{LOADED_AT, NARROW, PATH_DELAY};
use crate::fleet::{PROBE, simulate, wait};
use crate::mentions::assert_mentions;

const GBPS: f64 = 0.01;

fn config(max_load: f64) -> String {
    format!("bench.max_load = {max_load}\nbackground = {{ rate = 0, deadline = '100ms', objective = 0.99 }}\n{PROBE}")
}

/// The samples of a result, as `compare` reads them from its file.
fn samples(report: &Report) -> Document {
    Document::from_json(&serde_json::to_string(report).unwrap()).unwrap()
}

#[test]
fn a_tail_that_shows_only_under_load_is_a_regression_between_two_results() {
    simulate(async |fleet| {
        fleet.start(2, |_| config(GBPS)).await;
        wait(2).await;
        let (before, unchanged) = (fleet.probe_under_load(GBPS).await, fleet.probe_under_load(GBPS).await);
        assert_eq!((before.verdict, before.loaded_paths.len()), (Verdict::Pass, 2), "{:?}", before.gaps);
        let verdict = |after: &Document| compare(&samples(&before), after, Rules::default());
        assert_eq!(
            verdict(&samples(&unchanged)).verdict,
            Conclusion::Ok,
            "{:#?}",
            verdict(&samples(&unchanged)).pairs[0]
        );

        let mut lighter = samples(&unchanged);
        lighter.pairs.iter_mut().for_each(|series| series.carried_gbps = series.carried_gbps.map(|gbps| gbps / 3.0));
        assert_mentions(verdict(&lighter).pairs[0].reason.as_ref().unwrap(), &["its load carried only", "after"]);
        assert_eq!(compare(&lighter, &samples(&before), Rules::default()).verdict, Conclusion::NotComparable);

        let queues = |now: Duration| now - LOADED_AT.get() < Duration::from_millis(50) && fastrand::f64() < 0.1;
        PATH_DELAY.set(Some(Box::new(move |now| Duration::from_millis(if queues(now) { 8 } else { 0 }))));
        let after = fleet.probe_under_load(GBPS).await;
        let path = &after.loaded_paths[0];
        assert!(path.loaded_seconds.p99 > path.quiet_seconds.p99 + 0.005, "{path:?}");
        let found =
            Vec::from_iter(verdict(&samples(&after)).pairs.into_iter().map(|pair| (pair.id.probe, pair.verdict)));
        let expected = [("loaded", Conclusion::Regressed), ("quiet", Conclusion::Ok)];
        assert_eq!(found, [0, 0, 1, 1].map(|index| (expected[index].0.into(), expected[index].1)));
    });
}

#[test]
fn a_load_over_the_cap_of_either_end_is_undecided_and_names_the_cap() {
    simulate(async |fleet| {
        fleet.start(2, |number| config(if number == 0 { GBPS } else { 0.0 })).await;
        wait(2).await;
        let report = fleet.probe_under_load(GBPS).await;
        assert_eq!((report.verdict, report.loaded_paths.len()), (Verdict::Undecided, 0));
        assert!(report.samples.is_none());
        let gaps = report.gaps.join("\n");
        assert_mentions(&gaps, &["n0: emulated:1 has no load to n1: at the peer", "n1: emulated:1 has no load to n0"]);
        assert_mentions(&gaps, &["a load of 0.01 Gb/s is over bench.max_load"]);
    });
}

#[test]
fn a_load_that_reached_under_half_of_its_rate_gives_no_pass() {
    simulate(async |fleet| {
        fleet.start(2, |_| config(GBPS)).await;
        wait(2).await;
        let mut survey = fleet.survey_under_load(GBPS).await;
        assert_eq!(Report::new(&survey, SystemTime::now()).verdict, Verdict::Pass);
        let load = survey.nodes[0].pairs.iter_mut().find_map(|pair| pair.load.as_mut()).unwrap();
        load.carried_gbps = GBPS / 10.0;
        let report = Report::new(&survey, SystemTime::now());
        assert_eq!(report.verdict, Verdict::Undecided);
        assert_mentions(&report.reason(), &["too little load: n0 emulated:1 > n1", "0.001 of 0.01 Gb/s"]);
    });
}

#[test]
fn a_load_has_ended_when_a_pause_of_either_end_returns() {
    simulate(async |fleet| {
        fleet.start(2, |_| config(GBPS)).await;
        wait(2).await;
        let pause = async {
            while LOADED_AT.get().is_zero() {
                wait(1).await;
            }
            fleet.daemons[0].pause(3600).await;
            clock::now()
        };
        let (report, paused_at) = tokio::join!(fleet.probe_under_load(GBPS), pause);
        assert!(LOADED_AT.get() <= paused_at);
        assert_eq!((report.verdict, report.loaded_paths.len()), (Verdict::Undecided, 0), "{report:?}");
    });
}

#[test]
fn a_nic_with_little_bandwidth_is_named_even_against_two_good_nodes() {
    simulate(async |fleet| {
        fleet.start(3, |_| PROBE.into()).await;
        wait(2).await;
        NARROW.set(Some(1));
        let report = fleet.node_check(1).await;
        assert_eq!(report.verdict, Verdict::Fail);
        assert_mentions(&report.reason(), &["NIC emulated:1 of n1: moves large messages far more slowly"]);
        assert_eq!(fleet.node_check(0).await.verdict, Verdict::Undecided);
    });
}
