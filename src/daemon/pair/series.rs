//! All that is known of one probe on one pair.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use tracing::warn;

use super::labels::{Absence, Labels, PairState};
use super::paths::{PathRecord, worst_first};
use super::rollup::{Rollup, Totals};
use super::snapshot::{Curves, PairSnapshot};
use crate::base::clock::{Moment, nanos};
use crate::base::error::{ErrorKind, Fault};
use crate::base::names::PortName;
use crate::base::sync::lock;
use crate::config::probe::Probe;
use crate::config::{DEFAULT_OBJECTIVE, Metrics};
use crate::daemon::baselines::BaselineTracker;
use crate::daemon::miss_run_log::log_ended;
use crate::daemon::state_store::NodeRecords;
use crate::daemon::verdict::health::has_recovered;
use crate::measure::fields::{self, Fields, PLACEMENT};
use crate::measure::journal::Scope;
use crate::measure::method::Method;
use crate::measure::ping::outcome::{Burst, Ping, Unsent};
use crate::measure::ping::stages::Stages;
use crate::measure::ping::trace::{Findings, Trace};
use crate::measure::regression::identity::{PairId, Setup};
use crate::measure::route::{self, Hops};
use crate::measure::stats::counts::Counts;
use crate::measure::stats::latency::{Latency, Total};
use crate::measure::stats::miss_runs::MissRuns;
use crate::measure::stats::onset::Onset;
use crate::measure::stats::stage_stats::StageStats;
use crate::measure::stats::timeline::Timeline;
use crate::measure::stats::window::SlidingWindow;
use crate::rdma::ordering::NicOrdering;
use crate::rdma::route::Path;

/// What a handshake has settled.
pub struct Connection {
    pub labels: Labels,
    pub method: Method,
    pub mtu: u32,
    pub peer_page: Option<String>,
}

/// What starts afresh when the pair is measured differently.
struct Measured {
    method: Method,
    latency: Latency,
    stage_stats: StageStats,
}

/// The live record of a pair. The pair's tasks write it, and scrapes read it.
pub struct Series {
    id: u64,
    pub(super) labels: Labels,
    port: PortName,
    probe: Probe,
    metrics: Metrics,
    records: NodeRecords,
    rollup: Arc<Mutex<Rollup>>,
    paths: Vec<PathRecord>,
    runs: MissRuns,
    /// The counts, and how many ticks had misses.
    recent: SlidingWindow<(Counts, u64)>,
    timeline: Timeline,
    observed: Observations,
}

#[derive(Default)]
struct Observations {
    totals: Totals,
    findings: Findings,
    last_error: Option<Fault>,
    peer_absence: Option<Absence>,
    mtu: Option<u32>,
    peer_page: Option<String>,
    onset: Onset,
    ordering: Option<NicOrdering>,
    environment: Fields,
    measured: Option<Measured>,
    tracker: Option<BaselineTracker>,
    launch_wait: Total,
    meeting_wait: Total,
}

/// What the journal calls a pair.
fn subject(port: &PortName, labels: &Labels) -> String {
    format!("{port} > {} {}", labels.peer, labels.probe)
}

fn miss_runs(probe: &Probe, metrics: &Metrics) -> MissRuns {
    MissRuns::new(metrics.window, probe.pace, probe.max_miss_run.map(u64::from))
}

impl Series {
    /// The series of a pair that has not been tried yet, and that belongs to `rollup`.
    pub fn new(id: u64, labels: Labels, paths: &[Path], rollup: Arc<Mutex<Rollup>>, records: NodeRecords) -> Self {
        let Rollup { port, probe, metrics, .. } = lock(&rollup).clone();
        let window = metrics.window;
        let paths = paths.iter().map(|&path| PathRecord::new(path, window)).collect();
        let (runs, recent, timeline) = (miss_runs(&probe, &metrics), SlidingWindow::new(window), Timeline::new(window));
        Self {
            id,
            labels,
            port,
            probe,
            metrics,
            records,
            rollup,
            paths,
            runs,
            recent,
            timeline,
            observed: Observations::default(),
        }
    }

    pub(super) fn state_of(&self, path: usize) -> PairState {
        self.paths[path].state
    }

