//! A snapshot as Prometheus metrics. `docs/metrics.md` is their manual.

use strum::IntoEnumIterator;

use super::families::{Families, Labels, Name};
use crate::nic::ordering::NicOrdering;
use crate::node::snapshot::{PortSnapshot, Readiness, Snapshot};
use crate::pair::series::{PairSnapshot, State};
use crate::ping::spec::Op;
use crate::stats::distribution::WHOLE;
use crate::stats::latency::{QUANTILES, Reading};

const RTT: Name =
    ("rtt_seconds", "Round trips. Timeouts and errors enter at the timeout; preempted pings do not enter.");
const WINDOW: Name = ("rtt_window_seconds", "Round trips over the sliding window. NaN while there are too few.");
const FIRST: Name = ("rtt_first_window_seconds", "The same for the first ping of each burst, which meets cold caches.");
const LATER: Name = ("rtt_later_window_seconds", "The same for all pings but the first of each burst.");
const JITTER: Name = ("jitter_seconds", "Jitter of round trips over the sliding window.");
const WAIT: Name =
    ("wait_seconds", "Waits before a burst, for its launch and for the other end. Never part of a round trip.");
const PINGS: Name = ("pings_total", "Pings sent, by outcome.");
const UNSENT: Name = ("pings_unsent_total", "Pings scheduled and not sent, by reason.");
const ERRORS: Name =
    ("errors_total", "Corrupt payloads, and errors that ended a connection or an attempt at one, by kind.");
const DEADLINE: Name = ("deadline_seconds", "A slower round trip is late.");
const OBJECTIVE: Name = ("objective_ratio", "The share of pings that should meet the deadline.");
const UP: Name = ("pair_up", "Whether the pair is connected and its path has been proven.");
const PAIR_PAUSED: Name = ("pair_paused", "Whether the pair is not up because either end is paused or restarting.");
const RECONNECTS: Name = ("reconnects_total", "Times that the pair came up again.");
const MTU: Name = ("path_mtu_bytes", "The MTU that both ends agreed on.");
const MISS_RUN: Name =
    ("longest_miss_run", "The most consecutive slots that a continuous probe missed, over the sliding window.");
const UNSUPPORTED: Name =
    ("probe_unsupported", "1 if a NIC at either end lacks what the probe needs. It then has no other series.");
const PENALTY: Name = (
    "atomic_penalty_round_trips",
    "How many round trips an atomic waits behind a WRITE, from medians over the window.",
);
const PLACEMENTS: Name =
    ("placements_total", "Arrivals of WRITEs in several pieces, by whether a piece was seen to overtake another.");
const FARTHEST: Name = ("placement_farthest_pieces", "The most pieces that one has been seen to overtake.");
const RECEIVES: Name = ("receives_total", "Receives that completed, by whether that was in the order sent.");
const TORN: Name =
    ("torn_arrivals_total", "Arrivals whose data was not whole when a completion or an atomic announced it.");
const NIC_ORDERING: Name =
    ("nic_ordering_info", "What the local NIC says of the queue pair's ordering, and how it was asked.");
const PATHS: Name = ("paths", "Paths of a probe that spreads over flow labels, by whether they are up.");
const WORST_LABEL: Name = ("worst_path_flow_label", "The flow label of the worst of those paths.");
const WORST_MEDIAN: Name = ("worst_path_median_seconds", "Its median round trip over the sliding window.");
const WORST_MISSES: Name = ("worst_path_miss_ratio", "The share of its pings that missed, over the sliding window.");
const BUSY: Name = ("gpu_busy_seconds_total", "GPU time taken by launches, with the cost of switching to them.");
const LAUNCHES: Name = ("gpu_launches_total", "Kernel launches.");
const BUDGET: Name = ("gpu_budget_ratio", "The share of each GPU's time that the probe may take.");
const PORT_STATE: Name = ("port_state", "1 for the state that the port is in.");
const ENVIRONMENT: Name = ("environment_info", "What a port runs on. A label is empty if unknown or not in use.");
const FALLBACK: Name = ("fallback", "1 for each better engine or memory registration that was tried and is not used.");
const POOR_PAIRING: Name = ("poor_pairing", "Whether traffic between the NIC and its GPU crosses host bridges.");
const BUILD: Name = ("build_info", "The version of rdmapulse.");
const RELOAD: Name = ("config_last_reload_successful", "Whether the last config that was read is the one in force.");
const PAUSED: Name = ("paused", "Whether the whole node is paused.");
const ANSWERED: Name = ("control_connections", "Connections from peers that are being answered.");
const REFUSED: Name = ("control_refused_total", "Control connections that were closed before they proved the key.");

/// The text of /metrics.
pub fn render(snapshot: &Snapshot) -> prometheus::Result<String> {
    let mut out = Families::default();
    let node = Labels::default().with("node", &snapshot.node);
    out.gauge(BUILD, &node.with("version", snapshot.version), 1);
    out.gauge(RELOAD, &node, snapshot.config_last_reload_successful);
    out.gauge(PAUSED, &node, snapshot.paused_until.is_some());
    out.gauge(ANSWERED, &node, snapshot.connections_answered as f64);
    out.counter(REFUSED, &node, snapshot.connections_refused as f64);
    out.gauge(BUDGET, &node, snapshot.gpu_budget);
    for gpu in &snapshot.gpus {
        out.counter(BUSY, &node.with("gpu", gpu.gpu), gpu.busy_seconds);
        out.counter(LAUNCHES, &node.with("gpu", gpu.gpu), gpu.launches as f64);
    }
    if snapshot.gpus.is_empty() {
        out.counter(BUSY, &node.with("gpu", "none"), 0.0);
    }
    snapshot.ports.iter().for_each(|it| port(&mut out, &node.with_fields(&it.name), it));
    snapshot.pairs.iter().for_each(|it| pair(&mut out, &node.with_fields(&it.labels), it));
    out.encode()
}

