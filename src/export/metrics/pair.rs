//! The series of pairs, and of their sums.

use std::collections::BTreeMap;

use super::families::{Families, Labels};
use super::figures;
use super::names::*;
use crate::config::Detail;
use crate::daemon::pair::labels::PairState;
use crate::daemon::pair::rollup::Rollup;
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::daemon::pair::totals::Totals;
use crate::daemon::port::environment::PATH_FIELDS;
use crate::measure::fields::PEER;
use crate::measure::ping::spec::Op;
use crate::measure::stats::counts::CountsByName;
use crate::measure::stats::figures::Figures;
use crate::measure::stats::stage_stats::StageTotals;
use crate::rdma::ordering::NicOrdering;

pub(super) fn pair(out: &mut Families, labels: &Labels, pair: &PairSnapshot, detail: Detail) {
    if pair.state == PairState::Unsupported {
        return out.gauge(UNSUPPORTED, labels, 1);
    }
    out.gauge(UP, labels, pair.state == PairState::Up);
    out.gauge(PAIR_PAUSED, labels, pair.state == PairState::Paused);
    figures::slo(out, SLO, labels, pair.totals.counts.slo());
    if detail == Detail::Fleet && pair.is_background() {
        return background_in_brief(out, labels, pair);
    }
    out.counter(PATH_ERRORS, labels, pair.totals.path_errors() as f64);
    let run_names = [MISS_RUN, MISS_RUN_TIME, MISS_RUN_LIMIT, MISS_RUNS];
    pair.figures.miss_runs.iter().for_each(|runs| figures::miss_runs(out, run_names, labels, runs));
    pair.baseline
        .iter()
        .for_each(|status| figures::baseline(out, [BASELINE, REGRESSED, RATIO], labels, status, detail));
    if !pair.conditions.is_empty() && !pair.is_background() {
        out.gauge(CONDITIONS, &labels.with("conditions", &pair.conditions).with("follows_load", pair.follows_load), 1);
    }
    ordering(out, labels, pair);
    paths(out, labels, pair);
    if detail == Detail::Full {
        full_detail(out, labels, pair);
    }
    let Some(method) = &pair.method else { return };
    let timed = &labels.with_fields(method);
    if detail == Detail::Full {
        latency(out, timed, &pair.figures);
    } else {
        figures::median_and_p99(out, WINDOW, timed, pair.figures.rtt_seconds);
        out.gauge(JITTER, &timed.with("kind", "ipdv"), pair.figures.jitter_seconds.ipdv);
    }
}

/// Every pair has the background probe, so at the `fleet` level of detail it adds only its median, its p99, and a
/// baseline that calls for an alert.
fn background_in_brief(out: &mut Families, labels: &Labels, pair: &PairSnapshot) {
    if let Some(method) = &pair.method {
        figures::median_and_p99(out, WINDOW, &labels.with_fields(method), pair.figures.rtt_seconds);
    }
    if let Some(status) = pair.baseline.as_ref().filter(|status| status.state.needs_attention()) {
        figures::baseline(out, [BASELINE, REGRESSED, RATIO], labels, status, Detail::Fleet);
    }
}

fn full_detail(out: &mut Families, labels: &Labels, pair: &PairSnapshot) {
    outcomes(out, labels, &pair.totals);
    deadline_and_objective(out, labels, pair.deadline_seconds, pair.objective);
    out.counter(RECONNECTS, labels, pair.totals.reconnects as f64);
    pair.mtu.inspect(|&mtu| out.gauge(MTU, labels, mtu));
    out.summary(WAIT, &labels.with("stage", "launch"), pair.launch_wait_seconds, []);
    out.summary(WAIT, &labels.with("stage", "meeting"), pair.meeting_wait_seconds, []);
    for (property, claim) in pair.nic_ordering.iter().flat_map(NicOrdering::claims) {
        let claim = [("property", property), ("state", &claim.state.to_string()), ("method", &claim.method)];
        out.gauge(NIC_ORDERING, &labels.with_all(claim), 1);
    }
    if !pair.environment.is_empty() {
        let beyond_the_port = |name: &str| name.starts_with(PEER) || PATH_FIELDS.contains(&name);
        out.gauge(PAIR_ENVIRONMENT, &labels.with_all(pair.environment.iter().filter(|it| beyond_the_port(it.0))), 1);
    }
}

