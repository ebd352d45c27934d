//! All that is known of one probe on one pair.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::Serialize;
use strum::IntoEnumIterator;
use tracing::warn;

use super::paths::{PathRecord, PathSnapshot, worst_first};
use crate::config::{Metrics, Probe};
use crate::fault::{ErrorKind, Fault};
use crate::nic::ordering::NicOrdering;
use crate::nic::port::{Fabric, Path};
use crate::ping::outcome::{Burst, Outcome, Unsent};
use crate::ping::spec::Op;
use crate::ping::trace::{Findings, Trace};
use crate::stats::latency::{Latency, Reading, Total};
use crate::stats::tally::Tally;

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

/// The live record. Its task writes it, and scrapes read it.
pub struct Series {
    pub(super) labels: Labels,
    paths: Vec<PathRecord>,
    tally: Tally,
    findings: Findings,
    ordering: Option<NicOrdering>,
    probe: Probe,
    metrics: Metrics,
    errors: BTreeMap<ErrorKind, u64>,
    last_error: Option<Fault>,
    reconnects: u64,
    mtu: Option<u32>,
    latency: Option<(Method, Latency)>,
    launch_wait: Total,
    meeting_wait: Total,
}

/// A series at one moment. `docs/metrics.md` describes the metric that each field feeds.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "described in the manual")]
pub struct PairSnapshot {
    #[serde(flatten)]
    pub labels: Labels,
    pub state: State,
    pub op: Op,
    pub size_bytes: u32,
    pub batch: u32,
    pub service_level: u8,
    pub traffic_class: u8,
    #[serde(flatten)]
    pub method: Option<Method>,
    #[serde(flatten)]
    pub latency: Option<Reading>,
    pub pings: BTreeMap<&'static str, u64>,
    pub unsent: BTreeMap<&'static str, u64>,
    pub errors: BTreeMap<&'static str, u64>,
    pub last_error: Option<Fault>,
    pub attainment: f64,
    pub coverage: f64,
    pub longest_miss_run: Option<u64>,
    pub reconnects: u64,
    pub deadline_seconds: f64,
    pub objective: Option<f64>,
    pub mtu: Option<u32>,
    pub findings: Findings,
    pub nic_ordering: Option<NicOrdering>,
    /// Filled in from the probes beside this one.
    pub atomic_penalty_round_trips: Option<f64>,
    /// Worst first, if there are several.
    pub paths: Vec<PathSnapshot>,
    pub launch_wait_seconds: Total,
    pub meeting_wait_seconds: Total,
}

impl Series {
    /// Of a pair that has not been tried yet.
    pub fn new(labels: Labels, probe: Probe, paths: &[Path], metrics: Metrics) -> Self {
        let (errors, last_error, reconnects, mtu, latency, launch_wait, meeting_wait, findings, ordering) =
            Default::default();
        let (paths, tally) =
            (paths.iter().map(|&path| PathRecord::new(path, metrics.window)).collect(), Tally::new(metrics.window));
        Self {
            labels,
            paths,
            tally,
            findings,
            ordering,
            probe,
            metrics,
            errors,
            last_error,
            reconnects,
            mtu,
            latency,
            launch_wait,
            meeting_wait,
        }
    }

    pub(super) fn state_of(&self, path: usize) -> State {
        self.paths[path].state
    }

    /// Returns whether that is news.
    pub(super) fn enter(&mut self, path: usize, state: State) -> bool {
        std::mem::replace(&mut self.paths[path].state, state) != state
    }

    /// A path is up. The distributions go on, unless the pair is now measured differently.
    pub(super) fn connected(&mut self, path: usize, labels: Labels, method: Method, mtu: u32, ordering: NicOrdering) {
        if labels != self.labels || self.latency.as_ref().is_none_or(|(old, _)| *old != method) {
            self.latency = Some((method, Latency::new(&self.metrics.buckets, self.metrics.window)));
            self.paths.iter_mut().for_each(PathRecord::forget);
        }
        (self.labels, self.mtu, self.ordering) = (labels, Some(mtu), Some(ordering));
        self.enter(path, State::Up);
        self.reconnects += u64::from(std::mem::replace(&mut self.paths[path].has_been_up, true));
    }

