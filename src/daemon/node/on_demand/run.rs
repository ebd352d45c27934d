//! One probe from every port to some members. Its pairs are exported nowhere, and end with the last request that uses them.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;

use crate::base::names::PortName;
use crate::base::sync::lock;
use crate::config::Metrics;
use crate::config::probe::Probe;
use crate::daemon::members::member::Member;
use crate::daemon::node::Node;
use crate::daemon::node::running_probes::{PortProbe, ProbeSettings, Task};
use crate::daemon::node::shared_pairs::ToMember;
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::daemon::port::idle_loopback::IdleLoopback;
use crate::daemon::port::loopback::LoopbackSeries;
use crate::daemon::port::state::LocalPort;
use crate::daemon::state::baselines::BaselineStore;
use crate::daemon::state::store::NodeRecords;
use crate::measure::regression::document::Series;
use crate::measure::verdict::Verdict;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Run(Vec<Arc<ToMember>>);

/// The loopback of each port, for as long as this lives.
pub(super) struct Loopbacks(Vec<(PortName, Arc<Mutex<LoopbackSeries>>, Task)>);

fn on_port(node: &Node, port: &LocalPort, probe: &Probe, routed_as: &str) -> PortProbe {
    let (config, name) = (node.config(), port.nic.name());
    let settings = ProbeSettings {
        probe: probe.clone(),
        routed_as: routed_as.into(),
        path: config.rdma.path(0),
        metrics: Metrics::default(),
        zone: node.membership.borrow().zone.clone(),
        rail: config.rdma.rail(&name),
    };
    PortProbe::new(name, settings)
}

impl Loopbacks {
    pub(super) fn start(node: &Node, probe: &Probe) -> Self {
        let start = |port: LocalPort| {
            // Peers are told only of the standing loopback.
            let port = LocalPort { loopback: Arc::default(), ..port };
            let (series, task) = on_port(node, &port, probe, &probe.name).start_loopback(node, &port);
            (port.nic.name(), series, task)
        };
        let ports = lock(&node.running).local_ports();
        Self(ports.into_iter().map(start).collect())
    }

    pub(super) fn idle(&self) -> Vec<(PortName, IdleLoopback)> {
        self.0.iter().filter_map(|(name, series, _)| Some((name.clone(), lock(series).idle(Instant::now())?))).collect()
    }
}

impl ToMember {
    fn start(node: &Node, member: &Member, probe: &Probe, routed_as: &str) -> anyhow::Result<Arc<Self>> {
        let name = node.identity.node.clone();
        let baselines = BaselineStore::open(&name, None, &Default::default())?;
        let records = NodeRecords { node: name, journal: Arc::default(), baselines };
        let identity = Arc::new(node.identity.without_claims());
        let ports = lock(&node.running).local_ports();
        let start = |port| on_port(node, port, probe, routed_as).start_pair(node, (&identity, &records), port, member);
        let pairs = ports.iter().map(start).collect();
        Ok(Arc::new(Self { pairs, records }))
    }
}

impl Run {
    /// Its pairs take the flow labels of the probe named `routed_as`.
    pub(super) fn start(node: &Node, members: &[Member], probe: &Probe, routed_as: &str) -> anyhow::Result<Self> {
        members.iter().map(|member| ToMember::start(node, member, probe, routed_as)).collect::<Result<_, _>>().map(Self)
    }

    /// Like [`Self::start`], but it shares the pairs that another request has just started.
    pub(super) fn join(node: &Node, members: &[Member], probe: &Probe, routed_as: &str) -> anyhow::Result<Self> {
        let join =
            |member| node.shared_on_demand.join_or(member, probe, || ToMember::start(node, member, probe, routed_as));
        members.iter().map(join).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn pairs(&self) -> Vec<PairSnapshot> {
        let pairs = self.0.iter().flat_map(|to_member| &to_member.pairs);
        pairs.filter_map(|pair| lock(&pair.series).snapshot(Instant::now())).collect()
    }

    pub(super) fn samples(&self) -> Vec<Series> {
        self.0.iter().flat_map(|it| it.records.baselines.document(None, SystemTime::now()).pairs).collect()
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