/// The sums over peers, which replace most series of each pair at the `fleet` level of detail.
pub(super) fn rollups(out: &mut Families, node: &Labels, zone: &str, rollups: &[Rollup]) {
    let mut by_probe = BTreeMap::<&str, Totals>::new();
    for Rollup { port, probe, totals, timed, .. } in rollups {
        let labels = node.with_fields(port).with_all([("probe", &*probe.name), ("zone", zone)]);
        deadline_and_objective(out, &labels, probe.deadline_seconds(), probe.objective);
        if probe.is_background {
            continue;
        }
        by_probe.entry(&probe.name).or_default().add(totals);
        out.counter(RECONNECTS, &labels, totals.reconnects as f64);
        let Some(timed) = timed else { continue };
        let (labels, latency) = (labels.with_fields(&timed.method), &timed.latency);
        out.histogram(RTT, &labels, latency.first.plus(latency.later), &latency.buckets());
        out.summary(FIRST, &labels, latency.first, []);
        out.summary(LATER, &labels, latency.later, []);
        stages(out, &labels, timed.stages);
    }
    by_probe.iter().for_each(|(probe, totals)| outcomes(out, &node.with("probe", probe), totals));
}

fn outcomes(out: &mut Families, labels: &Labels, totals: &Totals) {
    fn by_label<K: Into<&'static str>>(counts: BTreeMap<K, u64>) -> impl Iterator<Item = (&'static str, u64)> {
        counts.into_iter().map(|(key, count)| (key.into(), count))
    }
    let CountsByName { pings, unsent } = totals.counts.into();
    out.counters(PINGS, labels, "outcome", by_label(pings));
    out.counters(UNSENT, labels, "reason", by_label(unsent));
    out.counters(ERRORS, labels, "kind", by_label(totals.errors.clone()));
}

fn deadline_and_objective(out: &mut Families, labels: &Labels, deadline_seconds: f64, objective: Option<f64>) {
    out.gauge(DEADLINE, labels, deadline_seconds);
    objective.inspect(|&share| out.gauge(OBJECTIVE, labels, share));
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
}

fn paths(out: &mut Families, labels: &Labels, pair: &PairSnapshot) {
    let Some(worst) = pair.paths.first() else { return };
    let up = pair.paths.iter().filter(|path| path.state == PairState::Up).count();
    out.gauge(PATHS, &labels.with("state", "up"), up as f64);
    out.gauge(PATHS, &labels.with("state", "not_up"), (pair.paths.len() - up) as f64);
    out.gauge(WORST_LABEL, labels, worst.flow_label);
    out.gauge(WORST_MISSES, labels, worst.miss_ratio);
    if let Some(method) = &pair.method {
        out.gauge(WORST_MEDIAN, &labels.with_fields(method), worst.median_seconds);
    }
}

fn stages(out: &mut Families, labels: &Labels, stages: StageTotals) {
    let sum = stages.seconds(1);
    for (stage, seconds) in [("post", sum.post), ("turnaround", sum.turnaround), ("transit", sum.transit)] {
        out.counter(STAGES, &labels.with("stage", stage), seconds);
    }
    out.counter(STAGED, labels, stages.pings as f64);
}

fn latency(out: &mut Families, labels: &Labels, summary: &Figures) {
    stages(out, labels, summary.stages);
    out.histogram(RTT, labels, summary.rtt_seconds.total, &summary.buckets);
    figures::quantiles(out, WINDOW, labels, summary.rtt_seconds);
    summary.first_rtt_seconds.inspect(|&first| figures::quantiles(out, FIRST, labels, first));
    summary.later_rtt_seconds.inspect(|&later| figures::quantiles(out, LATER, labels, later));
    figures::jitter(out, JITTER, labels, summary.jitter_seconds);
}
