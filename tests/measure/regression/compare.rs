//! The verdicts and exit statuses of `compare`.

use crate::detector::run_on_a_busy_host;
use rdmapulse::measure::regression::document::Document;
use rdmapulse::measure::regression::document::Unreachable;
use rdmapulse::measure::regression::estimate::Statistic;
use rdmapulse::tools::compare::comparison::Rules;
use serde_json::Value;

use crate::common::assert_mentions;
use crate::model::Fault;
use crate::simulated_pair::{SimulatedPair, setup};
use crate::workspace::{compare, json, maintenance, printed};

fn column<'a>(report: &'a Value, key: &str) -> Vec<&'a str> {
    report["pairs"].as_array().unwrap().iter().map(|pair| pair[key].as_str().unwrap_or("")).collect()
}

#[test]
fn the_worst_comes_first_with_what_changed() {
    let faults = [Fault::None, Fault::Slower(1.15), Fault::Slower(0.7), Fault::SlowPings];
    let report = json(compare(&maintenance(&faults), &["--json"]), 1);
    assert_eq!(column(&report, "peer"), ["b3", "b1", "b0", "b2"]);
    assert_eq!(column(&report, "verdict"), ["regressed", "regressed", "ok", "improved"]);
    assert_eq!(column(&report, "reason")[..2], ["p99", "median, first-ping median"]);
    let change = serde_json::json!([{"field": "firmware", "old": "28.39", "new": "28.41", "pairs": 4, "regressed": 2, "nodes": ["a"]}]);
    assert_eq!(report["changes"], change);
    let median = &report["pairs"][1]["statistics"]["median"];
    assert!((median["before"]["value"].as_f64().unwrap() / 6e-6 - 1.0).abs() < 0.04, "{median}");
    assert!(
        median["change"]["low"].as_f64() < Some(0.15) && median["change"]["high"].as_f64() > Some(0.15),
        "{median}"
    );
}

#[test]
fn intervals_hold_as_often_as_they_claim_though_bursts_are_correlated() {
    let rules = Rules { confidence: 0.5, ..Rules::default() };
    // Five statistics share the risk, so each interval is one of 90%.
    let holds = (0..200).map(|seed| {
        let mut pair = SimulatedPair::new(seed);
        let [before, after] = ["old", "new"].map(|firmware| {
            pair.connect(setup(), firmware);
            pair.run(300, Fault::None);
            pair.save()
        });
        let statistics =
            rdmapulse::tools::compare::comparison::compare(&before, &after, rules).pairs.remove(0).statistics;
        [Statistic::Median, Statistic::P99]
            .map(|it| (statistics[&it].change.low..statistics[&it].change.high).contains(&0.0))
    });
    let counts = holds.fold([0; 2], |sum, holds| [0, 1].map(|index| sum[index] + u32::from(holds[index])));
    assert!(counts.iter().all(|count| (175..200).contains(count)), "{counts:?}");
}

#[test]
fn thresholds_are_options() {
    let documents = maintenance(&[Fault::Slower(1.15)]);
    printed(compare(&documents, &[]), 1);
    assert_mentions(
        &printed(compare(&documents, &["--median", "25%"]), 0),
        &["PASS: there is no regression", "medians +25%"],
    );
    compare(&documents, &["--median", "25"]).assert_refused(2, &["write it like"]);
}

#[test]
fn what_is_absent_withholds_a_pass_and_never_hides_a_regression() {
    let mut documents = maintenance(&[Fault::None; 2]);
    documents[1].pairs[1].id.peer = "c".into();
    assert_mentions(
        &printed(compare(&documents, &[]), 3),
        &["Missing after:\n  a nic:1 > b1", "New after:\n  a nic:1 > c"],
    );
    printed(compare(&documents, &["--allow-missing"]), 0);
    documents[1].pairs.remove(0);
    assert_mentions(&printed(compare(&documents, &["--allow-missing"]), 3), &["no pair in common"]);

    for (fault, code) in [(Fault::None, 3), (Fault::Slower(2.0), 1)] {
        let mut documents = maintenance(&[fault]);
        documents[1].unreachable.push(Unreachable { host: "gpu-7".into(), cause: "refused".into() });
        assert_mentions(&printed(compare(&documents, &[]), code), &["Unreachable:\n  gpu-7: refused"]);
    }
}

