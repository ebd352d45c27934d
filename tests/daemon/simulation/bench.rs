//! `bench` from a host of its own, against a simulated daemon.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use indicatif::ProgressBar;
use rdmapulse::config::Config;
use rdmapulse::daemon::control::key::Keyring;
use rdmapulse::engine::kinds::Engine;
use rdmapulse::measure::ping::spec::{Op, Posting};
use rdmapulse::measure::verdict::{Objective, Verdict};
use rdmapulse::tools::acceptance::demand::LEAST_COVERAGE;
use rdmapulse::tools::bench::client::{Client, ClientSetup};
use rdmapulse::tools::bench::plan::Plan;
use rdmapulse::tools::bench::report::Report;
use rdmapulse::tools::bench::schedule::Quota;
use rdmapulse::tools::bench::sweep;
use tokio::time::sleep;

use crate::clock;
use crate::fleet::{PROBE, control_port, hardware, simulate, wait};
use crate::runtime::{Host, as_host};

pub const CLIENT: usize = 99;

pub fn plan(objective: f64) -> Plan {
    Plan {
        op: Op::Write,
        sizes: vec![8],
        batches: vec![1],
        engines: vec![Some(Engine::Cpu)],
        server_engine: None,
        quota: Quota::Timed(3000),
        pace: None,
        posting: Posting::Staged,
        timeout: Duration::from_secs(1),
        deadline: Some(Duration::from_millis(15)),
        objective: Objective { share: Some(objective), max_miss_run: None, least_coverage: LEAST_COVERAGE },
        path: Config::default().rdma.path(0),
        load_gbps: None,
    }
}

pub fn client_host() -> Arc<Host> {
    Arc::new(Host { number: CLIENT, ..Host::default() })
}

/// Returns `None` if the server cannot be reached.
pub async fn bench(client: Arc<Host>, server: usize, plan: &Plan) -> Option<Report> {
    let mut config = Config::default();
    config.rdma.devices = vec!["emulated".parse().unwrap()];
    let server = format!("127.0.0.1:{}", control_port(server)).parse().unwrap();
    let setup = ClientSetup {
        config,
        hardware: hardware(CLIENT),
        server,
        key: Keyring::load(None).unwrap(),
        stop: Default::default(),
    };
    let run = async { Some(sweep::run(&Client::connect(setup).await.ok()?, plan, &ProgressBar::hidden(), None).await) };
    as_host(client, run).await
}

/// A run of 20 s that allows no miss. `freezes` are when, in milliseconds, and for how long, an end stands still.
fn paced_run(is_the_server_frozen: bool, freezes: &[(u64, u64)]) -> Report {
    simulate(async |fleet| {
        fleet.start(1, |_| PROBE.into()).await;
        wait(2).await;
        let mut plan = Plan {
            pace: Some(Duration::from_millis(20)),
            quota: Quota::Lasting(Duration::from_secs(20)),
            ..plan(0.99)
        };
        plan.objective.max_miss_run = Some(0);
        let client = client_host();
        let frozen = if is_the_server_frozen { fleet.daemons[0].host.clone() } else { client.clone() };
        let start = clock::now();
        let freeze = async {
            for &(at_ms, for_ms) in freezes {
                sleep((start + Duration::from_millis(at_ms)).saturating_sub(clock::now())).await;
                frozen.frozen_until.store(clock::now().as_millis() as u64 + for_ms, Relaxed);
            }
        };
        tokio::join!(bench(client, 0, &plan), freeze).0.unwrap()
    })
}

#[test]
fn a_paced_run_that_allows_no_miss_does_not_pass_if_its_server_was_frozen() {
    assert_eq!(paced_run(true, &[]).result, Verdict::Pass);
    // These fall within a burst, at its very end, and between two.
    for at_ms in [3000, 3011].into_iter().chain((4100..4200).step_by(10)) {
        for for_ms in [300, 1000, 1500] {
            assert_ne!(paced_run(true, &[(at_ms, for_ms)]).result, Verdict::Pass, "{for_ms} ms at {at_ms}");
        }
    }
}

#[test]
fn a_paced_client_that_wakes_late_charges_nothing_to_the_path() {
    let freezes = Vec::from_iter((0..150).map(|step| (1000 + 107 * step, 10 + step % 30)));
    let report = paced_run(false, &freezes);
    assert_eq!((report.results[0].late, report.results[0].missed), (0, 0));
    assert_ne!(report.result, Verdict::Fail);
}
