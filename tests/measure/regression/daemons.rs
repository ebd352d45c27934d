//! Running daemons on the emulated NIC. Each fault is so large that no busy machine blurs it.

use std::fs;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::common::{Daemon, Finished, NodeSetup, alone, assert_mentions, eventually, finish, rdmapulse};
use crate::workspace::{format_1, printed};

/// Short pings that the peer has no part in, so that most escape preemption. The others are set aside.
const READS: &str = "probes = [{ name = 'read', op = 'read', burst = 16 }]";

/// Only medians are judged, from as few bursts as can be.
fn judging_medians(median: &str, config: &str) -> NodeSetup {
    let thresholds = format!("median = '{median}', p99 = '1000000%', jitter = '99999999%', miss_rate = '100%'");
    NodeSetup::new("a")
        .with(&format!(
            "state_dir = 'state'\nbaseline = {{ learn = '1ms', window = '1ms', thresholds = {{ {thresholds} }} }}"
        ))
        .with(config)
}

fn run(daemon: &Daemon, line: &str) -> Finished {
    finish(rdmapulse(&line.split_whitespace().collect::<Vec<_>>()).current_dir(daemon.setup.path("")))
}

/// Saves a baseline, and returns a way to compare the daemon with it.
fn save(daemon: &Daemon, median: &str) -> String {
    let save = format!("baseline save --from {} --output before.json", daemon.http);
    eventually("enough to save", || Some(run(daemon, &save)).filter(|it| it.code != Some(3))).success();
    format!("compare before.json http://{} --median {median} --jitter 99999999% --miss-rate 100%", daemon.http)
}

#[test]
fn a_slow_firmware_is_named_and_stays_a_regression_until_it_is_accepted() {
    let _alone = alone();
    let b = NodeSetup::new("b").start();
    let a = judging_medians("400%", "emulated = { firmware = '28.39', delay = '10us' }").with(READS);
    let mut a = a.probing(&[b.address()]).start();
    a.until_is("regressed", 0);
    let compare = save(&a, "400%");

    a.reconfigure("emulated = { firmware = '28.41', delay = '200us' }");
    let metrics = a.until_is("regressed{peer=b}", 1);
    assert_eq!(metrics.sum("baseline_info{state=regressed,suspects=firmware}"), 1.0);
    assert!(metrics.sum("baseline_ratio{statistic=median}") > 5.0);
    assert_mentions(&a.get("/status.txt").1, &["b read has regressed", "firmware 28.39 to 28.41"]);
    let found = eventually("compare to be sure", || Some(run(&a, &compare)).filter(|it| it.code != Some(3)));
    assert_mentions(
        &printed(found, 1),
        &[
            "a emulated:1 > b emulated:1 read\n  FAIL: regressed",
            "firmware 28.39 to 28.41, on a. Of its 1 pair, 1 regressed.",
        ],
    );

    eventually("the verdict to be stored", || {
        let state: Value = serde_json::from_slice(&fs::read(a.setup.path("state/baselines.json")).ok()?).unwrap();
        state["pairs"][0]["baselines"][0]["regressed"].get(0).cloned()
    });
    a.stop(Signal::KILL);
    a.start_again();
    assert_eq!(a.until_is("pair_up", 1).sum("regressed"), 1.0);

    run(&a, &format!("baseline accept {} --peer b --probe read", a.http)).success();
    assert!(a.metrics().select("regressed").is_empty());
    a.until_is("regressed", 0);
}

#[test]
fn stalled_atomics_flag_write_fetch_add_and_not_write() {
    let _alone = alone();
    // Short pings, so that many escape preemption. The others are set aside, and the stall triples these.
    let delay = "emulated.delay = '50us'";
    let mut b = NodeSetup::new("b").with(delay).start();
    let probes = "probes = [{ name = 'write' }, { name = 'write-fetch-add', op = 'write-fetch-add' }]";
    let mut a = judging_medians("60%", delay)
        .with(probes)
        .with_probes("burst = 16\ninterval = '20ms'")
        .probing(&[b.address()])
        .start();
    a.until("both baselines", |metrics| metrics.select("regressed").len() == 2);
    let compare = save(&a, "60%") + " --json";

    [&mut a, &mut b].into_iter().for_each(|daemon| daemon.reconfigure("emulated.stall_atomics = true"));
    assert_eq!(a.until_is("regressed{probe=write-fetch-add}", 1).sum("regressed{probe=write}"), 0.0);
    let found = eventually("compare to be sure", || Some(run(&a, &compare)).filter(|it| it.code != Some(3)));
    let report: Value = serde_json::from_str(&printed(found, 1)).unwrap();
    assert!(
        report["pairs"][0]["probe"] == "write-fetch-add" && report["pairs"][1]["verdict"] != "regressed",
        "{report}"
    );
}

#[test]
fn a_kill_during_writes_leaves_a_whole_state_file() {
    let setup = judging_medians("400%", "");
    let state = setup.path("state/baselines.json");
    fs::create_dir(setup.path("state")).and_then(|()| fs::copy(format_1("baselines.json"), &state)).unwrap();
    let (mut a, mut random) = (setup.start(), fastrand::Rng::with_seed(1));
    for _ in 0..10 {
        // Each of these writes the file.
        let (url, agent) = (format!("http://{}/-/baseline/accept", a.http), ureq::Agent::config_builder().proxy(None));
        let agent = agent.build().new_agent();
        agent.post(&url).send_empty().unwrap();
        let writing = std::thread::spawn(move || while agent.post(&url).send_empty().is_ok() {});
        std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
        a.stop(Signal::KILL);
        writing.join().unwrap();
        let stored: Value = serde_json::from_slice(&fs::read(&state).unwrap()).unwrap();
        assert_eq!(stored["pairs"][0]["peer"], "b1");
        a.start_again();
    }

    a.stop(Signal::KILL);
    fs::write(&state, "{").unwrap();
    a.start_again();
    assert_mentions(&a.setup.log(), &["WARN", "baselines.json.damaged-1"]);
    a.stop(Signal::KILL);
    fs::write(&state, r#"{"format":2}"#).unwrap();
    finish(&mut a.setup.command(&[], "run")).assert_refused(2, &["baselines.json", "format 2"]);
}
