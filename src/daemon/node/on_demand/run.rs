//! One probe from every port to some members. Its pairs are exported nowhere, and end when it is dropped.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;

use crate::base::sync::lock;
use crate::config::Metrics;
use crate::config::probe::Probe;
use crate::daemon::members::member::Member;
use crate::daemon::node::Node;
use crate::daemon::node::running_probes::{PortProbe, ProbeSettings, RunningPair};
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::daemon::state::baselines::BaselineStore;
use crate::daemon::state::store::NodeRecords;
use crate::measure::regression::document::Series;
use crate::measure::verdict::Verdict;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Run {
    pairs: Vec<RunningPair>,
    records: NodeRecords,
}

impl Run {
    /// Its pairs take the flow labels of the probe named `routed_as`.
    pub(super) fn start(node: &Node, members: &[Member], probe: &Probe, routed_as: &str) -> anyhow::Result<Self> {
        let (config, zone) = (node.config(), node.membership.borrow().zone.clone());
        let baselines = BaselineStore::open(&config.node, None, &Default::default())?;
        let records = NodeRecords { node: config.node.clone(), journal: Arc::default(), baselines };
        let identity = Arc::new(node.identity.without_claims());
        let ports = lock(&node.running).local_ports();
        let mut pairs = Vec::new();
        for port in &ports {
            let name = port.nic.name();
            let settings = ProbeSettings {
                probe: probe.clone(),
                routed_as: routed_as.into(),
                path: config.rdma.path(0),
                metrics: Metrics::default(),
                zone: zone.clone(),
                rail: config.rdma.rail(&name),
            };
            let of_port = PortProbe::new(name, settings);
            pairs.extend(members.iter().map(|member| of_port.start_pair(node, (&identity, &records), port, member)));
        }
        Ok(Self { pairs, records })
    }

    pub(super) fn pairs(&self) -> Vec<PairSnapshot> {
        self.pairs.iter().filter_map(|pair| lock(&pair.series).snapshot(Instant::now())).collect()
    }

    pub(super) fn samples(&self) -> Vec<Series> {
        self.records.baselines.document(None, SystemTime::now()).pairs
    }

    /// Waits for `length`, and then for up to `longest` in all while a pair is undecided.
    pub(super) async fn wait(&self, node: &Node, length: Duration, longest: Duration) -> anyhow::Result<()> {
        let end = Instant::now() + longest;
        let is_undecided = |pair: &PairSnapshot| pair.status.health.verdict() == Some(Verdict::Undecided);
        let mut wait = length;
        loop {
            node.stop.run_until_cancelled(tokio::time::sleep(wait)).await.context("the daemon is stopping")?;
            if Instant::now() >= end || !self.pairs().iter().any(is_undecided) {
                return Ok(());
            }
            wait = LOOK_INTERVAL;
        }
    }
}
