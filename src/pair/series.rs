//! All that is known of one probe on one pair.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde::Serialize;
use tracing::warn;

use super::paths::{PathRecord, worst_first};
use super::rollup::{Rollup, Totals};
use super::snapshot::{Curves, PairSnapshot};
use crate::clock::{Moment, nanos};
use crate::config::{Metrics, Probe};
use crate::fault::{ErrorKind, Fault, lock};
use crate::journal::{Fields, Journal, Scope};
use crate::nic::ordering::NicOrdering;
use crate::nic::port::{Fabric, Path, PortName};
use crate::ping::outcome::{Burst, Ping, Unsent};
use crate::ping::stages::Stages;
use crate::ping::trace::{Findings, Trace};
use crate::regress::{PairId, Registry, Setup, Tracker};
use crate::stats::anatomy::Anatomy;
use crate::stats::latency::{Latency, Total};
use crate::stats::sliding::Sliding;
use crate::stats::tally::{Counts, Runs, Slo};
use crate::stats::timeline::Timeline;

/// What tells one series from another on a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[allow(missing_docs, reason = "the labels of the same names")]
pub struct Labels {
    pub device: String,
    pub port: String,
    /// Its node name, or its address until it has answered once.
    pub peer: String,
    pub peer_device: String,
    pub peer_port: String,
    pub probe: String,
    pub zone: String,
    pub peer_zone: String,
}

/// How the pings were timed. Samples that differ in this are never mixed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the labels of the same names")]
pub struct Method {
    pub engine: String,
    pub peer_engine: String,
    pub fabric: Fabric,
}

/// Whether a path is being probed. A pair is in the last of the states that its paths are in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// It is connected.
    Up,
    /// No attempt to connect has ended yet.
    Connecting,
    /// A NIC at either end lacks what the probe needs.
    Unsupported,
    /// It should be, and is not.
    Down,
    /// Either end is paused or restarting.
    Paused,
    /// The peer is this node, so there is no pair.
    Myself,
}

/// The node's records, to which every pair adds.
#[derive(Clone)]
pub struct Books {
    /// Its name.
    pub node: String,
    /// Changes and errors.
    pub journal: Arc<Mutex<Journal>>,
    /// Baselines.
    pub registry: Arc<Registry>,
}

/// What a handshake has settled.
#[allow(missing_docs, reason = "as in a snapshot")]
pub struct Connection {
    pub labels: Labels,
    pub method: Method,
    pub mtu: u32,
}

/// What starts afresh when the pair is measured differently.
struct Measured {
    method: Method,
    latency: Latency,
    anatomy: Anatomy,
}

/// The live record. Its task writes it, and scrapes read it.
pub struct Series {
    id: u64,
    pub(super) labels: Labels,
    port: PortName,
    probe: Probe,
    metrics: Metrics,
    books: Books,
    rollup: Arc<Mutex<Rollup>>,
    paths: Vec<PathRecord>,
    runs: Runs,
    recent: Sliding<Slo>,
    timeline: Timeline,
    seen: Seen,
}

#[derive(Default)]
struct Seen {
    totals: Totals,
    findings: Findings,
    last_error: Option<Fault>,
    mtu: Option<u32>,
    ordering: Option<NicOrdering>,
    environment: Fields,
    measured: Option<Measured>,
    tracker: Option<Tracker>,
    launch_wait: Total,
    meeting_wait: Total,
}

impl Series {
    /// Of a pair that has not been tried yet, and that belongs to `rollup`.
    pub fn new(id: u64, labels: Labels, paths: &[Path], rollup: Arc<Mutex<Rollup>>, books: Books) -> Self {
        let Rollup { port, probe, metrics, .. } = lock(&rollup).clone();
        let window = metrics.window;
        let paths = paths.iter().map(|&path| PathRecord::new(path, window)).collect();
        let (runs, recent, timeline) = (Runs::new(window), Sliding::new(window), Timeline::new(window));
        Self { id, labels, port, probe, metrics, books, rollup, paths, runs, recent, timeline, seen: Seen::default() }
    }