#[test]
fn another_fabric_engine_or_burst_is_not_comparable() {
    for (field, value) in [("fabric", "infiniband"), ("engine", "cpu"), ("burst", "8")] {
        let mut documents = maintenance(&[Fault::None]);
        documents[1].pairs[0].method.insert(field.into(), value.into());
        assert_mentions(&printed(compare(&documents, &[]), 3), &[&format!("not comparable ({field} "), "EMULATED"]);
    }
}

#[test]
fn the_after_has_nothing_of_the_before_and_since_cuts_by_the_hosts_own_clock() {
    let mut pair = SimulatedPair::new(1);
    pair.run(1000, Fault::None);
    let before = pair.save();
    pair.run(10, Fault::None);
    assert_mentions(&printed(compare(&[before.clone(), pair.save()], &[]), 3), &["10 bursts after, and 24 are needed"]);
    printed(compare(&[before.clone(), before.clone()], &[]), 0);

    pair.run(600, Fault::Slower(3.0));
    pair.run(300, Fault::None);
    let mut documents = [before, pair.save()];
    printed(compare(&documents, &[]), 1);
    // It was saved by a host whose clock is far from the daemon's.
    documents[1].saved_ms = 1_900_000_000_000;
    for since in ["290s", "@1899999710"] {
        let bursts = json(compare(&documents, &["--json", "--since", since]), 0)["pairs"][0]["bursts_after"].as_u64();
        assert!((260..=291).contains(&bursts.unwrap()), "{bursts:?}");
    }
}

#[test]
fn a_pair_that_stopped_never_passes_on_its_old_samples() {
    let mut pair = SimulatedPair::new(2);
    pair.run(600, Fault::None);
    let before = pair.save();
    pair.run(600, Fault::None);
    pair.second += 600;
    assert_mentions(&printed(compare(&[before.clone(), pair.save()], &[]), 3), &["no burst in the last 600 s"]);
    for _ in 0..300 {
        pair.second += 1;
        pair.tracker.missed(32, pair.conditions, pair.now());
    }
    assert_mentions(&printed(compare(&[before, pair.save()], &["--since", "5m"]), 1), &["regressed (miss rate"]);
}

#[test]
fn a_large_rise_that_chance_could_explain_is_no_pass() {
    let mut pair = SimulatedPair::new(3);
    pair.run(600, Fault::None);
    let before = pair.save();
    pair.connect(setup(), "new");
    pair.run(100, Fault::None);
    pair.run(2, Fault::Slower(3.0));
    assert_mentions(&printed(compare(&[before, pair.save()], &[]), 3), &["too little data (the p99 is up"]);
}

#[test]
fn a_fall_in_coverage_is_no_pass() {
    let mut pair = SimulatedPair::new(4);
    pair.run(3000, Fault::None);
    let before = pair.save();
    run_on_a_busy_host(&mut pair, 900);
    let mut documents = [before, pair.save()];
    assert_mentions(&printed(compare(&documents, &[]), 3), &["could not be judged, against 0.0% before"]);
    documents[0].pairs[0].blocks.iter_mut().for_each(|block| block.unjudged = None);
    assert_mentions(&printed(compare(&documents, &[]), 3), &["against an unknown share before"]);
    documents[1] = documents[0].clone();
    documents[1].pairs[0].blocks.iter_mut().for_each(|block| block.unjudged = Some(block.judged / 100));
    printed(compare(&documents, &[]), 0);
}

