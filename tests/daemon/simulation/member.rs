//! A real node on a simulated host, and what must always be true of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rdmapulse::config::load::Source;
use rdmapulse::daemon::node::Node;
use rdmapulse::daemon::pair::labels::PairState;
use rdmapulse::daemon::pair::snapshot::PairSnapshot;
use rdmapulse::daemon::port::hardware::Hardware;
use rdmapulse::daemon::state::pauses::Pauses;
use rdmapulse::measure::stats::counts::CountsByName;
use tempfile::NamedTempFile;

use crate::gpu::SequentialGpu;
use crate::runtime::{Host, as_host};
use crate::{clock, fabric};

/// What all nodes of one run are set to.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub interval: Duration,
    pub burst: u64,
    pub size: u32,
    pub is_paced: bool,
    pub paths: u64,
    /// If set, node 0 alone probes, and both ends run the kernel within this share of GPU time. Otherwise each node
    /// probes the other from the CPU.
    pub gpu_budget: Option<f64>,
}

/// The counters of a pair, and since when they have run.
struct Account {
    since: Duration,
    scheduled_by_then: u64,
    /// Ticks that a step of the wall clock may have moved across either end of the count.
    slack: u64,
    counters: BTreeMap<String, u64>,
}

pub struct Member {
    pub host: Arc<Host>,
    pub node: Arc<Node>,
    settings: Settings,
    file: NamedTempFile,
    started: Duration,
    account: Option<Account>,
}

fn config(number: usize, settings: Settings, more: &str) -> String {
    let Settings { interval, burst, size, is_paced, paths, gpu_budget } = settings;
    let peers = if gpu_budget.is_some() && number == 1 { "[]" } else { "'127.0.0.1:[1-2]'" };
    let gpu = gpu_budget.map_or("engine = 'cpu'".into(), |budget| {
        format!("engine = 'gpu-proxy', memory = 'host', launch_limit = '100ms', budget = {budget}")
    });
    format!(
        "node = 'n{number}'\ncontrol.listen = '127.0.0.1:{}'\npeers = {{ static = {peers}, refresh = '1h' }}\n\
         gpu = {{ {gpu} }}\nrdma = {{ devices = ['emulated'], ack_timeout = 11, retry_count = 3, refresh = '1h' }}\n{more}\n\
         background.rate = 0\n[[probes]]\ninterval = '{interval:?}'\nburst = {burst}\nsize = {size}\nflow_labels = {paths}\n\
         deadline = '12ms'\ntimeout = '40ms'\n{}",
        number + 1,
        if is_paced { "pace = '10ms'" } else { "" }
    )
}

fn counters(pair: &PairSnapshot) -> BTreeMap<String, u64> {
    let totals = &pair.totals;
    let CountsByName { pings, unsent } = totals.counts.into();
    let sent = pings.into_iter().map(|(outcome, count)| (format!("sent {outcome:?}"), count));
    let unsent = unsent.into_iter().map(|(reason, count)| (format!("unsent {reason:?}"), count));
    let errors = totals.errors.iter().map(|(kind, &count)| (format!("errors {kind:?}"), count));
    sent.chain(unsent).chain(errors).chain([("reconnects".into(), totals.reconnects)]).collect()
}

impl Member {
    pub async fn boot(number: usize, settings: Settings, wall_error_ns: i64, pauses: Pauses) -> Self {
        let host = Arc::new(Host { number, wall_error_ns: wall_error_ns.into(), ..Host::default() });
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, config(number, settings, "")).unwrap();
        let source = Source { file: Some(file.path().into()), environment: Vec::new(), ..Source::default() };
        let hardware =
            Hardware { stand_in: Some(Arc::new(fabric::Port(number))), ..Hardware::with(Arc::new(SequentialGpu)) };
        let start = Node::start(source.clone(), source.load().unwrap(), hardware, pauses);
        let node = as_host(host.clone(), start).await.unwrap();
        Self { host, node, settings, file, started: clock::now(), account: None }
    }

    /// Reloads with some more top-level keys, and returns whether they were taken.
    pub async fn reload(&self, more: &str) -> bool {
        std::fs::write(&self.file, config(self.host.number, self.settings, more)).unwrap();
        as_host(self.host.clone(), self.node.reload()).await.is_ok()
    }

    /// Forgets the counters, because the node's pair is about to start from zero.
    pub fn expect_a_fresh_pair(&mut self) {
        self.account = None;
    }

    pub fn step_wall_clock(&mut self, by_ns: i64) {
        self.host.wall_error_ns.fetch_add(by_ns, Relaxed);
        self.account.iter_mut().for_each(|account| account.slack += self.settings.paths);
    }

    pub fn pair(&self) -> Option<PairSnapshot> {
        self.node.snapshot().pairs.pop()
    }

    /// Fails if a counter has fallen, or a ping or a GPU's time is not accounted for. Only a pair that is `settled`
    /// has counted every tick: another may still be waiting for its peer.
    pub fn audit(&mut self, settled: bool) {
        let (now, mut snapshot, Settings { interval, burst, paths, gpu_budget, .. }) =
            (clock::now(), self.node.snapshot(), self.settings);
        for gpu in &snapshot.gpus {
            let (allowed, one_launch) = (gpu_budget.unwrap() * (now - self.started).as_secs_f64(), 0.11);
            assert!(gpu.busy_seconds <= allowed + one_launch, "{gpu:?} is over its budget of {allowed}");
        }
        let Some(pair) = snapshot.pairs.pop() else { return };
        let (scheduled, counters) = (pair.totals.counts.scheduled(), counters(&pair));
        assert_eq!(scheduled % burst, 0, "part of a burst is not accounted for: {counters:?}");
        assert_eq!(snapshot.rollups[0].totals.counts, pair.totals.counts);
        let quickest = pair.figures.rtt_seconds.min;
        let was_cut_short = gpu_budget.is_some() && quickest > 0.0;
        assert!(
            quickest.is_nan() || was_cut_short || quickest >= 1.99 * fabric::MIN_DELAY.as_secs_f64(),
            "{quickest} s is too quick"
        );

        let Some(account) = &mut self.account else {
            // Nothing is scheduled until each path's first attempt to connect has ended.
            let fresh = Account { since: now, scheduled_by_then: scheduled, slack: 2 * paths, counters };
            return self.account = (settled && pair.state == PairState::Up).then_some(fresh);
        };
        for (name, before) in std::mem::replace(&mut account.counters, counters.clone()) {
            assert!(counters[&name] >= before, "{name} has fallen");
        }
        let counted = (scheduled - account.scheduled_by_then) / burst;
        let ticks = (now - account.since).div_duration_f64(interval).round() as u64;
        assert!(counted <= ticks + account.slack, "{counted} bursts are counted in {ticks} ticks: {counters:?}");
        assert!(
            !settled || counted + account.slack >= ticks,
            "only {counted} bursts are counted in {ticks} ticks: {counters:?}"
        );
    }
}