    pub(super) fn state_of(&self, path: usize) -> State {
        self.paths[path].state
    }

    /// Returns whether that is news.
    pub(super) fn enter(&mut self, path: usize, state: State) -> bool {
        std::mem::replace(&mut self.paths[path].state, state) != state
    }

    fn count(&mut self, more: &Totals) {
        self.seen.totals.add(more);
        lock(&self.rollup).totals.add(more);
    }

    /// A path is up. The distributions go on, unless the pair is now measured differently.
    pub fn connected(&mut self, path: usize, Connection { labels, method, mtu }: Connection) {
        if labels != self.labels || self.seen.measured.as_ref().is_none_or(|old| old.method != method) {
            let Metrics { buckets, window, .. } = &self.metrics;
            let (latency, anatomy) = (Latency::new(buckets, *window), Anatomy::new(*window));
            lock(&self.rollup).set_method(self.id, Some(method.clone()));
            self.seen.measured = Some(Measured { method, latency, anatomy });
            self.paths.iter_mut().for_each(PathRecord::forget);
        }
        (self.labels, self.seen.mtu) = (labels, Some(mtu));
        self.enter(path, State::Up);
        let reconnects = std::mem::replace(&mut self.paths[path].has_been_up, true).into();
        self.count(&Totals { reconnects, ..Totals::default() });
    }

    /// The environments of the port, the path and the peer, once connected and at each change.
    pub fn surrounded_by(&mut self, [own, path, theirs]: [Fields; 3], ordering: NicOrdering, now: Moment) {
        let Labels { device, port, peer, peer_device, peer_port, probe, .. } = self.labels.clone();
        for (scope, fields) in [(Scope::Path(&peer, &probe), &path), (Scope::Peer(&peer), &theirs)] {
            lock(&self.books.journal).observe(&self.port, scope, fields, now.unix_seconds());
        }
        self.seen.ordering = Some(ordering);
        self.seen.environment = theirs.into_iter().chain(path).chain(own).collect();
        let Some(Method { engine, peer_engine, fabric }) = self.seen.measured.as_ref().map(|it| it.method.clone())
        else {
            return;
        };
        let id = PairId { node: self.books.node.clone(), device, port, peer, peer_device, peer_port, probe };
        let setup = Setup { engine, peer_engine, fabric, spec: self.probe.spec() };
        self.seen.tracker = Some(self.books.registry.track(id, setup, self.seen.environment.clone()));
    }

    /// Counts errors, and writes them down if they are `news`.
    fn erred(&mut self, fault: Fault, times: u64, news: bool, now: Moment) {
        self.count(&Totals { errors: [(fault.kind, times)].into(), ..Totals::default() });
        if news && fault.kind != ErrorKind::Unsupported {
            let subject = format!("{} > {} {}", self.port, self.labels.peer, self.labels.probe);
            lock(&self.books.journal).error(subject, fault.message.clone(), now.unix_seconds());
        }
        self.seen.last_error = Some(fault);
    }

    /// A path is down, or is not supported. Returns whether that is news.
    pub(super) fn failed(&mut self, path: usize, fault: Fault, now: Moment) -> bool {
        let state = if fault.kind == ErrorKind::Unsupported { State::Unsupported } else { State::Down };
        let news = self.enter(path, state) || self.seen.last_error.as_ref().is_none_or(|last| last.kind != fault.kind);
        self.erred(fault, 1, news, now);
        news
    }

    fn scheduled(&mut self, counts: Counts, pings: &[Ping], now: Moment) {
        self.count(&Totals { counts, ..Totals::default() });
        let recent = self.recent.current(now.instant);
        *recent = recent.plus(counts.slo());
        self.timeline.record(pings, counts.slo(), now);
    }