fn port(out: &mut Families, labels: &Labels, port: &PortSnapshot) {
    Readiness::iter().for_each(|state| out.gauge(PORT_STATE, &labels.with("state", state), state == port.state));
    for step in &port.fallbacks {
        out.gauge(FALLBACK, &labels.with("rung", &step.rung).with("kind", <&str>::from(step.cause.kind)), 1);
    }
    if let Some(environment) = &port.environment {
        out.gauge(ENVIRONMENT, &labels.with_fields(environment), 1);
        environment.distance.inspect(|distance| out.gauge(POOR_PAIRING, labels, distance.is_poor()));
    }
}

fn pair(out: &mut Families, labels: &Labels, pair: &PairSnapshot) {
    if pair.state == State::Unsupported {
        return out.gauge(UNSUPPORTED, labels, 1);
    }
    ordering(out, labels, pair);
    paths(out, labels, pair);
    out.gauge(UP, labels, pair.state == State::Up);
    out.gauge(PAIR_PAUSED, labels, pair.state == State::Paused);
    out.gauge(DEADLINE, labels, pair.deadline_seconds);
    out.counter(RECONNECTS, labels, pair.reconnects as f64);
    for (name, value) in [
        (OBJECTIVE, pair.objective),
        (MTU, pair.mtu.map(f64::from)),
        (MISS_RUN, pair.longest_miss_run.map(|run| run as f64)),
    ] {
        value.inspect(|&value| out.gauge(name, labels, value));
    }
    for (name, label, counts) in
        [(PINGS, "outcome", &pair.pings), (UNSENT, "reason", &pair.unsent), (ERRORS, "kind", &pair.errors)]
    {
        counts.iter().for_each(|(value, &count)| out.counter(name, &labels.with(label, value), count as f64));
    }
    out.summary(WAIT, &labels.with("stage", "launch"), pair.launch_wait_seconds, []);
    out.summary(WAIT, &labels.with("stage", "meeting"), pair.meeting_wait_seconds, []);
    if let Some((method, reading)) = pair.method.as_ref().zip(pair.latency.as_ref()) {
        latency(out, &labels.with_fields(method), reading);
    }
}

fn ordering(out: &mut Families, labels: &Labels, pair: &PairSnapshot) {
    let found = pair.findings;
    let mut split = |name, all: u64, out_of_order: u64| {
        out.counter(name, &labels.with("order", "in_order"), all.saturating_sub(out_of_order) as f64);
        out.counter(name, &labels.with("order", "out_of_order"), out_of_order as f64);
    };
    if pair.op.is_received() {
        split(RECEIVES, found.completions, found.misordered);
    }
    if pair.op == Op::Write && pair.mtu.is_some_and(|mtu| pair.size_bytes > mtu || pair.batch > 1) {
        split(PLACEMENTS, found.watched, found.displaced);
        out.gauge(FARTHEST, labels, found.farthest as f64);
    }
    if !matches!(pair.op, Op::Write | Op::FetchAdd) {
        out.counter(TORN, labels, found.torn as f64);
    }
    if let Some((penalty, method)) = pair.atomic_penalty_round_trips.zip(pair.method.as_ref()) {
        out.gauge(PENALTY, &labels.with_fields(method), penalty);
    }
    for (property, claim) in pair.nic_ordering.iter().flat_map(NicOrdering::claims) {
        out.gauge(
            NIC_ORDERING,
            &labels.with("property", property).with("state", claim.state).with("method", &claim.method),
            1,
        );
    }
}

fn paths(out: &mut Families, labels: &Labels, pair: &PairSnapshot) {
    let Some(worst) = pair.paths.first() else { return };
    let up = pair.paths.iter().filter(|path| path.state == State::Up).count();
    out.gauge(PATHS, &labels.with("state", "up"), up as f64);
    out.gauge(PATHS, &labels.with("state", "not_up"), (pair.paths.len() - up) as f64);
    out.gauge(WORST_LABEL, labels, worst.flow_label);
    out.gauge(WORST_MISSES, labels, worst.miss_ratio);
    if let Some(method) = &pair.method {
        out.gauge(WORST_MEDIAN, &labels.with_fields(method), worst.median_seconds);
    }
}

fn latency(out: &mut Families, labels: &Labels, reading: &Reading) {
    out.histogram(RTT, labels, reading.rtt_seconds.total, &reading.buckets);
    let shares = QUANTILES.map(|thousandths| thousandths as f64 / WHOLE as f64);
    for (name, quantiles) in
        [(WINDOW, reading.rtt_seconds), (FIRST, reading.first_rtt_seconds), (LATER, reading.later_rtt_seconds)]
    {
        out.summary(name, labels, quantiles.total, shares.into_iter().zip(quantiles.values()));
    }
    let jitter = reading.jitter_seconds;
    for (kind, value) in [("stddev", jitter.stddev), ("ipdv", jitter.ipdv), ("spread", jitter.spread)] {
        out.gauge(JITTER, &labels.with("kind", kind), value);
    }
}