#[test]
fn a_rise_that_has_not_been_ruled_out_is_no_pass_and_the_advice_is_in_minutes() {
    let mut pair = SimulatedPair::new(5);
    pair.run(3000, Fault::None);
    let before = pair.save();
    pair.connect(setup(), "new");
    pair.run(30, Fault::None);
    let text = printed(compare(&[before.clone(), pair.save()], &[]), 3);
    assert_mentions(&text, &["rule out a rise of twice its threshold", "min more of probing after"]);
    pair.run(900, Fault::None);
    printed(compare(&[before, pair.save()], &[]), 0);
}

#[test]
fn a_small_rise_on_every_pair_of_one_change_is_found_in_the_group() {
    let report = json(compare(&maintenance(&[Fault::Slower(1.058); 60]), &["--json"]), 1);
    assert!(!column(&report, "verdict").contains(&"regressed"), "no pair shows it alone");
    let group = &report["groups"][0];
    assert!(group["change"]["field"] == "firmware" && group["worse"][0] == "median", "{group}");
}

#[test]
fn one_undecided_pair_does_not_hold_up_its_group_unless_it_looks_worse() {
    for (fault, code) in [(Fault::Slower(0.98), 0), (Fault::Slower(1.08), 3)] {
        let mut documents = maintenance(&[[fault].as_slice(), &[Fault::None; 29]].concat());
        documents[1].pairs[0].keep_last(std::time::Duration::from_secs(40));
        let report = json(compare(&documents, &["--json"]), code);
        let odd = report["pairs"].as_array().unwrap().iter().find(|pair| pair["peer"] == "b0").unwrap();
        assert_eq!(odd["verdict"], "too_little_data");
    }
}

#[test]
fn a_pair_that_stands_twice_in_a_file_is_no_pass() {
    let mut documents = maintenance(&[Fault::None]);
    let twin = documents[1].pairs[0].clone();
    documents[1].pairs.push(twin);
    assert_mentions(&printed(compare(&documents, &[]), 3), &["AFTER has some pairs twice"]);
}

#[test]
fn until_and_since_compare_one_file_with_its_own_past() {
    let mut pair = SimulatedPair::new(6);
    pair.run(1200, Fault::None);
    pair.run(600, Fault::Slower(1.3));
    let documents = [pair.save(), pair.save()];
    printed(compare(&documents, &["--until", "11m", "--since", "9m"]), 1);
    assert_mentions(&printed(compare(&documents, &["--since", "9m"]), 3), &["0 bursts after"]);
    assert_mentions(&printed(compare(&documents, &["--until", "2h", "--since", "9m"]), 3), &["0 bursts before"]);
    printed(
        compare(
            &documents,
            &["--until", "11m", "--since", "9m", "--median", "50%", "--p99", "50%", "--jitter", "200%"],
        ),
        0,
    );
}

#[test]
fn a_report_starts_with_its_verdict_and_gives_healthy_pairs_one_line() {
    let mut faults = [Fault::None; 24];
    faults[7] = Fault::Slower(2.0);
    let documents = maintenance(&faults);
    let text = printed(compare(&documents, &[]), 1);
    let top: Vec<_> = text.lines().filter(|line| !line.is_empty()).take(8).collect();
    for (line, start) in top.iter().zip(["FAIL:", "The NIC is", "Largest change", "Changed", "Date", "Before", "After"])
    {
        assert!(line.starts_with(start), "{text}");
    }
    let facts =
        ["median +10", "firmware 28.39 to 28.41", "24 pairs, ", "Z to ", "rdmapulse compare before.json after.json"];
    assert_mentions(&top.join("\n"), &facts);
    assert!(text.lines().filter(|line| !line.is_empty()).count() < 40 && text.contains("pairs are no worse"), "{text}");
    assert_eq!(printed(compare(&documents, &["--all"]), 1).matches("bursts before").count(), 24);
}

#[test]
fn a_rise_of_jitter_under_its_floor_is_marked_as_that() {
    let mut documents = maintenance(&[Fault::None]);
    for (document, ns) in documents.iter_mut().zip([1, 54]) {
        document.pairs[0].blocks.iter_mut().for_each(|block| block.steps_ns = block.steps * ns);
    }
    assert_mentions(&printed(compare(&documents, &["--all"]), 0), &["x54", "under the floor", "1% of the median"]);
}

