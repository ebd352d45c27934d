//! All that is known of one probe on one pair.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::Serialize;
use strum::IntoEnumIterator;

use crate::config::{Metrics, Probe};
use crate::fault::{ErrorKind, Fault};
use crate::nic::port::Fabric;
use crate::ping::outcome::{Burst, Outcome, Unsent};
use crate::ping::trace::Trace;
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

/// Whether a pair is being probed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// No attempt to connect has ended yet.
    Connecting,
    /// It is connected.
    Up,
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
    pub(super) state: State,
    pub(super) tally: Tally,
    probe: Probe,
    metrics: Metrics,
    errors: BTreeMap<ErrorKind, u64>,
    last_error: Option<Fault>,
    connects: u64,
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
    pub launch_wait_seconds: Total,
    pub meeting_wait_seconds: Total,
}

impl Series {
    /// Of a pair that has not been tried yet.
    pub fn new(labels: Labels, probe: Probe, metrics: Metrics) -> Self {
        let (errors, last_error, connects, mtu, latency, launch_wait, meeting_wait) = Default::default();
        let (state, tally) = (State::Connecting, Tally::new(metrics.window));
        Self {
            labels,
            state,
            tally,
            probe,
            metrics,
            errors,
            last_error,
            connects,
            mtu,
            latency,
            launch_wait,
            meeting_wait,
        }
    }

    /// The pair is up. Its distributions go on, unless it is now measured differently.
    pub(super) fn connected(&mut self, labels: Labels, method: Method, mtu: u32) {
        if labels != self.labels || self.latency.as_ref().is_none_or(|(old, _)| *old != method) {
            self.latency = Some((method, Latency::new(&self.metrics.buckets, self.metrics.window)));
        }
        (self.labels, self.state, self.mtu) = (labels, State::Up, Some(mtu));
        self.connects += 1;
    }

    /// The pair is down. Returns whether that is news.
    pub(super) fn failed(&mut self, fault: Fault) -> bool {
        let news = self.state != State::Down || self.last_error.as_ref().is_none_or(|last| last.kind != fault.kind);
        *self.errors.entry(fault.kind).or_default() += 1;
        (self.state, self.last_error) = (State::Down, Some(fault));
        news
    }

    pub(super) fn record(&mut self, burst: &Burst, trace: &Trace, now: Instant) {
        self.tally.burst(burst, now);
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
        (self.state != State::Myself).then(|| PairSnapshot {
            labels: self.labels.clone(),
            state: self.state,
            method: self.latency.as_ref().map(|(method, _)| method.clone()),
            latency: self.latency.as_ref().map(|(_, latency)| latency.read(now)),
            pings: Outcome::iter().map(|outcome| (outcome.into(), counts.sent(outcome))).collect(),
            unsent: Unsent::iter().map(|reason| (reason.into(), counts.unsent(reason))).collect(),
            errors: ErrorKind::iter().map(|kind| (kind.into(), self.errors.get(&kind).copied().unwrap_or(0))).collect(),
            last_error: self.last_error.clone(),
            attainment: counts.attainment(),
            coverage: counts.coverage(),
            longest_miss_run: self.probe.continuous.then(|| self.tally.longest_miss_run(now)),
            reconnects: self.connects.saturating_sub(1),
            deadline_seconds: self.probe.deadline.div_duration_f64(Duration::from_secs(1)),
            objective: self.probe.objective,
            mtu: self.mtu,
            launch_wait_seconds: self.launch_wait,
            meeting_wait_seconds: self.meeting_wait,
        })
    }
}
