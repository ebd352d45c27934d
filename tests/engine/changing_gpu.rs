//! A node that shares a GPU with a tenant, while the GPU's mode, identity or health changes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rdmapulse::base::error::ErrorKind;
use rdmapulse::config::load::Source;
use rdmapulse::daemon::node::Node;
use rdmapulse::daemon::pair::labels::PairState;
use rdmapulse::daemon::pair::snapshot::PairSnapshot;
use rdmapulse::daemon::port::hardware::Hardware;
use rdmapulse::daemon::port::snapshot::Readiness;
use rdmapulse::daemon::state::pauses::Pauses;
use rdmapulse::engine::gpu::device::Driver;
use rdmapulse::host::gpus::{ComputeMode, Inventory};
use rdmapulse::measure::ping::outcome::{Outcome, Unsent};
use tokio::runtime::Runtime;

use crate::fakes::{FakeDriver, Flaws};
use crate::port_engines::alone;

/// A node on `driver`, called the guest, and a `cpu` node. One probes the other.
pub struct TwoNodes {
    pub guest: Arc<Node>,
    initiator: Arc<Node>,
    pub runtime: Runtime,
}

impl TwoNodes {
    pub fn start(driver: Arc<dyn Driver>, guest_initiates: bool, settings: &[(&str, &str)]) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let start = |is_guest: bool, peer: &str| {
            let common = [
                ("NODE", if is_guest { "guest" } else { "plain" }),
                ("CONTROL__LISTEN", "127.0.0.1:0"),
                ("RDMA__DEVICES", "emulated"),
                ("PEERS__STATIC", peer),
                ("GPU__BUDGET", "1"),
                ("GPU__LAUNCH_LIMIT", "20ms"),
                ("PROBES__0__INTERVAL", "50ms"),
                ("PROBES__0__TIMEOUT", "100ms"),
            ];
            let own = if is_guest { settings } else { &[("GPU__ENGINE", "cpu")] };
            let environment = common.iter().chain(own).map(|&(key, value)| (format!("RDMAPULSE_{key}"), value.into()));
            let source = Source { file: None, environment: environment.collect(), ..Source::default() };
            let config = source.load().unwrap();
            runtime.block_on(Node::start(source, config, Hardware::with(driver.clone()), Pauses::default())).unwrap()
        };
        let responder = start(!guest_initiates, "");
        let initiator = start(guest_initiates, &responder.address().to_string());
        Self { guest: if guest_initiates { initiator.clone() } else { responder }, initiator, runtime }
    }

    fn pair(&self) -> PairSnapshot {
        self.initiator.snapshot().pairs.into_iter().find(|pair| !pair.is_background()).unwrap()
    }

    pub fn until(&self, holds: impl Fn(&PairSnapshot) -> bool) -> PairSnapshot {
        let began = Instant::now();
        while !holds(&self.pair()) {
            assert!(began.elapsed() < Duration::from_secs(40), "{:?}\n{:?}", self.pair(), self.guest.ports());
            self.runtime.block_on(async { tokio::time::sleep(Duration::from_millis(10)).await });
        }
        self.pair()
    }

    /// Waits until the guest is timing pings with `engine`.
    pub fn until_on(&self, engine: &str) -> PairSnapshot {
        let is_on = |pair: &PairSnapshot| {
            pair.state == PairState::Up && pair.method.as_ref().is_some_and(|it| it.engine == engine)
        };
        let sent = |pair: &PairSnapshot| pair.totals.counts.sent(Outcome::Ok) + pair.totals.counts.sent(Outcome::Late);
        let before = sent(&self.until(is_on));
        self.until(|pair| is_on(pair) && sent(pair) > before)
    }
}

fn fake() -> Arc<FakeDriver> {
    Arc::new(FakeDriver::new(Flaws::default()))
}

#[test]
fn the_context_goes_when_the_gpu_changes_and_comes_back_with_it() {
    let (_alone, driver) = (alone(), fake());
    let (nodes, healthy) = (TwoNodes::start(driver.clone(), true, &[]), driver.inventory().unwrap());
    type Change = fn(&mut Inventory);
    let changes: [(Change, &str); 4] = [
        (|it| it.gpus[0].compute_mode = Some(ComputeMode::ExclusiveProcess), "exclusive-process"),
        (|it| it.gpus[0].compute_mode = Some(ComputeMode::Prohibited), "prohibited"),
        (|it| it.gpus[0].mig = Some(true), "MIG"),
        (|it| it.gpus.clear(), "no GPU"),
    ];
    for (change, cause) in changes {
        nodes.until_on("gpu-on-cpu");
        change(&mut driver.inventory.lock().unwrap());
        let pair = nodes.until_on("cpu");
        assert!(
            driver.held().is_none() && nodes.guest.ports()[0].fallbacks[0].cause.message.contains(cause),
            "{cause}"
        );
        assert_eq!(pair.totals.errors.values().sum::<u64>(), 0);
        *driver.inventory.lock().unwrap() = healthy.clone();
    }
    nodes.until_on("gpu-on-cpu");
}

