//! Takes a snapshot of a running node.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use strum::IntoEnumIterator;

use super::Node;
use super::leads::leads;
use super::snapshot::{Details, GpuSnapshot, SlowPairPing, Snapshot, Summary};
use super::summary::summarise;
use crate::base::clock::{Moment, cpu_time, polling_time};
use crate::base::sync::lock;
use crate::daemon::control::handshake::Reason;
use crate::daemon::members::sources::Membership;
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::daemon::pair::{atomic_penalty, three_views};
use crate::daemon::port::snapshot::PortSnapshot;
use crate::measure::fields::PLACEMENT;
use crate::measure::route::PathRoute;
use crate::measure::stats::slowest::keep_slowest;

fn slowest(pairs: &[PairSnapshot]) -> Vec<SlowPairPing> {
    let mut all: Vec<_> =
        pairs.iter().flat_map(|pair| pair.figures.slowest.iter().map(move |ping| (pair, ping))).collect();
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
            let loopback = lock(&self.running).loopback_of(&port.name);
            port.loopback = loopback.as_ref().map(|series| lock(series).snapshot(Instant::now()));
            port.idle_loopback = loopback.and_then(|series| lock(&series).idle(Instant::now()));
        }
        ports
    }

    /// The details of the pair or the loop with this id.
    pub fn details(&self, id: &str) -> Option<Details> {
        let now = Instant::now();
        let pairs = lock(&self.running).series();
        let loops = lock(&self.loops.series).clone();
        let pair = pairs
            .iter()
            .map(|series| lock(series))
            .find(|it| it.id() == id)
            .map(|it| (it.curves(now), it.spells(), it.about()));
        let (curves, spells, about) = pair.or_else(|| {
            loops
                .iter()
                .map(|series| lock(series))
                .find(|it| it.id() == id)
                .map(|it| (it.curves(now), Vec::new(), it.about()))
        })?;
        let mut changes = lock(&self.state_store.records.journal).events();
        changes.retain(|event| event.is_change_of(&about));
        Some(Details { curves, changes, spells })
    }

    fn pairs(&self, ports: &[PortSnapshot], now: Instant) -> Vec<PairSnapshot> {
        let series = lock(&self.running).series();
        let mut pairs: Vec<_> = series.iter().filter_map(|series| lock(series).snapshot(now)).collect();
        // A name can move to another address, whose old series keeps it until it connects again.
        pairs.sort_by(|a, b| (&a.labels, a.state).cmp(&(&b.labels, b.state)));
        pairs.dedup_by(|a, b| a.labels == b.labels);
        atomic_penalty::fill_in(&mut pairs);
        three_views::fill_in(&mut pairs, ports);
        pairs
            .chunk_by_mut(|a, b| (&a.labels.device, &a.labels.port) == (&b.labels.device, &b.labels.port))
            .for_each(doubt_routes);
        pairs
    }

    /// Everything as it is now. It touches no device.
    pub fn snapshot(&self) -> Snapshot {
        let (now, config, pauses) = (Moment::now(), self.config(), self.pauses());
        let ports = self.ports();
        let pairs = self.pairs(&ports, now.instant);
        // Each lock is taken in its own statement, because a guard inside the struct literal would last to its end.
        let rollups = lock(&self.running).rollups();
        let loops = lock(&self.loops.series).clone();
        let refused_loops = lock(&self.loops.refused).clone();
        let peer_sources = lock(&self.sources).status(&config);
        let events = lock(&self.state_store.records.journal).events();
        let incidents = lock(&self.state_store.records.journal).latest_incidents();
        let Membership { zone, members, name: member, .. } = self.membership.borrow().clone();
        let (gpus, paused_until) = (self.hardware.gpus.usage().into_iter(), pauses.of_node(now.system_time()));
        let refused =
            |reason: Reason| (<&str>::from(reason).into(), self.connections.refused[reason as usize].load(Relaxed));
        let mut snapshot = Snapshot {
            verdict: Summary::default(),
            leads: None,
            node: self.identity.node.clone(),
            zone,
            member,
            control_port: self.address.port(),
            instance: format!("{:016x}", self.identity.instance),
            version: env!("CARGO_PKG_VERSION").into(),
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
            incidents: incidents.into_iter().map(Into::into).collect(),
            detail: config.metrics.detail,
            rollups,
        };
        snapshot.verdict = summarise(&snapshot);
        snapshot.leads = leads(&snapshot);
        snapshot
    }
}
