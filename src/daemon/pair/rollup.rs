//! One probe on one port, summed over its peers: what `metrics.detail = "fleet"` exports in place of each pair.
//! Pairs add to it as they go, so that its counters do not fall when a peer leaves.

use std::collections::BTreeMap;

use super::totals::Totals;
use crate::base::names::PortName;
use crate::config::Metrics;
use crate::config::probe::Probe;
use crate::measure::method::Method;
use crate::measure::ping::outcome::Ping;
use crate::measure::ping::stages::Stages;

use crate::measure::stats::buckets::BucketCounts;
use crate::measure::stats::stage_stats::StageTotals;

/// The round trips of all peers, since the way of timing them last changed.
#[derive(Clone, Debug)]
pub struct Timings {
    pub method: Method,
    pub latency: BucketCounts,
    pub stages: StageTotals,
}

/// The live sums. A clone is a snapshot.
#[derive(Clone, Debug)]
pub struct Rollup {
    pub port: PortName,
    pub probe: Probe,
    pub totals: Totals,
    pub timed: Option<Timings>,
    pub(super) metrics: Metrics,
    /// How each pair is timed, by its id.
    methods: BTreeMap<u64, Method>,
}

impl Rollup {
    pub fn new(port: PortName, probe: Probe, metrics: Metrics) -> Self {
        Self { port, probe, totals: Totals::default(), timed: None, metrics, methods: BTreeMap::new() }
    }

    /// Records the method that a pair has connected with, or `None` once the pair has gone. The `peer_engine` label is
    /// `mixed` if the peers' engines differ. The times of the background probe are not summed, since nothing exports them.
    pub(super) fn set_method(&mut self, id: u64, method: Option<Method>) {
        if self.probe.is_background {
            return;
        }
        match &method {
            Some(method) => self.methods.insert(id, method.clone()),
            None => self.methods.remove(&id),
        };
        let Some(peers) = self.methods.values().next() else { return };
        // The pair that connected last has the port's present engine.
        let own = method.as_ref().or(self.timed.as_ref().map(|timed| &timed.method)).unwrap_or(peers);
        let is_mixed = self.methods.values().any(|other| other.peer_engine != peers.peer_engine);
        let peer_engine = if is_mixed { "mixed".into() } else { peers.peer_engine.clone() };
        let label = Method { peer_engine, gpu_queues: [own.gpu_queues[0], false], ..own.clone() };
        if self.timed.as_ref().is_none_or(|timed| timed.method != label) {
            let latency = BucketCounts::new(&self.metrics.buckets);
            self.timed = Some(Timings { method: label, latency, stages: StageTotals::default() });
        }
    }

    pub(super) fn record(&mut self, pings: &[Ping], stages: &[Option<Stages>]) {
        if let Some(timed) = &mut self.timed {
            timed.latency.record(pings);
            timed.stages.add(stages);
        }
    }
}