    /// Sets the state of a path, and returns whether it has changed.
    pub(super) fn enter(&mut self, path: usize, state: PairState) -> bool {
        std::mem::replace(&mut self.paths[path].state, state) != state
    }

    /// Records why the peer is away. The first cause stands until the peer is back.
    pub(super) fn peer_is_away(&mut self, absence: Absence, now: Moment) {
        if self.observed.peer_absence.is_none() {
            self.observed.peer_absence = Some(absence);
            let mut journal = lock(&self.records.journal);
            journal.note_once(&self.port, Scope::Peer(&self.labels.peer), absence.to_string(), now.unix_seconds());
        }
    }

    /// Keeps the name that the member `listed` answers with, for after a restart.
    pub(super) fn remember_peer(&self, listed: &str, now: Moment) {
        lock(&self.records.journal).remember_peer(listed, &self.labels.peer, now.unix_seconds());
    }

    /// Forgets all that was counted, since another node now answers at the peer's address.
    fn start_afresh(&mut self) {
        let window = self.metrics.window;
        (self.runs, self.recent, self.timeline) =
            (miss_runs(&self.probe, &self.metrics), SlidingWindow::new(window), Timeline::new(window));
        self.observed = Observations::default();
        self.paths.iter_mut().for_each(|path| path.has_been_up = false);
    }

    fn add_totals(&mut self, more: &Totals) {
        self.observed.totals.add(more);
        lock(&self.rollup).totals.add(more);
    }

    /// Records that a path is up. The distributions go on, unless the pair is now measured differently.
    pub fn connected(&mut self, path: usize, Connection { labels, method, mtu, peer_page }: Connection) {
        if self.observed.measured.is_some() && labels.peer != self.labels.peer {
            self.start_afresh();
        }
        if labels != self.labels || self.observed.measured.as_ref().is_none_or(|old| old.method != method) {
            let Metrics { buckets, window, .. } = &self.metrics;
            let (latency, stage_stats) = (Latency::new(buckets, *window), StageStats::new(*window));
            lock(&self.rollup).set_method(self.id, Some(method.clone()));
            self.observed.measured = Some(Measured { method, latency, stage_stats });
            self.paths.iter_mut().for_each(PathRecord::forget);
        }
        (self.labels, self.observed.mtu, self.observed.peer_page) = (labels, Some(mtu), peer_page);
        self.observed.peer_absence = None;
        self.enter(path, PairState::Up);
        let reconnects = std::mem::replace(&mut self.paths[path].has_been_up, true).into();
        self.add_totals(&Totals { reconnects, ..Totals::default() });
    }

    /// Takes the environments of the port, the path and the peer. It is called once connected, and at each change.
    pub fn set_environment(&mut self, [own, path, theirs]: [Fields; 3], ordering: NicOrdering, now: Moment) {
        let Labels { peer, probe, .. } = &self.labels;
        for (scope, fields) in [(Scope::Path(peer, probe), &path), (Scope::Peer(peer), &theirs)] {
            lock(&self.records.journal).observe(&self.port, scope, fields, now.unix_seconds());
        }
        self.observed.ordering = Some(ordering);
        let placement = lock(&self.records.journal).recall(&self.port, Scope::Path(peer, probe), PLACEMENT);
        self.observed.environment =
            theirs.into_iter().chain(path).chain(own).chain(placement).chain(self.route_fields()).collect();
        self.track_baseline();
    }

    fn route_fields(&self) -> Fields {
        route::fields_of_pair(&Vec::from_iter(self.paths.iter().map(|path| path.route.clone())))
    }

    /// Takes the hops of a path, out and back, where they have changed.
    pub(super) fn set_hops(&mut self, path: usize, [out, back]: [Option<Hops>; 2], now: Moment) {
        if out.is_none() && back.is_none() {
            return;
        }
        let route = &mut self.paths[path].route;
        route.out = out.unwrap_or(route.out.clone());
        route.back = back.map_or(route.back.clone(), Hops::sanitised);
        let scope = Scope::Route(&self.labels.peer, &self.labels.probe, route.flow_label);
        // Sprayed packets have no one route, so the traces of such a path would only seem to change.
        if !route.fields().is_empty() && !self.observed.environment.contains_key(PLACEMENT) {
            lock(&self.records.journal).observe(&self.port, scope, &route.fields(), now.unix_seconds());
            self.observed.environment.extend(self.route_fields());
            self.track_baseline();
        }
    }

