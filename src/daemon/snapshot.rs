//! A node at one moment. The metrics, the JSON and the status page are all made from this.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde::Serialize;
use strum::IntoEnumIterator;

use super::control::handshake::Reason;
use super::loops::snapshot::{LoopSnapshot, RefusedLoop};
use super::members::sources::{Membership, PeerSource};
use super::node::Node;
use super::pair::atomic_penalty;
use super::pair::labels::Labels;
use super::pair::rollup::Rollup;
use super::pair::snapshot::{Curves, PairSnapshot};
use super::port::snapshot::PortSnapshot;
use super::verdict::node::{NodeState, judge};
use super::verdict::status::Verdict;
use crate::base::clock::{Moment, cpu_time, polling_time};
use crate::base::sync::lock;
use crate::config::Detail;
use crate::measure::fields::PLACEMENT;
use crate::measure::journal::Event;
use crate::measure::route::PathRoute;
use crate::measure::stats::stage_stats::{SlowPing, keep_slowest};

#[derive(Clone, Debug, Serialize)]
pub struct Snapshot {
    pub node: String,
    pub zone: String,
    /// What the list of peers calls this node.
    pub member: String,
    pub control_port: u16,
    /// It differs for each process.
    pub instance: String,
    pub version: &'static str,
    /// In seconds since the Unix epoch.
    pub time: f64,
    pub window_seconds: f64,
    pub verdict: Verdict,
    /// In RFC 3339.
    pub paused_until: Option<String>,
    pub paused_gpus: usize,
    pub config_last_reload_successful: bool,
    pub state_last_write_successful: bool,
    pub stuck_workers: u32,
    pub members: usize,
    pub peer_sources: Vec<PeerSource>,
    pub connections_answered: u64,
    pub connections_refused: BTreeMap<&'static str, u64>,
    pub cpu_seconds: f64,
    pub polling_seconds: f64,
    pub resident_bytes: Option<u64>,
    pub gpu_budget: f64,
    pub gpus: Vec<GpuSnapshot>,
    pub ports: Vec<PortSnapshot>,
    pub pairs: Vec<PairSnapshot>,
    pub loops: Vec<LoopSnapshot>,
    pub refused_loops: Vec<RefusedLoop>,
    pub slowest: Vec<SlowPairPing>,
    pub events: Vec<Event>,
    #[serde(skip)]
    pub detail: Detail,
    #[serde(skip)]
    pub rollups: Vec<Rollup>,
}

/// One of the node's slowest pings, with the pair that it belongs to.
#[derive(Clone, Debug, Serialize)]
pub struct SlowPairPing {
    /// The id of the pair.
    pub pair: String,
    #[serde(flatten)]
    pub labels: Labels,
    #[serde(flatten)]
    pub ping: SlowPing,
}

#[derive(Clone, Debug, Serialize)]
pub struct GpuSnapshot {
    pub gpu: u32,
    pub busy_seconds: f64,
    pub launches: u64,
}

fn slowest(pairs: &[PairSnapshot]) -> Vec<SlowPairPing> {
    let mut all: Vec<_> = pairs.iter().flat_map(|pair| pair.slowest.iter().map(move |ping| (pair, ping))).collect();
    keep_slowest(&mut all, |(_, ping)| ping);
    all.into_iter()
        .map(|(pair, &ping)| SlowPairPing { pair: pair.id.clone(), labels: pair.labels.clone(), ping })
        .collect()
}

/// Only a large probe can see packets overtake each other. If one of a port's has, no route of that port is certain.
fn doubt_routes(of_port: &mut [PairSnapshot]) {
    if of_port.iter().any(|pair| pair.environment.contains_key(PLACEMENT)) {
        for route in of_port.iter_mut().flat_map(|pair| &mut pair.routes).filter(|route| route.out.known().is_some()) {
            *route = PathRoute::unknown(
                route.flow_label,
                "out-of-order placement shows that packets are sprayed over many routes",
            );
        }
    }
}

impl Node {
    /// Its ports as they are now.
    pub fn ports(&self) -> Vec<PortSnapshot> {
        let mut ports = lock(&self.running).port_snapshots();
        for port in &mut ports {
            (port.environment_changes, port.last_change) = lock(&self.state_store.records.journal).of_port(&port.name);
        }
        ports
    }

