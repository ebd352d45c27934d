//! The daemon's verdicts, on the model and a simulated clock.

use rdmapulse::daemon::state::baselines::BaselineStore;
use rdmapulse::measure::method::Method;
use rdmapulse::measure::ping::outcome::{Burst, Outcome, Timing, Unsent};
use rdmapulse::measure::ping::spec::Spec;
use rdmapulse::measure::regression::identity::Setup;
use rdmapulse::measure::regression::settings::Settings;
use rdmapulse::measure::regression::status::BaselineState::{Healthy, Learning, NotComparable, Regressed, Undecided};

use crate::common::assert_mentions;
use crate::model::{DAY, Fault};
use crate::simulated_pair::{SimulatedPair, setup};

pub const SLOWER: Fault = Fault::Slower(1.3);

pub fn learn(mut pair: SimulatedPair) -> SimulatedPair {
    pair.connect(setup(), "28.39");
    assert_eq!(pair.until(Healthy, 1000, Fault::None), Some(900));
    pair
}

pub fn regress(mut pair: SimulatedPair) -> SimulatedPair {
    assert!(pair.until(Regressed, 300, SLOWER).is_some());
    pair
}

fn reason(pair: &SimulatedPair) -> String {
    pair.tracker.status().reason.unwrap()
}

#[test]
fn the_faults_of_the_benchmark_are_found_in_time_and_clear_when_they_go() {
    for seed in 0..10 {
        for (fault, limit, statistic) in [(Fault::Slower(1.1), 300, "median"), (Fault::SlowPings, 900, "p99")] {
            let mut pair = learn(SimulatedPair::new(seed));
            assert_eq!(pair.until(Regressed, 3600, Fault::None), None, "{seed}");
            assert!(pair.until(Regressed, limit, fault).is_some(), "{seed} {statistic}");
            assert_mentions(&reason(&pair), &[statistic]);
            assert!(pair.until(Healthy, 300, Fault::None).is_some(), "{seed} {statistic}");
        }
    }
}

#[test]
fn a_regression_is_still_one_after_a_day() {
    let mut pair = regress(learn(SimulatedPair::new(1)));
    assert_eq!(pair.until(Healthy, DAY, SLOWER), None);
    assert!((pair.tracker.status().ratios.median - 1.3).abs() < 0.04);
}

#[test]
fn a_creep_is_not_learnt_as_normal() {
    let mut pair = learn(SimulatedPair::new(2));
    (0..100).for_each(|step| pair.run(600, Fault::Slower(1.0 + 0.0015 * f64::from(step))));
    assert_eq!(pair.state(), Regressed);
}

#[test]
fn a_spike_of_a_minute_or_a_gain_raises_nothing() {
    let mut pair = learn(SimulatedPair::new(3));
    for (seconds, factor) in [(60, 10.0), (600, 1.0), (600, 0.5), (600, 1.0)] {
        assert_eq!(pair.until(Regressed, seconds, Fault::Slower(factor)), None, "{factor}");
    }
}

#[test]
fn first_pings_and_misses_are_judged_by_themselves() {
    let slow_start: fn(&mut Burst) = |burst| burst.pings[0].rtt_ns *= 2;
    for (harm, statistic) in
        [(slow_start, "first-ping median"), (|burst| burst.pings[9].outcome = Outcome::Late, "miss rate")]
    {
        let mut pair = learn(SimulatedPair::new(4));
        for _ in 0..300 {
            let mut burst = pair.model.burst(pair.second, Fault::None);
            harm(&mut burst);
            pair.feed(&burst);
        }
        assert_eq!(reason(&pair), format!("worse than the baseline in {statistic}"));
    }
}

#[test]
fn an_outage_a_pause_and_preemption_neither_raise_nor_clear_a_regression() {
    for (mut pair, fault) in
        [(learn(SimulatedPair::new(5)), Fault::None), (regress(learn(SimulatedPair::new(5))), SLOWER)]
    {
        let state = pair.state();
        for _ in 0..8000 {
            pair.tracker.missed(32, pair.conditions, pair.now());
            pair.feed(&Burst::unsent(Unsent::Paused, 32));
            let mut burst = pair.model.burst(pair.second, Fault::Slower(100.0));
            burst.pings.iter_mut().for_each(|ping| (ping.outcome, ping.timing) = (Outcome::Preempted, Timing::Unknown));
            pair.feed(&burst);
        }
        assert_eq!(pair.state(), if state == Healthy { Undecided } else { Regressed });
        assert_eq!(pair.until(if state == Healthy { Regressed } else { Healthy }, 600, fault), None);
    }
}

#[test]
fn a_new_firmware_is_judged_against_the_old_baseline_and_named() {
    let mut pair = learn(SimulatedPair::new(6));
    pair.connect(setup(), "28.41");
    let suspects = regress(pair).tracker.status().suspects;
    assert_eq!(suspects.iter().map(ToString::to_string).collect::<Vec<_>>(), ["firmware 28.39 to 28.41"]);
}