    fn track_baseline(&mut self) {
        let Some(method) = self.observed.measured.as_ref().map(|it| it.method.clone()) else { return };
        let Labels { device, port, peer, peer_device, peer_port, probe, .. } = self.labels.clone();
        let id = PairId { node: self.records.node.clone(), device, port, peer, peer_device, peer_port, probe };
        let setup = Setup { method, spec: self.probe.spec() };
        self.observed.tracker =
            Some(self.records.baselines.track(id, setup.describe(self.observed.environment.clone())));
    }

    /// Records the first out-of-order placement as a change of the path. It is how adaptive routing shows at a host.
    fn note_placement(&mut self, displaced: u64, at: Moment) {
        let Some(field) = fields::placement(displaced).filter(|_| !self.observed.environment.contains_key(PLACEMENT))
        else {
            return;
        };
        let scope = Scope::Path(&self.labels.peer, &self.labels.probe);
        lock(&self.records.journal).observe(&self.port, scope, &[field.clone()].into(), at.unix_seconds());
        self.observed.environment.extend([field]);
        self.track_baseline();
    }

    /// Counts an error, and adds it to the journal if it `is_new`.
    fn record_error(&mut self, fault: Fault, times: u64, is_new: bool, now: Moment) {
        self.add_totals(&Totals { errors: [(fault.kind, times)].into(), ..Totals::default() });
        if is_new && fault.kind != ErrorKind::Unsupported {
            let subject = subject(&self.port, &self.labels);
            lock(&self.records.journal).error(subject, fault.message.clone(), now.unix_seconds());
        }
        self.observed.last_error = Some(fault);
    }

    /// Records that a path is down or unsupported. Returns whether its state or the kind of error has changed.
    pub(super) fn failed(&mut self, path: usize, fault: Fault, now: Moment) -> bool {
        let state = if fault.kind == ErrorKind::Unsupported { PairState::Unsupported } else { PairState::Down };
        let is_new =
            self.enter(path, state) || self.observed.last_error.as_ref().is_none_or(|last| last.kind != fault.kind);
        self.record_error(fault, 1, is_new, now);
        is_new
    }

    fn record_scheduled(&mut self, counts: Counts, pings: &[Ping], now: Moment) {
        self.add_totals(&Totals { counts, ..Totals::default() });
        let (recent, with_misses) = self.recent.current(now.instant);
        (*recent, *with_misses) = (recent.plus(counts), *with_misses + u64::from(counts.misses() > 0));
        let in_window =
            self.metrics.window.div_duration_f64(self.probe.interval) * f64::from(self.probe.spec().scheduled());
        self.observed.onset.record(
            counts.slo(),
            self.probe.objective.unwrap_or(DEFAULT_OBJECTIVE),
            in_window,
            now.unix_seconds(),
        );
        self.timeline.record(pings, counts.slo(), now);
    }

    pub(super) fn unsent(&mut self, path: usize, reason: Unsent, pings: u64, now: Moment) {
        if pings == 0 {
            return;
        }
        self.record_scheduled(Counts::of_unsent(reason, pings), &[], now);
        self.runs.unsent(reason, pings, now.unix_seconds(), now.instant);
        self.paths[path].unsent(reason, pings, now.instant);
        if let Some(tracker) = self.observed.tracker.as_ref().filter(|_| reason.is_miss()) {
            tracker.missed(pings, now.system_time());
        }
    }

