//! Probes some members for a few seconds, because an operator has asked. The pairs are exported nowhere, and end with
//! the request. They share the launches of the standing pairs, and so their budget.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::Node;
use super::running_probes::{PortProbe, ProbeSettings};
use crate::base::error::{Fault, Invalid, Refusal};
use crate::base::sync::lock;
use crate::base::text::printable;
use crate::config::probe::Probe;
use crate::config::{Config, Metrics};
use crate::daemon::members::member::Member;
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::daemon::state::baselines::BaselineStore;
use crate::daemon::state::store::NodeRecords;
use crate::measure::verdict::{DEFAULT_OBJECTIVE, Verdict};

pub(super) const MAX_AT_ONCE: usize = 4;
const MAX_PEERS: usize = 16;
/// Three bursts must be able to miss, after the pair has connected.
pub const LENGTHS: std::ops::RangeInclusive<Duration> = Duration::from_secs(5)..=Duration::from_secs(45);

/// It schedules this many times the fewest pings that can pass, since connecting takes a while and a few may miss.
const SURPLUS: f64 = 1.5;
/// The share of a launch that a burst may fill.
const LAUNCH_FILLED: f64 = 0.6;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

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
    /// While a pair is undecided, it goes on for up to this long in all.
    pub max_seconds: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Results {
    pub pairs: Vec<PairSnapshot>,
    /// Why some of the pairs that were asked for are missing.
    pub left_out: Vec<String>,
}

/// The first probe with an objective, on one path, and with enough pings to pass within `length`.
fn probe_of(config: &Config, length: Duration) -> Probe {
    let at_usual_rate = |probe: &Probe| Probe {
        interval: probe.interval.min(Probe::default().interval),
        flow_labels: None,
        ..probe.clone()
    };
    let usable =
        config.probes.iter().filter(|it| !it.continuous).map(at_usual_rate).filter(|it| it.spec().check().is_ok());
    let mut probe = usable.min_by_key(|probe| probe.objective.is_none()).unwrap_or_default();
    // A few seconds cannot show that a stricter objective is met.
    probe.objective = Some(probe.objective.unwrap_or(DEFAULT_OBJECTIVE).min(DEFAULT_OBJECTIVE));
    probe.max_miss_run = None;
    probe.is_on_demand = true;

    let spec = probe.spec();
    let wanted_in_an_interval =
        SURPLUS * probe.objective().fewest_to_pass() as f64 / length.div_duration_f64(spec.interval);
    // A burst must end well within a launch, or its last ping would be interrupted.
    let longest_burst = config.gpu.launch_limit.mul_f64(LAUNCH_FILLED).div_duration_f64(spec.assumed_rtt());
    if spec.pace.is_none() {
        probe.burst = Some(spec.burst.max(wanted_in_an_interval.ceil().min(longest_burst) as u32));
    }
    // A whole number of bursts in the standing probe's interval lets the two share launches.
    let bursts = (wanted_in_an_interval / f64::from(probe.spec().burst)).ceil() as u32;
    let mut faster = (1..=bursts).rev().map(|bursts| Probe { interval: spec.interval / bursts, ..probe.clone() });
    faster.find(|faster| faster.interval >= SHORTEST_INTERVAL && faster.spec().check().is_ok()).unwrap_or(probe)
}

/// A peer that declines for its `[limits]` has said nothing of the fabric.
fn refusal_for_limits(pair: &PairSnapshot) -> Option<&Fault> {
    pair.last_error.as_ref().filter(|fault| fault.refusal == Some(Refusal::OverLimits) && pair.method.is_none())
}

fn length_of(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().filter(|length| LENGTHS.contains(length))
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
        let longest = length_of(request.max_seconds.unwrap_or(request.seconds));
        let (Some(length), Some(longest), ..=MAX_PEERS) = (length_of(request.seconds), longest, request.peers.len())
        else {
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
            let probe = probe_of(&config, length);
            let probe = PortProbe::new(
                name,
                ProbeSettings { routed_as: probe.name.clone(), probe, path, metrics, zone: zone.clone(), rail },
            );
            running.extend(members.values().map(|member| probe.start_pair(self, (&identity, &records), port, member)));
        }
        let end = Instant::now() + longest;
        let mut wait = length;
        let mut pairs = loop {
            self.stop.run_until_cancelled(tokio::time::sleep(wait)).await.context("the daemon is stopping")?;
            let now = Instant::now();
            let pairs = Vec::from_iter(running.iter().filter_map(|pair| lock(&pair.series).snapshot(now)));
            if now >= end || pairs.iter().all(|pair| pair.status.health.verdict() != Some(Verdict::Undecided)) {
                break pairs;
            }
            wait = LOOK_INTERVAL;
        };
        for pair in &pairs {
            if let Some(fault) = refusal_for_limits(pair) {
                left_out.push(format!("{} declined: {fault}", pair.labels.peer));
            }
        }
        pairs.retain(|pair| refusal_for_limits(pair).is_none());
        Ok(Results { pairs, left_out })
    }
}
