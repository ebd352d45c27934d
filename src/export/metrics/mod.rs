//! A snapshot as Prometheus metrics. `docs/reference/metrics.md` is their manual.

mod control_loop;
mod families;
mod figures;
mod names;
mod pair;

use families::{Families, Labels, Name};
use names::*;
use strum::IntoEnumIterator;

use crate::config::Detail;
use crate::daemon::node::snapshot::Snapshot;
use crate::daemon::port::snapshot::{PortSnapshot, Readiness};
use crate::measure::about::About;

/// The text of /metrics.
pub fn render(snapshot: &Snapshot) -> String {
    let (labels, detail) = (Labels::of_node(&snapshot.node), snapshot.detail);
    let mut out = Families::default();
    node(&mut out, &labels, snapshot);
    for one in &snapshot.ports {
        let (labels, name) = (labels.with_fields(&one.name), one.name.to_string());
        port(&mut out, &labels, one, detail);
        last_incident(&mut out, LAST_INCIDENT, &labels, snapshot, |about| about.port() == Some(&name));
    }
    for one in &snapshot.loops {
        control_loop::control_loop(&mut out, &labels, one);
        let own = About::Loop(one.name.clone());
        last_incident(&mut out, LOOP_LAST_INCIDENT, &labels.with("loop", &one.name), snapshot, |about| *about == own);
    }
    if detail == Detail::Fleet {
        pair::rollups(&mut out, &labels, &snapshot.zone, &snapshot.rollups);
    }
    for one in &snapshot.pairs {
        pair::pair(&mut out, &labels.with_fields(&one.labels), one, detail);
    }
    out.into_text()
}

fn last_incident(out: &mut Families, name: Name, labels: &Labels, node: &Snapshot, is_own: impl Fn(&About) -> bool) {
    if let Some(last) = node.latest_incidents().find(|incident| is_own(&incident.about)) {
        out.gauge(name, &labels.with("kind", last.finding.kind).with("cause", last.cause), last.finding.start);
    }
}

fn node(out: &mut Families, labels: &Labels, node: &Snapshot) {
    out.gauge(BUILD, &labels.with("version", &node.version), 1);
    out.gauge(RELOAD, labels, node.config_last_reload_successful);
    out.gauge(STORED, labels, node.state_last_write_successful);
    out.gauge(PAUSED, labels, node.paused_until.is_some());
    out.gauge(PAUSED_GPUS, labels, node.paused_gpus as f64);
    out.gauge(STUCK, labels, node.stuck_workers);
    out.gauge(MEMBERS, labels, node.members as f64);
    node.peer_sources.iter().for_each(|it| out.gauge(SOURCE, &labels.with("source", &it.source), it.problem.is_none()));
    out.gauge(ANSWERED, labels, node.connections_answered as f64);
    out.counters(REFUSED, labels, "reason", node.connections_refused.clone());
    out.counter(CPU, labels, node.cpu_seconds);
    out.counter(POLLING, labels, node.polling_seconds);
    node.resident_bytes.inspect(|&bytes| out.gauge(RESIDENT, labels, bytes as f64));
    out.gauge(BUDGET, labels, node.gpu_budget);
    if !node.refused_loops.is_empty() {
        out.gauge(LOOPS_REFUSED, labels, node.refused_loops.len() as f64);
    }
    for gpu in &node.gpus {
        out.counter(BUSY, &labels.with("gpu", gpu.gpu), gpu.busy_seconds);
        out.counter(LAUNCHES, &labels.with("gpu", gpu.gpu), gpu.launches as f64);
    }
    if node.gpus.is_empty() {
        out.counter(BUSY, &labels.with("gpu", "none"), 0.0);
    }
}

fn port(out: &mut Families, labels: &Labels, port: &PortSnapshot, detail: Detail) {
    for state in Readiness::iter().filter(|&state| detail == Detail::Full || state == port.state) {
        out.gauge(PORT_STATE, &labels.with("state", state), state == port.state);
    }
    if let Some(environment) = &port.environment {
        out.gauge(ENVIRONMENT, &labels.with_fields(environment), 1);
        environment.distance.inspect(|distance| out.gauge(POOR_PAIRING, labels, distance.is_poor()));
    }
    if let Some((loopback, environment)) = port.loopback.as_ref().zip(port.environment.as_ref()) {
        let (timed, rtt) = (labels.with("fabric", environment.fabric), loopback.figures.rtt_seconds);
        if detail == Detail::Full {
            figures::quantiles(out, LOOPBACK_WINDOW, &timed, rtt);
            figures::slo(out, LOOPBACK_PINGS, labels, loopback.pings);
        } else {
            out.summary(LOOPBACK_WINDOW, &timed, rtt.total, [(0.99, rtt.p99)]);
        }
    }
    if let Some(idle) = &port.idle_loopback {
        out.gauge(LOOPBACK_IDLE, &labels.with("conditions", &idle.conditions), idle.median_seconds);
    }
    let conditions = port.conditions;
    conditions.gpu_clock_mhz.inspect(|&mhz| out.gauge(GPU_CLOCK, labels, 1e6 * f64::from(mhz)));
    conditions.gpu_has_job.inspect(|&has_job| out.gauge(GPU_JOB, labels, has_job));
    conditions.cpu_clock_mhz.inspect(|&mhz| out.gauge(CPU_CLOCK, labels, 1e6 * f64::from(mhz)));
    conditions.load.inspect(|&load| out.gauge(LOAD, labels, load));
    out.counter(CHANGES, labels, port.environment_changes as f64);
    if let Some(last) = &port.last_change {
        let fields: Vec<_> = last.fields.keys().map(String::as_str).collect();
        let changes: Vec<_> = last.changes().map(|change| change.to_string()).collect();
        out.gauge(
            LAST_CHANGE,
            &labels.with_all([("fields", fields.join(",")), ("change", changes.join("; "))]),
            last.time,
        );
    }
    let counters = &port.counters;
    out.counters(NIC_EVENTS, labels, "kind", counters.events.clone());
    out.gauge(NIC_STUCK_COUNT, labels, counters.saturated.len() as f64);
    if detail == Detail::Full {
        out.counters(NIC_COUNTER, labels, "counter", counters.values.clone());
        counters.saturated.iter().for_each(|counter| out.gauge(NIC_STUCK, &labels.with("counter", counter), 1));
        for step in &port.fallbacks {
            out.gauge(FALLBACK, &labels.with("rung", &step.name).with("kind", <&str>::from(step.cause.kind)), 1);
        }
    }
}