    /// A path is down, or is not supported. Returns whether that is news.
    pub(super) fn failed(&mut self, path: usize, fault: Fault) -> bool {
        let state = if fault.kind == ErrorKind::Unsupported { State::Unsupported } else { State::Down };
        let news = self.enter(path, state) || self.last_error.as_ref().is_none_or(|last| last.kind != fault.kind);
        *self.errors.entry(fault.kind).or_default() += 1;
        self.last_error = Some(fault);
        news
    }

    pub(super) fn unsent(&mut self, path: usize, reason: Unsent, pings: u64, now: Instant) {
        self.tally.unsent(reason, pings, now);
        self.paths[path].unsent(reason, pings, now);
    }

    pub(super) fn record(&mut self, path: usize, burst: &Burst, trace: &Trace, now: Instant) {
        self.tally.burst(burst, now);
        self.findings += burst.findings;
        if self.paths.len() > 1 {
            self.paths[path].record(burst, now);
        }
        if burst.findings.corrupt > 0 {
            *self.errors.entry(ErrorKind::Corruption).or_default() += burst.findings.corrupt;
            let fault = ErrorKind::Corruption
                .because("a payload was not what had been sent; check PCIe and memory errors at both ends");
            if self.last_error.as_ref() != Some(&fault) {
                warn!(kind = <&str>::from(fault.kind), "pair has seen corruption: {fault}");
            }
            self.last_error = Some(fault);
        }
        if let Some((_, latency)) = &mut self.latency {
            latency.record(&burst.pings, now);
        }
        if trace.summary.elapsed_ns > 0 {
            self.launch_wait.add(crate::clock::nanos(trace.launch_wait));
            self.meeting_wait.add(trace.summary.meeting_ns);
        }
    }

    /// As of `now`, unless there is no such pair.
    pub fn snapshot(&self, now: Instant) -> Option<PairSnapshot> {
        let counts = self.tally.counts();
        let (state, path) = (self.paths.iter().map(|path| path.state).max()?, self.paths.first()?.path);
        (state != State::Myself).then(|| PairSnapshot {
            labels: self.labels.clone(),
            state,
            op: self.probe.op,
            size_bytes: self.probe.size,
            batch: self.probe.batch,
            service_level: path.service_level,
            traffic_class: path.traffic_class,
            findings: self.findings,
            nic_ordering: self.ordering.clone(),
            atomic_penalty_round_trips: None,
            paths: if self.paths.len() > 1 { worst_first(&self.paths, now) } else { Vec::new() },
            method: self.latency.as_ref().map(|(method, _)| method.clone()),
            latency: self.latency.as_ref().map(|(_, latency)| latency.read(now)),
            pings: Outcome::iter().map(|outcome| (outcome.into(), counts.sent(outcome))).collect(),
            unsent: Unsent::iter().map(|reason| (reason.into(), counts.unsent(reason))).collect(),
            errors: ErrorKind::iter()
                .filter(|&kind| kind != ErrorKind::Unsupported)
                .map(|kind| (kind.into(), self.errors.get(&kind).copied().unwrap_or(0)))
                .collect(),
            last_error: self.last_error.clone(),
            attainment: counts.attainment(),
            coverage: counts.coverage(),
            longest_miss_run: self.probe.continuous.then(|| self.tally.longest_miss_run(now)),
            reconnects: self.reconnects,
            deadline_seconds: self.probe.deadline.div_duration_f64(Duration::from_secs(1)),
            objective: self.probe.objective,
            mtu: self.mtu,
            launch_wait_seconds: self.launch_wait,
            meeting_wait_seconds: self.meeting_wait,
        })
    }
}