    pub(super) fn unsent(&mut self, path: usize, reason: Unsent, pings: u64, now: Moment) {
        if pings == 0 {
            return;
        }
        self.scheduled(Counts::of_unsent(reason, pings), &[], now);
        self.runs.unsent(reason, pings, now.instant);
        self.paths[path].unsent(reason, pings, now.instant);
        if let Some(tracker) = self.seen.tracker.as_ref().filter(|_| reason.is_miss()) {
            tracker.missed(pings, now.system_time());
        }
    }

    /// Adds a burst that has just ended, `at` that moment.
    pub fn record(&mut self, path: usize, burst: &Burst, stages: &[Option<Stages>], trace: &Trace, at: Moment) {
        let now = at.instant;
        self.scheduled(Counts::of(burst), &burst.pings, at);
        self.runs.burst(burst, now);
        if self.paths.len() > 1 {
            self.paths[path].record(burst, now);
        }
        if burst.findings.corrupt > 0 {
            let fault = ErrorKind::Corruption
                .because("a payload was not what had been sent; check PCIe and memory errors at both ends");
            let news = self.seen.last_error.as_ref() != Some(&fault);
            if news {
                warn!(kind = <&str>::from(fault.kind), "pair has seen corruption: {fault}");
            }
            self.erred(fault, burst.findings.corrupt, news, at);
        }
        let Seen { findings, measured, tracker, launch_wait, meeting_wait, .. } = &mut self.seen;
        *findings += burst.findings;
        if let Some(Measured { latency, anatomy, .. }) = measured {
            latency.record(&burst.pings, now);
            anatomy.record(&burst.pings, stages, at.unix_seconds(), self.paths[path].path.flow_label, now);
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
        let percentiles = self.seen.measured.as_ref().map(|it| it.latency.percentiles(now));
        Curves { timeline: self.timeline.points(now), percentiles: percentiles.unwrap_or_default() }
    }

    /// As of `now`, unless there is no such pair.
    pub fn snapshot(&self, now: Instant) -> Option<PairSnapshot> {
        let (Self { seen, probe, labels, .. }, measured) = (self, self.seen.measured.as_ref());
        let (state, path) = (self.paths.iter().map(|path| path.state).max()?, self.paths.first()?.path);
        let stored = || self.books.registry.recall(&labels.device, &labels.port, &labels.peer, &labels.probe);
        (state != State::Myself).then(|| PairSnapshot {
            id: self.id(),
            labels: labels.clone(),
            state,
            op: probe.op,
            size_bytes: probe.size,
            batch: probe.batch,
            service_level: path.service_level,
            traffic_class: path.traffic_class,
            findings: seen.findings,
            nic_ordering: seen.ordering.clone(),
            atomic_penalty_round_trips: None,
            paths: if self.paths.len() > 1 { worst_first(&self.paths, now) } else { Vec::new() },
            method: measured.map(|it| it.method.clone()),
            latency: measured.map(|it| it.latency.read(now)),
            totals: seen.totals.clone(),
            last_error: seen.last_error.clone(),
            attainment: seen.totals.counts.attainment(),
            coverage: seen.totals.counts.coverage(),
            window: self.recent.live(now).copied().fold(Slo::default(), Slo::plus),
            longest_miss_run: probe.continuous.then(|| self.runs.longest(now)),
            deadline_seconds: probe.deadline_seconds(),
            objective: probe.objective,
            mtu: seen.mtu,
            launch_wait_seconds: seen.launch_wait,
            meeting_wait_seconds: seen.meeting_wait,
            stage_seconds: measured.and_then(|it| it.anatomy.means(now)),
            stages: measured.map(|it| it.anatomy.total()).unwrap_or_default(),
            slowest: measured.map(|it| it.anatomy.slowest(now)).unwrap_or_default(),
            environment: seen.environment.clone(),
            baseline: seen.tracker.as_ref().map(Tracker::status).or_else(stored),
        })
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        lock(&self.rollup).set_method(self.id, None);
    }
}