    /// The curves of the pair or the loop with this id.
    pub fn curves(&self, id: &str) -> Option<Curves> {
        let all = lock(&self.running).series();
        let (loops, now) = (lock(&self.loops.series).clone(), Instant::now());
        let of_loop = || loops.iter().map(|series| lock(series)).find(|it| it.id() == id).map(|it| it.curves(now));
        all.iter().map(|series| lock(series)).find(|it| it.id() == id).map(|it| it.curves(now)).or_else(of_loop)
    }

    fn pairs(&self, now: Instant) -> Vec<PairSnapshot> {
        let series = lock(&self.running).series();
        let mut pairs: Vec<_> = series.iter().filter_map(|series| lock(series).snapshot(now)).collect();
        // A name can move to another address, whose old series keeps it until it connects again.
        pairs.sort_by(|a, b| (&a.labels, a.state).cmp(&(&b.labels, b.state)));
        pairs.dedup_by(|a, b| a.labels == b.labels);
        atomic_penalty::fill_in(&mut pairs);
        pairs
            .chunk_by_mut(|a, b| (&a.labels.device, &a.labels.port) == (&b.labels.device, &b.labels.port))
            .for_each(doubt_routes);
        pairs
    }

    /// Everything as it is now. It touches no device.
    pub fn snapshot(&self) -> Snapshot {
        let (now, config, pauses) = (Moment::now(), self.config(), self.pauses());
        let (pairs, ports) = (self.pairs(now.instant), self.ports());
        // Each lock is taken in its own statement, because a guard inside the struct literal would last to its end.
        let rollups = lock(&self.running).rollups();
        let loops = lock(&self.loops.series).clone();
        let refused_loops = lock(&self.loops.refused).clone();
        let peer_sources = lock(&self.sources).status(&config);
        let events = lock(&self.state_store.records.journal).events();
        let Membership { zone, members, name: member, .. } = self.membership.borrow().clone();
        let (gpus, paused_until) = (self.hardware.gpus.usage().into_iter(), pauses.of_node(now.system_time()));
        let refused = |reason: Reason| (reason.into(), self.connections.refused[reason as usize].load(Relaxed));
        let mut snapshot = Snapshot {
            verdict: Verdict::default(),
            node: self.identity.node.clone(),
            zone,
            member,
            control_port: self.address.port(),
            instance: format!("{:016x}", self.identity.instance),
            version: env!("CARGO_PKG_VERSION"),
            time: now.unix_seconds(),
            window_seconds: config.metrics.window.as_secs_f64(),
            paused_until: paused_until.map(|until| humantime::format_rfc3339_seconds(until).to_string()),
            paused_gpus: pauses.gpus_paused(now.system_time()).len(),
            config_last_reload_successful: self.reload_succeeded.load(Relaxed),
            state_last_write_successful: self.state_store.last_write_succeeded.load(Relaxed),
            stuck_workers: crate::base::blocking::stuck(now.instant),
            members,
            peer_sources,
            connections_answered: self.connections.answering.load(Relaxed),
            connections_refused: Reason::iter().map(refused).collect(),
            cpu_seconds: cpu_time().as_secs_f64(),
            polling_seconds: polling_time().as_secs_f64(),
            resident_bytes: self.hardware.host.resident_bytes(),
            gpu_budget: config.gpu.budget,
            gpus: gpus
                .map(|(gpu, used)| GpuSnapshot { gpu, busy_seconds: used.busy.as_secs_f64(), launches: used.launches })
                .collect(),
            ports,
            slowest: slowest(&pairs),
            pairs,
            loops: loops.iter().map(|series| lock(series).snapshot(now.instant)).collect(),
            refused_loops,
            events,
            detail: config.metrics.detail,
            rollups,
        };
        snapshot.verdict = judge(NodeState {
            name: &snapshot.node,
            members,
            window_seconds: snapshot.window_seconds,
            paused_until: snapshot.paused_until.as_deref(),
            ports: &snapshot.ports,
            pairs: &mut snapshot.pairs,
            loops: &mut snapshot.loops,
            refused_loops: &snapshot.refused_loops,
        });
        snapshot
    }
}
