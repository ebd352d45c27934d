//! Only samples of like conditions are compared, by the daemon and by `compare`.

use rdmapulse::measure::conditions::{Conditions, PortConditions};
use rdmapulse::measure::method::Method;
use rdmapulse::measure::regression::document::Document;
use rdmapulse::measure::regression::identity::Setup;
use rdmapulse::measure::regression::status::BaselineState::{Healthy, Learning, Regressed};
use rdmapulse::tools::compare::comparison::{Rules, compare};
use rdmapulse::tools::compare::conclusion::Conclusion;

use crate::common::assert_mentions;
use crate::detector::learn;
use crate::model::Fault;
use crate::simulated_pair::{SimulatedPair, setup};

/// A GPU's clock, whether it has a job, the port's load, and by what factor those make a sound path slower.
#[derive(Clone, Copy, Debug)]
struct State(u16, bool, f64, f64);

const IDLE: State = State(345, false, 0.0, 1.3);
const LIGHT_JOB: State = State(1980, true, 0.0, 1.0);
const HEAVY_JOB: State = State(1480, true, 0.0, 1.07);
const LOADED: State = State(1980, true, 0.6, 1.0);

impl State {
    /// Puts `pair` in this state, and returns what it then does with a path that is `slower`.
    fn enter(self, pair: &mut SimulatedPair, slower: f64) -> Fault {
        let Self(mhz, has_job, load, factor) = self;
        let port = PortConditions {
            gpu_clock_mhz: Some(mhz),
            gpu_has_job: Some(has_job),
            gpu_throttling: None,
            cpu_clock_mhz: None,
            load: Some(load),
        };
        pair.conditions = Conditions::default().after(port, port);
        Fault::Slower(factor * slower)
    }

    /// Runs a sound path, and fails at any regression or doubt.
    #[track_caller]
    fn run_soundly(self, pair: &mut SimulatedPair, seconds: u64) {
        let fault = self.enter(pair, 1.0);
        for _ in 0..seconds / 10 {
            pair.run(10, fault);
            assert!([Learning, Healthy].contains(&pair.state()), "{self:?}: {:?}", pair.tracker.status());
        }
    }
}

fn verdict(before: &Document, pair: &SimulatedPair) -> (Conclusion, String) {
    let found = compare(before, &pair.save(), Rules::default());
    (found.verdict, found.pairs[0].reason.clone().unwrap_or_default())
}

#[test]
fn jobs_in_any_order_raise_nothing_and_a_step_under_any_of_them_is_found() {
    for seed in 0..5 {
        let (mut pair, mut states) = (SimulatedPair::new(seed), [IDLE, LIGHT_JOB, HEAVY_JOB, LOADED]);
        for seconds in [1000, 100, 700] {
            fastrand::Rng::with_seed(seed + seconds).shuffle(&mut states);
            states.iter().for_each(|state| state.run_soundly(&mut pair, seconds));
        }
        for state in states {
            let slower = state.enter(&mut pair, 1.1);
            assert!(pair.until(Regressed, 720, slower).is_some(), "{seed} {state:?}");
            let sound = state.enter(&mut pair, 1.0);
            assert!(pair.until(Healthy, 300, sound).is_some(), "{seed} {state:?}");
        }
    }
}

/// On an H100, training made the first ping 30% slower than a light job did at the same clock.
#[test]
fn another_job_may_move_the_first_ping_and_a_long_tail_beside_a_job_is_still_found() {
    let mut pair = SimulatedPair::new(6);
    LIGHT_JOB.run_soundly(&mut pair, 1000);
    for _ in 0..1000 {
        let mut burst = pair.model.burst(pair.second, Fault::None);
        burst.pings[0].rtt_ns = burst.pings[0].rtt_ns * 13 / 10;
        pair.feed(&burst);
        assert_eq!(pair.state(), Healthy);
    }
    assert!(pair.until(Regressed, 900, Fault::SlowPings).is_some());
}