#[test]
fn html_is_written_under_either_ending_or_flag_and_a_foreign_ending_is_refused() {
    let (directory, documents) = (tempfile::tempdir().unwrap(), maintenance(&[Fault::None]));
    let path = |name| directory.path().join(name).display().to_string();
    for (flag, name) in [("-o", "r.htm"), ("-o", "R.HTML"), ("--html", "page")] {
        assert_mentions(&printed(compare(&documents, &[flag, &path(name)]), 0), &["PASS: there is no regression"]);
        assert!(std::fs::read_to_string(path(name)).unwrap().starts_with("<!DOCTYPE html>"), "{name}");
    }
    compare(&documents, &["-o", &path("r.pdf")]).assert_refused(2, &["no .pdf report"]);
}

#[test]
fn a_loop_is_shown_as_a_loop_with_no_peer_and_no_fabric() {
    let mut documents = maintenance(&[Fault::Slower(2.0)]);
    for series in documents.iter_mut().flat_map(|document| &mut document.pairs) {
        series.id = rdmapulse::measure::regression::identity::PairId::of_loop("a", "mirror");
        series.method.remove("fabric");
    }
    for format in ["table", "markdown", "html"] {
        let report = printed(compare(&documents, &["--format", format]), 1);
        assert_mentions(&report, &["Loops: 1 regressed", "a loop mirror"]);
        assert!(!report.contains("fabric") && !report.contains("burst"), "{report}");
    }
}

/// Four nodes that all probe each other. Only n0 gets the new firmware, and its pairs become twice as slow. The other
/// pairs have the fault `elsewhere`.
fn update_of_one_node(elsewhere: Fault) -> [Document; 2] {
    let ends = Vec::from_iter((0..4).flat_map(|node| (0..4).map(move |peer| [node, peer])).filter(|[a, b]| a != b));
    let faults = Vec::from_iter(ends.iter().map(|ends| if ends.contains(&0) { Fault::Slower(2.0) } else { elsewhere }));
    let mut documents = maintenance(&faults);
    for (document, firmware) in documents.iter_mut().zip(["28.39", "28.41"]) {
        for (series, &[node, peer]) in document.pairs.iter_mut().zip(&ends) {
            (series.id.node, series.id.peer) = (format!("n{node}"), format!("n{peer}"));
            for (field, end) in [("firmware", node), ("peer_firmware", peer)] {
                series.environment.insert(field.into(), if end == 0 { firmware } else { "28.39" }.into());
            }
        }
    }
    documents
}

#[test]
fn a_slight_regression_of_all_pairs_does_not_hide_the_node_with_a_large_one() {
    let report = json(compare(&update_of_one_node(Fault::Slower(1.15)), &["--json"]), 1);
    assert_eq!(column(&report, "verdict"), ["regressed"; 12]);
    assert_eq!(
        Vec::from_iter(report["suspects"].as_array().unwrap().iter().map(|it| &it["name"])),
        ["NIC nic:1 of n0"]
    );
}

#[test]
fn the_node_that_the_regressed_pairs_share_is_named_and_its_update_is_shown_once() {
    let documents = update_of_one_node(Fault::None);
    let text = printed(compare(&documents, &[]), 1);
    let headline = ["The regressed pairs point to NIC nic:1 of n0.", "share one change: firmware 28.39 to 28.41."];
    assert_mentions(text.lines().next().unwrap(), &headline);
    assert_mentions(&text, &["firmware 28.39 to 28.41, on n0. Of its 6 pairs, 6 regressed.", "28.41 at the peer"]);
    assert_eq!(text.matches("Changed").count(), 1, "{text}");
    let report = json(compare(&documents, &["--json"]), 1);
    assert_eq!((&report["suspects"][0]["node"], report["changes"].as_array().unwrap().len()), (&"n0".into(), 1));
}
