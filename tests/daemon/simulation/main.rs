//! Whole nodes, with their real handshake, scheduler, ping loops, recovery and statistics, on a simulated clock and
//! network. `RDMAPULSE_SEEDS=FIRST..END` picks the seeds, and one of them replays a failure.

mod background_tests;
mod bench;
mod clock;
mod commands;
mod control_loop;
mod fabric;
mod fleet;
mod fleet_tests;
mod gpu;
mod incident_tests;
mod load_tests;
mod loop_tests;
mod member;
#[path = "../../common/mentions.rs"]
mod mentions;
mod rules;
mod runtime;
mod scenario;
mod tcp;
mod verdicts;

use std::ops::Range;
use std::time::Duration;

use scenario::Run;

const QUICK_SET: Range<u64> = 0..200;
/// How much real time a seed may take. It usually takes a tenth of a second.
const SEED_TIMEOUT: Duration = Duration::from_secs(120);
const DAY: Duration = Duration::from_secs(86_400);

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("RDMAPULSE_SEEDS") else { return usual };
    let number = |text: &str| text.parse().expect("RDMAPULSE_SEEDS is a seed, or FIRST..END");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(first, end)| number(first)..number(end))
}

/// Runs a scenario on a thread of its own, since a simulation's state is thread-local. Returns `None` if it panics or
/// hangs.
fn simulate<F: Future<Output = Vec<String>>>(
    seed: u64,
    within: Duration,
    scenario: impl FnOnce() -> F + Send + 'static,
) -> Option<Vec<String>> {
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(runtime::run(seed, scenario())));
    receiver.recv_timeout(within).ok()
}

fn episodes(seed: u64) -> Option<Vec<String>> {
    simulate(seed, SEED_TIMEOUT, async move || {
        println!("seed {seed}");
        let mut run = Run::begin(seed, None).await;
        for _ in 0..3 {
            run.episode().await;
        }
        run.end().await
    })
}

#[test]
fn every_promise_holds_under_any_faults() {
    let failed: Vec<_> = seeds(QUICK_SET).filter(|&seed| episodes(seed).is_none()).take(10).collect();
    assert!(
        failed.is_empty(),
        "seeds {failed:?} fail; replay one with RDMAPULSE_SEEDS=N cargo test --test simulation every"
    );
}

#[test]
fn a_host_that_freezes_under_a_kernel_is_charged_no_more_than_a_launch() {
    let log = episodes(1860).unwrap();
    assert!(log[0].contains("gpu_budget: Some") && log.iter().any(|line| line == "Freeze(0) for 1.536s"));
}

#[test]
fn a_seed_replays() {
    for seed in 0..10 {
        assert_eq!(episodes(seed).unwrap(), episodes(seed).unwrap(), "seed {seed}");
    }
}

/// Fails unless two nodes that probe every few seconds come through `trial`, and leave nothing behind.
fn assert_survives(trial: impl AsyncFnOnce(&mut Run) + Send + 'static) {
    let scenario = async move || {
        let mut run = Run::begin(1, Some(Duration::from_secs(5))).await;
        trial(&mut run).await;
        run.end().await
    };
    assert!(simulate(1, SEED_TIMEOUT, scenario).is_some());
}

#[test]
fn a_driver_that_hangs_costs_no_more_threads_as_time_goes_on() {
    assert_survives(Run::hang_a_driver);
}

#[test]
fn pairs_follow_the_best_gid() {
    assert_survives(Run::move_the_gid);
}

#[test]
#[ignore = "takes minutes"]
fn a_year_with_faults_every_day() {
    for seed in seeds(1..2) {
        let year = async move || {
            let mut run = Run::begin(seed, Some(Duration::from_secs(60))).await;
            while clock::now() < 365 * DAY {
                run.episode().await;
                run.wait(DAY, true).await;
            }
            run.end().await
        };
        assert!(simulate(seed, DAY, year).is_some(), "seed {seed} fails");
    }
}