#[test]
fn another_method_is_not_comparable_and_the_old_verdict_returns_with_the_old_method() {
    let on_cpu = Setup { method: Method { engine: "cpu".into(), ..setup().method }, ..setup() };
    let shorter = Setup { spec: Spec { burst: 8, ..Spec::default() }, ..setup() };
    let larger = Setup { spec: Spec { size: 4096, ..Spec::default() }, ..setup() };
    let own_queues = Setup { method: Method { gpu_queues: [true, false], ..setup().method }, ..setup() };
    for (other, change) in [
        (own_queues, "queues host to gpu"),
        (on_cpu, "engine gpu to cpu"),
        (shorter, "burst 32 to 8"),
        (larger, "size 8 to 4096"),
    ] {
        let mut pair = regress(learn(SimulatedPair::new(7)));
        pair.connect(other, "28.39");
        pair.run(7200, Fault::None);
        assert_eq!(pair.state(), NotComparable);
        assert!(pair.tracker.status().ratios.median.is_nan());
        assert_mentions(&reason(&pair), &[change]);

        pair.baselines.accept(None, None);
        assert!(pair.until(Healthy, 1000, Fault::None).is_some());
        pair.connect(setup(), "28.39");
        assert_eq!(pair.state(), Regressed);
    }
}

#[test]
fn accept_learns_from_the_bursts_that_follow_it() {
    let mut pair = regress(learn(SimulatedPair::new(8)));
    assert_eq!([pair.baselines.accept(Some("other"), None), pair.baselines.accept(None, Some("other"))], [0, 0]);
    assert_eq!(pair.state(), Regressed);
    assert_eq!(pair.baselines.accept(Some("b8"), Some("write")), 1);
    assert_eq!(pair.state(), Learning);
    assert_eq!(pair.until(Healthy, 1000, SLOWER), Some(900));
    assert_eq!(pair.until(Regressed, 600, SLOWER), None);
    assert!((pair.tracker.status().ratios.median - 1.0).abs() < 0.03);
}

#[test]
fn a_pinned_baseline_holds_until_it_is_accepted_or_replaced() {
    let directory = tempfile::tempdir().unwrap();
    let settings = Settings { file: Some(directory.path().join("pinned.json")), ..Settings::default() };
    let pin = |pair: SimulatedPair| {
        std::fs::write(settings.file.as_ref().unwrap(), serde_json::to_vec(&pair.save()).unwrap())
    };
    assert_mentions(&BaselineStore::open("a", None, &settings).err().unwrap().0, &["baseline.file", "pinned.json"]);

    pin(learn(SimulatedPair::new(9))).unwrap();
    let pair = SimulatedPair::on(BaselineStore::open("a", None, &settings).unwrap(), 9);
    assert_eq!(pair.state(), Learning);
    let mut pair = regress(pair);
    pair.baselines.accept(None, None);
    pair.baselines.reconfigure(&settings).unwrap();
    assert_eq!(pair.until(Regressed, 1500, SLOWER), None);

    let mut later = learn(SimulatedPair::new(9));
    later.run(1, Fault::None);
    pin(later).unwrap();
    pair.baselines.reconfigure(&settings).unwrap();
    regress(pair);
}

#[test]
fn a_threshold_is_a_share_that_cannot_be_misread() {
    let parse = |text: &str| toml::from_str::<Settings>(text).map_err(|error| error.to_string());
    let thresholds = parse("thresholds = { median = '250%', p99 = 0.1 }").unwrap().thresholds;
    assert_eq!([thresholds.median.0, thresholds.p99.0, thresholds.jitter.0], [2.5, 0.1, 0.5]);
    for rise in ["10", "0", "nan", "'-5%'"] {
        assert_mentions(&parse(&format!("thresholds.median = {rise}")).unwrap_err(), &["write it like"]);
    }
    assert_mentions(&parse("learn = '0s'").unwrap().check().unwrap_err(), &["baseline.learn"]);
}

/// Runs bursts of which a third could not be judged.
pub fn run_on_a_busy_host(pair: &mut SimulatedPair, seconds: u64) {
    for _ in 0..seconds {
        let mut burst = pair.model.burst(pair.second, Fault::None);
        for ping in burst.pings.iter_mut().skip(1).step_by(3) {
            (ping.outcome, ping.timing) = (Outcome::Preempted, Timing::Unknown);
        }
        pair.feed(&burst);
    }
}

#[test]
fn a_pair_whose_coverage_has_fallen_is_not_called_healthy() {
    let mut pair = learn(SimulatedPair::new(9));
    run_on_a_busy_host(&mut pair, 300);
    assert_eq!(pair.state(), Undecided);
    assert_mentions(&reason(&pair), &["could not be judged"]);
    assert!(pair.until(Healthy, 300, Fault::None).is_some());
}

#[test]
fn the_few_unjudged_pings_of_an_idle_host_raise_no_doubt() {
    let mut pair = learn(SimulatedPair::new(9));
    for _ in 0..100 {
        let mut burst = pair.model.burst(pair.second, Fault::None);
        (burst.pings[1].outcome, burst.pings[1].timing) = (Outcome::Preempted, Timing::Unknown);
        pair.feed(&burst);
        pair.run(2, Fault::None);
        assert_eq!(pair.state(), Healthy);
    }
}

#[test]
fn a_step_in_a_median_that_wanders_is_found_within_three_windows_and_the_wandering_alone_never() {
    let wander = |pair: &mut SimulatedPair, step: f64| {
        let mut states = Vec::new();
        for level in [1.0, 1.05, 1.0, 1.0, 1.05, 1.05] {
            pair.run(150, Fault::Slower(level * step));
            states.push(pair.state());
        }
        states.contains(&Regressed)
    };
    for seed in 0..5 {
        let mut pair = SimulatedPair::new(seed);
        assert_eq!([1.0, 1.0, 1.0, 1.1].map(|step| wander(&mut pair, step)), [false, false, false, true], "{seed}");
    }
}