    /// Adds a burst that has just ended, `at` that moment.
    pub fn record(&mut self, path: usize, burst: &Burst, stages: &[Option<Stages>], trace: &Trace, at: Moment) {
        let now = at.instant;
        self.record_scheduled(Counts::of(burst), &burst.pings, at);
        self.runs.burst(burst, |ping| trace.time_of(ping), now);
        log_ended(&mut self.runs, || subject(&self.port, &self.labels), &self.records.journal);
        if self.paths.len() > 1 {
            self.paths[path].record(burst, now);
        }
        if burst.findings.corrupt > 0 {
            let fault = ErrorKind::Corruption
                .because("a payload was not what had been sent; check PCIe and memory errors at both ends");
            let is_new = self.observed.last_error.as_ref() != Some(&fault);
            if is_new {
                warn!(kind = <&str>::from(fault.kind), "pair has seen corruption: {fault}");
            }
            self.record_error(fault, burst.findings.corrupt, is_new, at);
        }
        self.note_placement(burst.findings.displaced, at);
        let Observations { findings, measured, tracker, launch_wait, meeting_wait, .. } = &mut self.observed;
        *findings += burst.findings;
        if let Some(Measured { latency, stage_stats, .. }) = measured {
            latency.record(&burst.pings, now);
            stage_stats.record(&burst.pings, stages, at.unix_seconds(), self.paths[path].path.flow_label, now);
            lock(&self.rollup).record(&burst.pings, stages);
        }
        tracker.iter().for_each(|tracker| tracker.record(burst, at.system_time()));
        if trace.summary.elapsed_ns > 0 {
            launch_wait.add(nanos(trace.launch_wait));
            meeting_wait.add(trace.summary.meeting_ns);
        }
    }

    /// What names it on the status page.
    pub fn id(&self) -> String {
        format!("{:016x}", self.id)
    }

    /// Its latency over time, and by percentile.
    pub fn curves(&self, now: Instant) -> Curves {
        let percentiles = self.observed.measured.as_ref().map(|it| it.latency.percentiles(now));
        Curves { timeline: self.timeline.points(now), percentiles: percentiles.unwrap_or_default() }
    }

    /// The pair as of `now`, or `None` if the peer has turned out to be this node.
    pub fn snapshot(&self, now: Instant) -> Option<PairSnapshot> {
        let (Self { observed, probe, labels, .. }, measured) = (self, self.observed.measured.as_ref());
        let (state, path) = (self.paths.iter().map(|path| path.state).max()?, self.paths.first()?.path);
        let stored = || self.records.baselines.recall(&labels.device, &labels.port, &labels.peer, &labels.probe);
        let recent = self.recent.live(now).map(|slice| slice.0).fold(Counts::default(), Counts::plus);
        let miss_runs = probe.pace.map(|_| self.runs.read(now));
        (state != PairState::Myself).then(|| PairSnapshot {
            id: self.id(),
            labels: labels.clone(),
            state,
            status: Default::default(),
            peer_absence: observed.peer_absence,
            has_recovered: has_recovered(self.timeline.newest_first(), probe.objective),
            op: probe.op,
            size_bytes: probe.size,
            batch: probe.batch,
            service_level: path.service_level,
            traffic_class: path.traffic_class,
            findings: observed.findings,
            nic_ordering: observed.ordering.clone(),
            atomic_penalty_round_trips: None,
            paths: if self.paths.len() > 1 { worst_first(&self.paths, now) } else { Vec::new() },
            method: measured.map(|it| it.method.clone()),
            latency: measured.map(|it| it.latency.read(now)),
            totals: observed.totals.clone(),
            last_error: observed.last_error.clone(),
            attainment: recent.attainment(),
            coverage: recent.coverage(),
            window: recent.slo(),
            recent,
            bursts_with_misses: self.recent.live(now).map(|slice| slice.1).sum(),
            missing_since: observed.onset.since(),
            routes: self.paths.iter().map(|path| path.route.clone()).collect(),
            peer_page: observed.peer_page.clone(),
            longest_miss_run: miss_runs.as_ref().map(|runs| runs.longest_length()),
            miss_runs,
            deadline_seconds: probe.deadline_seconds(),
            objective: probe.objective,
            mtu: observed.mtu,
            launch_wait_seconds: observed.launch_wait,
            meeting_wait_seconds: observed.meeting_wait,
            stage_seconds: measured.and_then(|it| it.stage_stats.means(now)),
            stages: measured.map(|it| it.stage_stats.total()).unwrap_or_default(),
            slowest: measured.map(|it| it.stage_stats.slowest(now)).unwrap_or_default(),
            environment: observed.environment.clone(),
            baseline: observed.tracker.as_ref().map(BaselineTracker::status).or_else(stored),
        })
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        lock(&self.rollup).set_method(self.id, None);
    }
}