#[test]
fn no_context_is_ever_taken_on_an_exclusive_or_excluded_gpu() {
    let (_alone, driver) = (alone(), fake());
    TwoNodes::start(driver.clone(), true, &[("GPU__EXCLUDE", "0")]).until_on("cpu");
    driver.inventory.lock().unwrap().gpus[0].compute_mode = Some(ComputeMode::ExclusiveProcess);
    TwoNodes::start(driver.clone(), true, &[]).until_on("cpu");

    let named = TwoNodes::start(driver.clone(), true, &[("GPU__ENGINE", "gpu")]);
    let pair = named.until(|pair| pair.totals.counts.unsent(Unsent::Down) > 0);
    assert!(
        pair.totals.errors[&ErrorKind::Cuda] > 0
            && pair.method.is_none()
            && named.guest.ports()[0].state == Readiness::Failed
    );
    assert!(driver.contexts.lock().unwrap().is_empty());
}

#[test]
fn the_mode_is_asked_again_just_before_a_context_is_made() {
    let driver = fake();
    let gpus = Hardware::with(driver.clone()).gpus;
    let info = gpus.inventory().unwrap().gpus.remove(0);
    for mode in [ComputeMode::ExclusiveProcess, ComputeMode::Prohibited] {
        driver.inventory.lock().unwrap().gpus[0].compute_mode = Some(mode);
        assert!(gpus.open(&info, rdmapulse::config::Gpu::default().policy()).is_err());
    }
    assert!(driver.contexts.lock().unwrap().is_empty());
}

#[test]
fn a_gpu_that_changes_identity_is_let_go_and_gets_a_new_context() {
    let (_alone, driver) = (alone(), fake());
    let nodes = TwoNodes::start(driver.clone(), true, &[]);
    nodes.until_on("gpu-on-cpu");
    driver.inventory.lock().unwrap().gpus[0].uuid = "another".into();
    nodes.until(|_| driver.contexts.lock().unwrap().len() == 2);
    nodes.until_on("gpu-on-cpu");
    assert_eq!(driver.contexts.lock().unwrap()[0].strong_count(), 0);
}

#[test]
fn a_fall_back_to_host_memory_is_labelled() {
    let _alone = alone();
    let nodes = TwoNodes::start(fake(), true, &[]);
    assert_eq!(nodes.until_on("gpu-on-cpu").environment["memory"], "host");
    assert!(nodes.guest.ports()[0].fallbacks.iter().any(|step| step.name.contains("dma-buf")));
}

#[test]
fn a_sticky_error_is_cured_with_a_new_context() {
    let (_alone, driver) = (alone(), fake());
    let nodes = TwoNodes::start(driver.clone(), true, &[]);
    nodes.until_on("gpu-on-cpu");
    driver.held().unwrap().broken.store(true, Relaxed);
    nodes.until(|_| driver.contexts.lock().unwrap().len() == 2);
    nodes.until_on("gpu-on-cpu");
    assert!(!driver.held().unwrap().broken.load(Relaxed));
}

#[test]
fn a_pause_returns_with_the_context_gone_and_one_of_a_gpu_leaves_the_cpu_probing() {
    let (_alone, driver) = (alone(), fake());
    let (nodes, hour) = (TwoNodes::start(driver.clone(), true, &[]), Duration::from_secs(3600));
    for gpu in [Some("0".parse().unwrap()), None] {
        nodes.until_on("gpu-on-cpu");
        nodes.runtime.block_on(nodes.guest.pause(None, gpu.clone(), hour)).unwrap();
        assert!(driver.held().is_none());
        let paused = nodes.pair().totals.counts.unsent(Unsent::Paused);
        let pair = if gpu.is_some() {
            nodes.until_on("cpu")
        } else {
            nodes.until(|pair| pair.totals.counts.unsent(Unsent::Paused) > paused)
        };
        assert_eq!((pair.totals.errors.values().sum::<u64>(), pair.totals.counts.unsent(Unsent::Down)), (0, 0));
        nodes.runtime.block_on(nodes.guest.resume(None, gpu)).unwrap();
    }
    nodes.until_on("gpu-on-cpu");
    assert!(nodes.runtime.block_on(nodes.guest.pause(None, Some("5".parse().unwrap()), hour)).is_err());
}

#[test]
fn the_budget_covers_both_roles_and_what_it_refuses_is_counted() {
    let _alone = alone();
    for guest_initiates in [true, false] {
        let nodes = TwoNodes::start(fake(), guest_initiates, &[("GPU__BUDGET", "1e-6")]);
        let pair = nodes.until(|pair| pair.totals.counts.unsent(Unsent::Budget) >= 10 * 32);
        assert_eq!(pair.totals.counts.scheduled() % 32, 0);
        assert!(pair.totals.counts.all_sent() <= 32 && pair.state == PairState::Up, "one launch on credit: {pair:?}");
        assert!(rdmapulse::export::node_report::pairs(&nodes.initiator.snapshot()).contains("raise gpu.budget"));
    }
}

#[test]
fn no_kernel_waits_for_a_dead_path() {
    let _alone = alone();
    let nodes = TwoNodes::start(fake(), true, &[("RDMA__ACK_TIMEOUT", "10")]);
    nodes.until_on("gpu-on-cpu");
    nodes
        .guest
        .hardware()
        .emulated
        .set(&rdmapulse::rdma::emulated::impairments::Impairments { loss: 1.0, ..Default::default() });
    let launches = |errors| {
        nodes.until(|pair| pair.totals.errors[&ErrorKind::RetryExceeded] >= errors);
        nodes.guest.snapshot().gpus[0].launches
    };
    assert_eq!(launches(1), launches(4));
}
