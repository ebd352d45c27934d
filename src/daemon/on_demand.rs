//! Probes some members for a few seconds, because an operator has asked. The pairs are exported nowhere, and end with
//! the request. They share the launches of the standing pairs, and so their budget.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::baselines::BaselineStore;
use super::members::member::Member;
use super::node::Node;
use super::pair::snapshot::PairSnapshot;
use super::running_probes::{PortProbe, ProbeSettings};
use super::state_store::NodeRecords;
use super::verdict::node::judge_pairs;
use crate::base::error::{ErrorKind, Invalid};
use crate::base::sync::lock;
use crate::base::text::printable;
use crate::config::probe::Probe;
use crate::config::{Config, DEFAULT_OBJECTIVE, Metrics};

pub(super) const MAX_AT_ONCE: usize = 4;
const MAX_PEERS: usize = 16;
/// Three bursts must be able to miss, after the pair has connected.
pub const LENGTHS: std::ops::RangeInclusive<Duration> = Duration::from_secs(5)..=Duration::from_secs(45);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WantedPeer {
    /// The name that it must answer with.
    pub node: String,
    /// What the list of peers may call it.
    pub aliases: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub peers: Vec<WantedPeer>,
    pub seconds: f64,
}

#[derive(Debug, Serialize)]
pub struct Results {
    pub pairs: Vec<PairSnapshot>,
    /// Why some of the pairs that were asked for are missing.
    pub left_out: Vec<String>,
}

/// The first probe with an objective, on one path and at least once a second.
fn probe_of(config: &Config) -> Probe {
    let at_usual_rate = |probe: &Probe| Probe {
        interval: probe.interval.min(Probe::default().interval),
        flow_labels: None,
        ..probe.clone()
    };
    let usable =
        config.probes.iter().filter(|it| !it.continuous).map(at_usual_rate).filter(|it| it.spec().check().is_ok());
    let probe = usable.min_by_key(|probe| probe.objective.is_none()).unwrap_or_default();
    Probe { objective: probe.objective.or(Some(DEFAULT_OBJECTIVE)), max_miss_run: None, ..probe }
}

/// A peer that declines for its `[limits]` has said nothing of the fabric.
fn limit_that_refused(pair: &PairSnapshot) -> Option<&str> {
    let fault = pair.last_error.as_ref().filter(|it| it.kind == ErrorKind::Handshake && pair.method.is_none())?;
    fault.message.contains(" limits.").then_some(&fault.message)
}

impl Node {
    /// The member that `wanted` means. No address is ever taken from a request.
    fn member_for(&self, config: &Config, wanted: &WantedPeer) -> Option<Member> {
        let names: Vec<_> = wanted.aliases.iter().chain([&wanted.node]).map(|name| name.to_lowercase()).collect();
        let listed = || config.peers.listed.iter().map(|address| Member::listed(address.clone(), String::new()));
        let discovered = lock(&self.discovered);
        let find = |name: &String| {
            let is_like = |it: &Member| it.name == *name || it.address.host == *name;
            let mut like =
                discovered.iter().flatten().filter(|it| is_like(it)).cloned().chain(listed().filter(is_like));
            like.find_map(|mut member| {
                member.drop_process_count(self.address.port());
                (member.name == *name).then_some(member)
            })
        };
        let member = names.iter().find_map(find)?;
        let zone = config.peers.zone_of(&member.name).cloned().unwrap_or(member.zone);
        Some(Member { node: Some(printable(&wanted.node)), zone, ..member })
    }

    /// Probes the members of `request` from every port. Dropping the future ends the pairs.
    pub async fn probe_on_demand(&self, request: Request) -> anyhow::Result<Results> {
        let length = Duration::try_from_secs_f64(request.seconds).ok().filter(|it| LENGTHS.contains(it));
        let (Some(length), ..=MAX_PEERS) = (length, request.peers.len()) else {
            return Err(Invalid(format!("give at most {MAX_PEERS} peers, and a length within {LENGTHS:?}")).into());
        };
        let busy =
            || anyhow::anyhow!("{MAX_AT_ONCE} probes on demand are running here; try again when they have ended");
        let _permit = self.on_demand.try_acquire().map_err(|_| busy())?;
        let (config, zone) = (self.config(), self.membership.borrow().zone.clone());
        let (mut members, mut left_out) = (BTreeMap::new(), Vec::new());
        for wanted in &request.peers {
            match self.member_for(&config, wanted) {
                Some(member) => drop(members.insert(member.name.clone(), member)),
                None => left_out
                    .push(format!("{} is not among its peers; list it under [peers] there", printable(&wanted.node))),
            }
        }

        let baselines = BaselineStore::open(&config.node, None, &Default::default())?;
        let records = NodeRecords { node: config.node.clone(), journal: Arc::default(), baselines };
        let (identity, ports) = (Arc::new(self.identity.without_claims()), lock(&self.running).local_ports());
        let mut running = Vec::new();
        for port in &ports {
            let (name, metrics) = (port.nic.name(), Metrics::default());
            let (path, rail) = (config.rdma.path(0), config.rdma.rail(&name));
            let probe = PortProbe::new(
                name,
                ProbeSettings { probe: probe_of(&config), path, metrics, zone: zone.clone(), rail },
            );
            running.extend(members.values().map(|member| probe.start_pair(self, (&identity, &records), port, member)));
        }
        self.stop
            .run_until_cancelled(tokio::time::sleep(length))
            .await
            .ok_or_else(|| anyhow::anyhow!("the daemon is stopping"))?;

        let mut pairs: Vec<_> = running.iter().filter_map(|pair| lock(&pair.series).snapshot(Instant::now())).collect();
        left_out.extend(
            pairs.iter().filter_map(|it| Some(format!("{} declined: {}", it.labels.peer, limit_that_refused(it)?))),
        );
        pairs.retain(|pair| limit_that_refused(pair).is_none());
        judge_pairs(&mut pairs, &config.node);
        Ok(Results { pairs, left_out })
    }
}