#[test]
fn a_regression_outlasts_a_change_of_conditions_and_is_not_learnt_under_the_new_ones() {
    let mut pair = SimulatedPair::new(1);
    LIGHT_JOB.run_soundly(&mut pair, 1000);
    IDLE.run_soundly(&mut pair, 1000);
    let slower = IDLE.enter(&mut pair, 1.3);
    assert!(pair.until(Regressed, 300, slower).is_some());
    for state in [LIGHT_JOB, HEAVY_JOB] {
        let slower = state.enter(&mut pair, 1.3);
        assert_eq!(pair.until(Healthy, 2000, slower), None, "{state:?}");
        assert_eq!(pair.state(), Regressed);
    }
    assert_mentions(&pair.tracker.status().reason.unwrap(), &["median", "busy GPU at 2000 MHz"]);
    pair.baselines.accept(None, None);
    assert_eq!(pair.state(), Learning);
}

#[test]
fn a_baseline_with_no_recorded_conditions_is_used_at_full_clocks_until_they_have_their_own() {
    let mut pair = learn(SimulatedPair::new(2));
    let much_slower = HEAVY_JOB.enter(&mut pair, 1.3);
    assert!(pair.until(Regressed, 300, much_slower).is_some());
    let sound = HEAVY_JOB.enter(&mut pair, 1.0);
    assert!(pair.until(Healthy, 300, sound).is_some());
    IDLE.run_soundly(&mut pair, 100);
    assert_mentions(&pair.tracker.status().reason.unwrap(), &["100 of 900 bursts", "idle GPU at 400 MHz"]);

    let mut pair = learn(SimulatedPair::new(7));
    LIGHT_JOB.enter(&mut pair, 1.0);
    assert!(pair.until(Regressed, 800, Fault::SlowPings).is_some());

    let mut pair = learn(SimulatedPair::new(3));
    HEAVY_JOB.run_soundly(&mut pair, 1500);
    let slower = HEAVY_JOB.enter(&mut pair, 1.1);
    assert!(pair.until(Regressed, 720, slower).is_some());
}

#[test]
fn the_commonest_of_many_conditions_still_learn() {
    let mut pair = SimulatedPair::new(8);
    for _ in 0..20 {
        LIGHT_JOB.run_soundly(&mut pair, 50);
        (0..14).for_each(|step| State(3000 + 400 * step, true, 0.0, 1.0).run_soundly(&mut pair, 10));
    }
    LIGHT_JOB.run_soundly(&mut pair, 10);
    assert_eq!(pair.state(), Healthy);
}

#[test]
fn a_tail_that_grows_with_the_load_is_no_regression_and_nor_is_a_median_that_sees_the_job() {
    let on_cpus = Setup { method: Method { engine: "cpu".into(), ..setup().method }, ..setup() };
    for (setup, heavier_job) in [(setup(), Fault::SlowPings), (on_cpus, Fault::Slower(1.5))] {
        let mut pair = SimulatedPair::new(4);
        pair.connect(setup, "1");
        pair.baselines.accept(None, None);
        LOADED.run_soundly(&mut pair, 1000);
        assert_eq!(pair.until(Regressed, 2000, heavier_job), None);
        assert_eq!(pair.state(), Healthy);
    }
}

#[test]
fn compare_takes_the_samples_of_like_conditions_and_says_so_if_there_are_none() {
    let mut pair = SimulatedPair::new(5);
    IDLE.run_soundly(&mut pair, 1200);
    LIGHT_JOB.run_soundly(&mut pair, 1200);
    let before = Document::from_json(&serde_json::to_string(&pair.save()).unwrap()).unwrap();

    IDLE.run_soundly(&mut pair, 1200);
    assert_eq!(verdict(&before, &pair).0, Conclusion::Ok);
    HEAVY_JOB.run_soundly(&mut pair, 600);
    let (conclusion, reason) = verdict(&before, &pair);
    assert_eq!(conclusion, Conclusion::NotComparable);
    assert_mentions(&reason, &["the conditions differ", "busy GPU at 1400 MHz"]);

    let slower = LIGHT_JOB.enter(&mut pair, 1.15);
    pair.run(1200, slower);
    HEAVY_JOB.enter(&mut pair, 1.15);
    pair.run(100, slower);
    assert_eq!(verdict(&before, &pair).0, Conclusion::Regressed);
}
