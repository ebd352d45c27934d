//! The daemon's state file.

use std::fs;
use std::path::Path;

use rdmapulse::daemon::state::baselines::BaselineStore;
use rdmapulse::measure::regression::settings::Settings;
use rdmapulse::measure::regression::status::BaselineState::{Healthy, Regressed, Unknown};

use crate::common::assert_mentions;
use crate::detector::{SLOWER, learn, regress};
use crate::model::{DAY, Fault};
use crate::simulated_pair::{SimulatedPair, setup};
use crate::workspace::{compare, format_1, printed};

const FILE: &str = "baselines.json";

fn start(directory: impl AsRef<Path>) -> SimulatedPair {
    SimulatedPair::on(BaselineStore::open("a", Some(directory.as_ref()), &Settings::default()).unwrap(), 1)
}

#[test]
fn a_regression_outlasts_a_restart_and_then_clears_as_ever() {
    let directory = tempfile::tempdir().unwrap();
    let pair = learn(start(&directory));
    pair.baselines.store().unwrap();
    assert!(!pair.baselines.is_due());
    let pair = regress(pair);
    assert!(pair.baselines.is_due());
    pair.baselines.store().unwrap();

    let baselines = BaselineStore::open("a", Some(directory.path()), &Settings::default()).unwrap();
    assert_eq!(baselines.recall("nic", "1", "b1", "write").unwrap().state, Regressed);
    assert!(
        baselines.recall("nic", "1", "b2", "write").is_none() && baselines.document(None, pair.now()).pairs.is_empty()
    );
    let mut pair = SimulatedPair::on(baselines, 1);
    pair.connect(setup(), "28.41");
    assert_eq!(pair.until(Healthy, 2000, SLOWER), None);
    assert_eq!(pair.tracker.status().suspects[0].to_string(), "firmware 28.39 to 28.41");
    assert!(pair.until(Healthy, 300, Fault::None).is_some());
}

#[test]
fn a_state_file_of_format_1_opens() {
    let directory = tempfile::tempdir().unwrap();
    fs::copy(format_1(FILE), directory.path().join(FILE)).unwrap();
    let mut pair = start(&directory);
    assert_eq!(pair.state(), Regressed);
    assert!(pair.until(Healthy, 300, Fault::None).is_some());
}

#[test]
fn the_next_attempt_makes_up_for_a_write_that_failed() {
    let directory = tempfile::tempdir().unwrap();
    let pair = learn(start(&directory));
    pair.baselines.store().unwrap();
    let pair = regress(pair);
    let [file, aside] = [FILE, "aside"].map(|name| directory.path().join(name));
    fs::rename(&file, &aside).and_then(|()| fs::create_dir(&file)).unwrap();
    assert_mentions(&format!("{:#}", pair.baselines.store().unwrap_err()), &[FILE, "Is a directory"]);
    fs::remove_dir(&file).and_then(|()| fs::rename(&aside, &file)).unwrap();
    assert_eq!(start(&directory).state(), Healthy);
    pair.baselines.store().unwrap();
    assert_eq!(start(&directory).state(), Regressed);
}

#[test]
fn each_damaged_file_is_set_aside_whole() {
    let (directory, good) = (tempfile::tempdir().unwrap(), fs::read(format_1(FILE)).unwrap());
    let damages: [&[u8]; 4] = [&good[..good.len() / 2], b"", b"\xff\xfe", br#"{"format":1,"pairs":[{}]}"#];
    for damage in damages {
        fs::write(directory.path().join(FILE), damage).unwrap();
        let pair = start(&directory);
        assert_eq!(pair.state(), Unknown);
        pair.baselines.store().unwrap();
    }
    for (number, damage) in (1..).zip(damages) {
        assert_eq!(fs::read(directory.path().join(format!("{FILE}.damaged-{number}"))).unwrap(), damage);
    }
}

#[test]
fn after_a_damaged_file_nothing_is_learnt_as_healthy_until_it_is_accepted() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join(FILE), "{").unwrap();
    for _restart in 0..2 {
        let mut pair = start(&directory);
        pair.run(3000, SLOWER);
        assert_eq!(pair.state(), Unknown);
        pair.baselines.store().unwrap();
    }
    let mut pair = start(&directory);
    pair.baselines.accept(None, None);
    assert_eq!(pair.until(Healthy, 1000, Fault::None), Some(900));
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join(FILE), r#"{"format":2,"pairs":7}"#).unwrap();
    let refusal = BaselineStore::open("a", Some(directory.path()), &Settings::default()).err().unwrap();
    assert_mentions(&refusal.0, &[FILE, "format 2", "upgrade rdmapulse"]);
    assert!(directory.path().join(FILE).exists());
}

#[test]
fn pairs_that_are_gone_are_bounded_and_expire_and_a_regression_goes_last() {
    let baselines = BaselineStore::open("a", None, &Settings::default()).unwrap();
    drop(regress(learn(SimulatedPair::on(baselines.clone(), 0))));
    for seed in 1..=300 {
        let mut pair = SimulatedPair::on(baselines.clone(), seed);
        pair.second = 5000;
        pair.run(1, Fault::None);
    }
    let mut pair = SimulatedPair::on(baselines.clone(), 999);
    let mut remembered_on = |day| {
        pair.second = day * DAY;
        pair.run(1, Fault::None);
        baselines.store().unwrap();
        (0..=300).filter_map(|seed| baselines.recall("nic", "1", &format!("b{seed}"), "write")).collect::<Vec<_>>()
    };
    let remembered = remembered_on(29);
    assert_eq!((remembered.len(), remembered[0].state), (256, Regressed));
    assert!(remembered_on(31).is_empty());
}

#[test]
fn the_learnt_baseline_stands_for_the_time_before_a_restart_with_new_firmware() {
    let directory = tempfile::tempdir().unwrap();
    learn(start(&directory)).baselines.store().unwrap();
    let mut pair = start(&directory);
    pair.second = 2000;
    pair.connect(setup(), "28.41");
    pair.run(600, SLOWER);
    let earlier = pair.baselines.earlier_document("15m".parse().unwrap(), pair.now());
    let report = printed(compare(&[earlier, pair.save()], &[]), 1);
    assert_mentions(&report, &["regressed (median", "firmware 28.39 to 28.41"]);
}
